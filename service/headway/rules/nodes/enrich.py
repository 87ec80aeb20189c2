"""Nodes that add what is stored to a message."""

from bisect import bisect_left
from collections.abc import Callable
from decimal import Decimal, localcontext
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from headway.model.errors import Invalid
from headway.model.message import Message
from headway.model.names import split_entity_key
from headway.model.slots import SCOPES
from headway.model.tenant import Seconds
from headway.model.values import as_number
from headway.rules.edits import (
    EXACT,
    Key,
    Keys,
    Part,
    Templated,
    as_time,
    json_of,
    number_json,
    with_values,
)
from headway.rules.lookups import (
    SCOPES_BY_RANK,
    find_attribute,
    latest_values,
    tenant_values,
    when_loaded,
)
from headway.rules.node import SUCCESS, Handler, Outcome, Route, Site, rule_node
from headway.rules.recent import ROWS_MAX, Points, Recent, read_points
from headway.rules.run import Run
from headway.store.telemetry import Span

DEVICE_FIELDS = ("name", "kind", "profile", "label", "gateway", "created")

Wanted = Keys | Annotated[dict[Key, Key], Meta(max_length=1000)]
_Found = tuple[int, str] | None
_Names = Callable[[Run, Message], list[tuple[str, str]]]
_ENRICHED = {SUCCESS: "The message, with what was found."}


class Fetch(Templated, frozen=True, kw_only=True):
    into: Annotated[Part, Meta(description="Metadata holds text; the body keeps types.")] = (
        "metadata"
    )
    prefix: Annotated[str, Meta(max_length=100, description="Put before each name.")] = ""
    required: Annotated[
        bool, Meta(description="Fail if a key has no value; `failure` gets what was found.")
    ] = False

    def names(self, field: str) -> _Names:
        """Gives each key that a field asks for, with the name that its value gets."""
        wanted = getattr(self, field)
        pairs = wanted.items() if isinstance(wanted, dict) else [(key, key) for key in wanted]
        templates = [
            (self.template(key, field), self.template(self.prefix + name, field))
            for key, name in pairs
        ]
        if all(key.constant and name.constant for key, name in templates):
            fixed = [(key.source, name.source) for key, name in templates]
            return lambda run, message: fixed
        return lambda run, message: [
            (key.render(run, message), name.render(run, message)) for key, name in templates
        ]

    def outcome(
        self, site: Site, message: Message, values: dict[str, str], absent: list[str]
    ) -> Route:
        enriched = with_values(message, self.into, values)
        if absent and self.required:
            return site.fail(enriched, f"there is no value for {', '.join(absent)[:500]}")
        return Route(SUCCESS, enriched)


class Enrich(Fetch, frozen=True):
    attributes: Annotated[
        Wanted, Meta(description="The device's attributes: server, else shared, else client.")
    ] = ()
    server: Annotated[Wanted, Meta(description="Its server attributes.")] = ()
    shared: Annotated[Wanted, Meta(description="Its shared attributes.")] = ()
    client: Annotated[Wanted, Meta(description="Its client attributes.")] = ()
    latest: Annotated[Wanted, Meta(description="Its latest stored telemetry.")] = ()
    device: Annotated[Wanted, Meta(description=f"Its fields: {', '.join(DEVICE_FIELDS)}.")] = ()
    tenant: Annotated[Wanted, Meta(description="The tenant's attributes.")] = ()
    with_ts: Annotated[bool, Meta(description="Give latest values as `{ts, value}`.")] = False

    def __post_init__(self) -> None:
        if not any(getattr(self, source) for source in _FINDERS):
            raise Invalid(f"give the keys to fetch in at least one of {', '.join(_FINDERS)}")
        for field in self.device:
            if field not in DEVICE_FIELDS:
                raise Invalid(f"device: {field!r} is not one of {', '.join(DEVICE_FIELDS)}")


def _find_latest(run: Run, key: str) -> _Found:
    latest = latest_values(run).get(run, (key,)).get(key)
    return latest and (latest.ts, latest.json)


def _find_field(run: Run, field: str) -> _Found:
    kind, name = split_entity_key(run.entity)
    fields: dict[str, Any] = {"name": name, "kind": kind, "profile": run.profile}
    if device := run.devices.get(run.entity):
        details = device.details
        fields |= {"label": details.label, "gateway": details.gateway, "created": device.created}
    return None if fields.get(field, "") == "" else (0, json_of(fields[field]))


_FINDERS: dict[str, Callable[[Run, str], _Found]] = {
    "tenant": lambda run, key: tenant_values(run).values.get(key),
    "device": _find_field,
    **{scope: partial(find_attribute, scopes=(scope,)) for scope in SCOPES},
    "attributes": partial(find_attribute, scopes=SCOPES_BY_RANK),
    "latest": _find_latest,
}


@rule_node("enrich", _ENRICHED)
def enrich(config: Enrich, site: Site) -> Handler:
    """Add attributes, latest values, the device's fields or the tenant's attributes to a message.

    Each source is a list of keys, or a map from keys to the names that they get. Both take
    patterns. Of two values for one name, the device's replaces the tenant's.
    """
    sources = [(source, config.names(source)) for source in _FINDERS if getattr(config, source)]

    def fetch(run: Run, message: Message, wanted: dict[str, list[tuple[str, str]]]) -> Outcome:
        values, absent = {}, []
        for source, names in wanted.items():
            find, with_ts = _FINDERS[source], config.with_ts and source == "latest"
            for key, name in names:
                if (found := find(run, key)) is None:
                    absent.append(name)
                else:
                    ts, json = found
                    values[name] = f'{{"ts":{ts},"value":{json}}}' if with_ts else json
        return config.outcome(site, message, values, absent and sorted({*absent} - values.keys()))

    def handle(run: Run, message: Message) -> Outcome:
        wanted = {source: names(run, message) for source, names in sources}
        if not (config.latest or config.tenant):
            return fetch(run, message, wanted)
        latest = [key for key, _ in wanted.get("latest", ())]
        return when_loaded(run, latest, bool(config.tenant), partial(fetch, run, message, wanted))

    return handle


class History(Fetch, frozen=True):
    keys: Annotated[Wanted, Meta(description="A list, or a map to new names. Takes patterns.")]
    take: Annotated[
        Literal["all", "first", "last", "min", "max", "avg", "sum", "count"],
        Meta(description="`all` gives a list of `{ts, value}`; the others give one value."),
    ] = "all"
    from_s: Annotated[Seconds | None, Meta(description="The range starts this long ago.")] = None
    to_s: Annotated[float, Meta(ge=0, le=1e9, description="It ends this long ago, inclusive.")] = 0
    ago: Annotated[
        Literal["reading", "now"], Meta(description="Count back from the reading's time, or now.")
    ] = "reading"
    start: Annotated[Key | None, Meta(description="Or a pattern for its start, in Unix ms.")] = None
    end: Annotated[Key | None, Meta(description="A pattern for its end, exclusive.")] = None
    order: Annotated[Literal["asc", "desc"], Meta(description="Of the list, by time.")] = "asc"
    limit: Annotated[int, Meta(ge=1, le=1000, description="The most items in the list.")] = 1000

    def __post_init__(self) -> None:
        if (self.from_s is None) == (self.start is None):
            raise Invalid("from_s: give either this or `start`")
        if self.from_s is not None and self.from_s <= self.to_s:
            raise Invalid("to_s: must be less than from_s, as both count back")


@rule_node("history", _ENRICHED)
def history(config: History, site: Site) -> Handler:
    """Add the device's stored telemetry of a range of time, or an aggregate of it, to a message.

    The readings of a short range stay in memory for up to a minute. Any other message costs a
    query, for which its partition waits; `window` needs none.
    """
    names = config.names("keys")
    start = config.start and config.template(config.start, "start")
    end = config.end and config.template(config.end, "end")
    asker = f"{site.slot}:{config.from_s}:{config.to_s}:{config.ago}"
    descending = config.take == "last" or (config.take == "all" and config.order == "desc")
    limit = {"all": config.limit, "first": 1, "last": 1}.get(config.take, ROWS_MAX)

    def span_of(run: Run, message: Message) -> Span:
        base = message.ts if config.ago == "reading" else run.now_ms()
        first = base - round((config.from_s or 0) * 1000)
        stop = base - round(config.to_s * 1000) + 1
        first = as_time(start.render(run, message), "start") if start else first
        stop = as_time(end.render(run, message), "end") if end else stop
        return Span(run.tenant, run.entity, first, stop, descending)

    def handle(run: Run, message: Message) -> Outcome:
        wanted, span = names(run, message), span_of(run, message)
        keys = [key for key, _ in wanted]

        def finish(points: Points) -> Outcome:
            values = {}
            for key, name in wanted:
                known = points[key]
                times = sorted(known)
                times = times[bisect_left(times, span.start) : bisect_left(times, span.end)]
                times = (times[::-1] if descending else times)[:limit]
                if json := _taken(config.take, times, [known[ts][2] for ts in times]):
                    values[name] = json
            absent = [name for _, name in wanted if name not in values]
            return config.outcome(site, message, values, absent)

        # Only a range that moves with the readings is asked for again.
        recent: Recent | None = None if start or end else run.helpers.get(Recent)
        if recent is None:
            return read_points(run, span, keys, limit, finish)
        return recent.read(run, asker, span, keys, limit, finish)

    return handle


def _taken(take: str, times: list[int], jsons: list[bytes]) -> str | None:
    if take == "count":
        return str(len(times))
    if not times:
        return None
    if take == "all":
        return json_of([{"ts": t, "value": Raw(v)} for t, v in zip(times, jsons, strict=True)])
    if take in ("first", "last"):
        return jsons[0].decode()
    values = msgspec.json.decode(b"[%b]" % b",".join(jsons))
    is_plain = {*map(type, values)} <= {int, float}
    numbers = values if is_plain else [n for n in map(as_number, values) if n is not None]
    if not numbers:
        return None
    if take in ("min", "max"):
        return number_json(Decimal(str(min(numbers) if take == "min" else max(numbers))))
    with localcontext(EXACT):
        total = sum(map(Decimal, map(str, numbers)), Decimal(0))
    return number_json(total if take == "sum" else float(total / len(numbers)))
