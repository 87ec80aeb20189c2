"""Nodes that find another entity, to go on as it or to read what it has."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, cast

from msgspec import Meta

from headway.model.device import DEFAULT_PROFILE
from headway.model.entities import CUSTOMER, TENANT, EntityKind, describe
from headway.model.errors import Invalid
from headway.model.message import Message
from headway.model.names import entity_key, split_entity_key
from headway.model.slots import SCOPES, attribute_slot
from headway.rules.calls import hop
from headway.rules.edits import Key, Keys, Part, Templated, json_of
from headway.rules.lookups import SCOPES_BY_RANK, read_entity
from headway.rules.neighbours import Values, latest_name
from headway.rules.node import SUCCESS, Handler, NodeConfig, Outcome, Site, rule_node
from headway.rules.nodes.enrich import Fetch, Wanted
from headway.rules.nodes.relations import (
    DEPTH_MAX,
    NOT_FOUND,
    Create,
    End,
    missing,
    namer,
    with_entity,
)
from headway.rules.relations import relations_of
from headway.rules.run import Run

_SCOPES_OF = {**{scope: (scope,) for scope in SCOPES}, "attributes": SCOPES_BY_RANK}
_SOURCES = ("fields", *_SCOPES_OF, "latest")

_Then = Callable[[Run, Message, str], Outcome]


class RelationFilter(NodeConfig, frozen=True):
    """Which related entities count. What is left out matches all."""

    type: Annotated[Key | None, Meta(description="Of the relation that reaches it.")] = None
    kinds: Annotated[tuple[EntityKind, ...], Meta(description="Of the entity.")] = ()
    profiles: Annotated[Keys, Meta(description="Of the entity.")] = ()

    def matches(self, run: Run, type: str, entity: str) -> bool:
        return (
            self.type in (None, type)
            and (not self.kinds or split_entity_key(entity)[0] in self.kinds)
            and (not self.profiles or run.profile_of(entity) in self.profiles)
        )


class Who(Templated, frozen=True, kw_only=True):
    entity: Annotated[
        Literal["related", "customer", "tenant", "named"],
        Meta(description="Which entity. Of several related ones, the nearest and then by name."),
    ] = "related"
    direction: End = "from"
    depth: Annotated[int, Meta(ge=1, le=DEPTH_MAX, description="The most relations to follow.")] = 1
    last_level_only: Annotated[
        bool, Meta(description="Only entities at `depth`, or from which nothing leads further.")
    ] = False
    filters: Annotated[
        tuple[RelationFilter, ...], Meta(max_length=100, description="One of them must match.")
    ] = ()
    kind: Annotated[EntityKind | None, Meta(description="Of a `named` entity.")] = None
    name: Annotated[Key | None, Meta(description="Of a `named` entity. Takes patterns.")] = None
    create: Create = False

    def __post_init__(self) -> None:
        if self.entity == "named" and not (self.kind and self.name):
            raise Invalid("entity: `named` needs a kind and a name")
        if self.entity != "named" and (self.kind or self.name or self.create):
            raise Invalid("entity: must be `named` for kind, name and create; or use filters")


def _nearest(config: Who, run: Run) -> str | None:
    relations = relations_of(run)
    for depth, level in enumerate(relations.walk(run, config.direction, config.depth), 1):
        ends_only = config.last_level_only and depth < config.depth
        found = [
            entity
            for type, entity in level
            if (not config.filters or any(f.matches(run, type, entity) for f in config.filters))
            and not (ends_only and relations.around(run, entity, config.direction))
        ]
        if found:
            return min(found, key=lambda entity: split_entity_key(entity)[::-1])
    return None


def _customer(run: Run) -> str | None:
    if split_entity_key(run.entity)[0] == CUSTOMER:
        return run.entity
    return relations_of(run).customer(run, run.entity)


def _finding(config: Who, site: Site, then: _Then) -> Handler:
    """A handler that gives `then` the entity which the config asks for."""
    if config.entity in ("named", TENANT):
        name_of = namer(config, "name") if config.name else lambda run, _: run.tenant_name
        profile = DEFAULT_PROFILE if config.create or config.entity == TENANT else None

        def by_name(run: Run, message: Message) -> Outcome:
            entity = entity_key(config.kind or TENANT, name_of(run, message))
            return with_entity(run, site, entity, profile, partial(then, run, message, entity))

        return by_name

    find = _customer if config.entity == CUSTOMER else partial(_nearest, config)
    lack = "no customer" if config.entity == CUSTOMER else "no such related entity"

    def by_links(run: Run, message: Message) -> Outcome:
        if (entity := find(run)) is None:
            return missing(site, f"the {describe(run.entity)} has {lack}")
        return then(run, message, entity)

    return lambda run, message: relations_of(run).when_current(partial(by_links, run, message))


class ChangeOriginator(Who, frozen=True):
    keep_names: Annotated[
        bool, Meta(description="`deviceName` and `deviceType` go on naming the earlier entity.")
    ] = False


@rule_node("change_originator", {SUCCESS: "The message, now the other entity's."} | NOT_FOUND)
def change_originator(config: ChangeOriginator, site: Site) -> Handler:
    """Go on as another entity, so that later nodes read and write its data.

    The message moves to that entity's partition, exactly once, in order and at its own priority.
    """

    def move(run: Run, message: Message, entity: str) -> Outcome:
        if config.keep_names:
            names = {"deviceName": split_entity_key(run.entity)[1], "deviceType": run.profile}
            message = message.with_metadata(names | message.metadata)
        return hop(run, site, message, entity, SUCCESS)

    return _finding(config, site, move)


class EnrichRelated(Who, frozen=True):
    into: Annotated[Part, Meta(description="Metadata holds text; the body keeps types.")] = (
        "metadata"
    )
    prefix: Annotated[str, Meta(max_length=100, description="Put before each name.")] = ""
    required: Annotated[bool, Meta(description="Fail if a key has no value.")] = False
    attributes: Annotated[
        Wanted, Meta(description="The entity's attributes: server, else shared, else client.")
    ] = ()
    server: Annotated[Wanted, Meta(description="Its server attributes.")] = ()
    shared: Annotated[Wanted, Meta(description="Its shared attributes.")] = ()
    client: Annotated[Wanted, Meta(description="Its client attributes.")] = ()
    latest: Annotated[Wanted, Meta(description="Its latest stored telemetry.")] = ()
    fields: Annotated[
        Wanted, Meta(description="Its name, kind, profile, label, created, or keys of its details.")
    ] = ()
    with_ts: Annotated[bool, Meta(description="Give latest values as `{ts, value}`.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(getattr(self, source) for source in _SOURCES):
            raise Invalid(f"give the keys to fetch in at least one of {', '.join(_SOURCES)}")


def _field(run: Run, entity: str, field: str) -> str | None:
    kind, name = split_entity_key(entity)
    fields: dict[str, Any] = {"name": name, "kind": kind, "profile": run.profile_of(entity)}
    if known := run.devices.get(entity):
        fields |= {"label": known.details.label, "created": known.created}
        fields = known.details.more | fields
    return None if fields.get(field, "") == "" else json_of(fields[field])


@rule_node("enrich_related", {SUCCESS: "The message, with what was found."} | NOT_FOUND)
def enrich_related(config: EnrichRelated, site: Site) -> Handler:
    """Add the attributes, latest values or fields of a related entity or of the customer.

    Each source is a list of keys, or a map from keys to the names that they get. Both take
    patterns. The values are at least as new as the message's arrival.
    """
    fetching = cast(Fetch, config)  # It has the same fields, but a struct has only one base.
    sources = [(name, Fetch.names(fetching, name)) for name in _SOURCES if getattr(config, name)]

    def json_in(stored: Values, source: str, key: str) -> str | None:
        if source != "latest":
            slots = (attribute_slot(scope, key) for scope in _SCOPES_OF[source])
            return next((stored[slot][1] for slot in slots if slot in stored), None)
        if (found := stored.get(latest_name(key))) is None:
            return None
        return f'{{"ts":{found[0]},"value":{found[1]}}}' if config.with_ts else found[1]

    def fetch(run: Run, message: Message, entity: str) -> Outcome:
        wanted = [(source, *pair) for source, names in sources for pair in names(run, message)]

        def finish(stored: Values) -> Outcome:
            values = {}
            for source, key, name in wanted:
                is_field = source == "fields"
                if json := _field(run, entity, key) if is_field else json_in(stored, source, key):
                    values[name] = json
            absent = sorted({name for _, _, name in wanted} - values.keys())
            return Fetch.outcome(fetching, site, message, values, absent)

        latest = [key for source, key, _ in wanted if source == "latest"]
        slots = [attribute_slot(s, key) for by, key, _ in wanted for s in _SCOPES_OF.get(by, ())]
        if not (slots or latest):
            return finish({})
        return read_entity(run, message, entity, slots, latest, finish)

    return _finding(config, site, fetch)
