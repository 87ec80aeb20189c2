"""What a node reads beyond the message: attributes, latest values and the tenant's attributes."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import msgspec

from headway.model import entities, lanes
from headway.model.message import Message
from headway.model.names import entity_key
from headway.model.slots import CLIENT, SERVER, SHARED, attribute_slot
from headway.rules.conditions import (
    ATTRIBUTES,
    BODY,
    CUSTOMER,
    LATEST,
    METADATA,
    TENANT,
    TENANT_ENTITY,
    Sources,
)
from headway.rules.latest import LatestValues
from headway.rules.neighbours import Values, neighbours_of
from headway.rules.node import Handler, Later, Outcome
from headway.rules.relations import relations_of
from headway.rules.run import Run
from headway.rules.scripts import metadata_of
from headway.store import tenant_attributes

# A device writes its client attributes, so they must not outrank a limit that was set for it.
SCOPES_BY_RANK = (SERVER, SHARED, CLIENT)

_decode = msgspec.json.Decoder().decode


class TenantAttributes:
    """One partition's copy, read again when the tenant's version has changed."""

    def __init__(self, version: Callable[[], int] = lambda: 0) -> None:
        self.values: dict[str, tuple[int, str]] = {}
        self._version = version
        self._loaded: int | None = None

    def is_stale(self) -> bool:
        return self._loaded != self._version()

    def load(self, run: Run) -> Later:
        version = self._version()

        def install(values: dict[str, tuple[int, str]]) -> Outcome:
            self.values, self._loaded = values, version
            return None

        return Later(partial(run.queries.read, tenant_attributes.read_all, run.tenant), install)


def latest_values(run: Run) -> LatestValues:
    values: LatestValues = run.helpers.get(LatestValues) or _offer(run, LatestValues())
    return values


def tenant_values(run: Run) -> TenantAttributes:
    values: TenantAttributes = run.helpers.get(TenantAttributes) or _offer(run, TenantAttributes())
    return values


def after(later: Later, then: Callable[[], Outcome]) -> Later:
    """Go on with `then` once a load has been installed."""
    return Later(later.wait, lambda answer: later.then(answer) or then())


def when_loaded(
    run: Run, latest: Collection[str], tenant: bool, then: Callable[[], Outcome]
) -> Outcome:
    """Call `then` when these latest values, and perhaps the tenant's attributes, are in memory."""
    if tenant and tenant_values(run).is_stale():
        return after(tenant_values(run).load(run), partial(when_loaded, run, latest, False, then))
    if latest and latest_values(run).lacks(run, latest):
        return after(latest_values(run).load(run, latest), then)
    return then()


def read_entity(
    run: Run,
    message: Message,
    entity: str,
    slots: Collection[str],
    latest: Collection[str],
    then: Callable[[Values], Outcome],
) -> Outcome:
    """Another entity's values. Of the tenant's, its own attribute counts where that is newer."""
    if entity != entity_key(entities.TENANT, run.tenant_name):
        return neighbours_of(run).read(run, message, entity, slots, latest, then)

    def merge(saved: Values) -> Outcome:
        values = dict(saved)
        for key, held in tenant_values(run).values.items():
            if (slot := attribute_slot(SERVER, key)) in slots and (
                slot not in saved or held[0] > saved[slot][0]
            ):
                values[slot] = held
        return then(values)

    read = partial(neighbours_of(run).read, run, message, entity, slots, latest, merge)
    return when_loaded(run, (), True, read)


def find_attribute(
    run: Run, key: str, scopes: Iterable[str] = SCOPES_BY_RANK
) -> tuple[int, str] | None:
    """The time and JSON text of an attribute, in the first scope that has it."""
    for scope in scopes:
        held = run.get(attribute_slot(scope, key))
        if held is not None and held[0] is not None:
            return held[1], held[0]
    return None


class Lookups:
    """The `Sources` of conditions that read these keys, as `keys_read` gives them."""

    def __init__(self, keys: Mapping[str, Collection[str]]) -> None:
        # A dotted key is there as typed, or is a path into the value of its first part.
        self._keys = {
            source: {name for key in some for name in (key, key.partition(".")[0])}
            for source, some in keys.items()
            if source != BODY
        }
        self._slots = {
            owner: {attribute_slot(SERVER, key): key for key in self._keys.pop(owner)}
            for owner in (CUSTOMER, TENANT_ENTITY)
            if owner in self._keys
        }

    def around(self, handle: Callable[..., Outcome]) -> Handler:
        """A handler that gives `handle` the sources too, unless only the body is read."""
        latest, tenant = self._keys.get(LATEST, ()), TENANT in self._keys
        if self._slots:
            return partial(self._with_owners, handle, {})
        if not self._keys:
            return handle

        def loaded(run: Run, message: Message) -> Outcome:
            return handle(run, message, self._sources(run, message))

        if not (latest or tenant):
            return loaded
        return lambda run, message: when_loaded(run, latest, tenant, partial(loaded, run, message))

    def _with_owners(
        self, handle: Callable[..., Outcome], found: dict[str, Any], run: Run, message: Message
    ) -> Outcome:
        """Read the first owner that is not yet `found`, and so on; then call `handle`."""
        owner = next((each for each in self._slots if each not in found), None)
        if owner is None:
            return when_loaded(
                run,
                self._keys.get(LATEST, ()),
                TENANT in self._keys,
                lambda: handle(run, message, self._sources(run, message, **found)),
            )
        slots = self._slots[owner]

        def go_on(stored: Values) -> Outcome:
            values = {slots[slot]: _decode(text) for slot, (_, text) in stored.items()}
            return self._with_owners(handle, found | {owner: values}, run, message)

        def read(entity: str | None) -> Outcome:
            return read_entity(run, message, entity, slots, (), go_on) if entity else go_on({})

        if owner == TENANT_ENTITY:
            return read(entity_key(entities.TENANT, run.tenant_name))
        # A repair lends its relations to conditions alone, as other nodes would change them.
        relations = run.helpers.get(Lookups) or relations_of(run)
        outcome: Outcome = relations.when_current(lambda: read(relations.customer(run, run.entity)))
        return outcome

    def _sources(self, run: Run, message: Message, **given: dict[str, Any]) -> Sources:
        sources = {name: _read(run, message, name, keys) for name, keys in self._keys.items()}
        sources.update(given)
        return sources.__getitem__


def _read(run: Run, message: Message, source: str, keys: set[str]) -> dict[str, Any]:
    if source == METADATA:
        return metadata_of(message, run.profile)
    if source == TENANT:
        held = tenant_values(run).values
        return {key: _decode(held[key][1]) for key in keys if key in held}
    if source == ATTRIBUTES:
        return {key: _decode(found[1]) for key in keys if (found := find_attribute(run, key))}
    values = {key: _decode(each.json) for key, each in latest_values(run).get(run, keys).items()}
    is_reading = message.type == lanes.TELEMETRY and type(message.body) is dict
    return values | message.body if is_reading else values


def _offer(run: Run, helper: Any) -> Any:
    return run.helpers.setdefault(type(helper), helper)
