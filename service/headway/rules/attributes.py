"""An entity's attributes, which live in its state."""

from typing import Any

import msgspec

from headway.model.device import TIMEOUT_ATTRIBUTE, TIMEOUT_S_MAX, TIMEOUT_S_MIN
from headway.model.errors import Invalid
from headway.model.message import Message
from headway.model.names import check_name
from headway.model.slots import SERVER, SHARED, attribute_slot
from headway.model.values import as_number
from headway.rules.node import NodeFailure
from headway.rules.run import Run
from headway.store.tables.devices import own_timeouts, shared_changes


def set_attribute(
    run: Run, scope: str, key: str, text: str | None, cause: Message, notify: bool | None = None
) -> bool:
    """Set a value from its JSON text, or delete it with None. True if the value changed.

    The device is told of a shared attribute if it changed, or as `notify` says.
    """
    try:
        slot = attribute_slot(scope, check_name(key, "an attribute's key"))
    except Invalid as error:
        raise NodeFailure(str(error)) from None
    when = [cause.time, cause.arrival]
    held = run.get(slot)
    run.had_effect = True
    if held is not None and held[1:] > when:
        return False
    run.put(slot, [text, *when])
    before: str | None = held and held[0]
    changed = text != before
    if scope == SHARED and (changed if notify is None else notify) and not run.settings().shadow:
        change = (run.now_ms(), next(run.sequence), text)
        run.upsert(shared_changes, (run.tenant, run.entity, key, *change))
    elif changed and scope == SERVER and key == TIMEOUT_ATTRIBUTE:
        run.upsert(own_timeouts, (run.tenant, run.entity, _timeout_ms(text), 0))
    return changed


def _timeout_ms(text: str | None) -> int:
    """Whatever is no positive number leaves the device to its profile, as in ThingsBoard."""
    asked = as_number(msgspec.json.decode(text or "0")) or 0
    return round(min(max(asked, TIMEOUT_S_MIN * 1000), TIMEOUT_S_MAX * 1000)) if asked > 0 else 0


def attribute_text(run: Run, scope: str, key: str) -> str | None:
    held = run.get(attribute_slot(scope, key))
    text: str | None = held and held[0]
    return text


def attribute_value(run: Run, scope: str, key: str) -> Any:
    text = attribute_text(run, scope, key)
    return None if text is None else msgspec.json.decode(text)
