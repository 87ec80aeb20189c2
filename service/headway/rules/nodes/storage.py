"""Nodes that store what devices report."""

import re
from collections.abc import Mapping
from functools import lru_cache

from headway.model.lanes import TELEMETRY
from headway.model.message import Message
from headway.model.slots import KEY_WINDOWS
from headway.rules.node import OTHER, SUCCESS, Handler, NodeConfig, NodeFailure, Site, rule_node
from headway.rules.run import Run

# Reading a key's latest value scans at most this much of a device's history, and the window is
# written once in this much.
WINDOW_MS = 3_600_000
KEYS_PER_DEVICE_MAX = 10_000

_ESCAPED_NUL = re.compile(r"(?<!\\)(\\\\)*\\u0000")
# In memory only, for each lane: a time and keys for which the device's windows are wide enough.
_COVERED = ("covered:normal", "covered:high")


def save_reading(run: Run, message: Message) -> str:
    if message.type != TELEMETRY:
        return OTHER
    body = message.body
    text = message.text
    if type(body) is not dict:
        raise NodeFailure("telemetry must be an object of keys and values")
    if "\\" in text and _ESCAPED_NUL.search(text):
        raise NodeFailure("a NUL character (\\u0000) cannot be stored")
    if body:
        batch = run.batch
        covered = run.slots.get(_COVERED[batch.lane])
        if covered is None or message.ts > covered[0] or not covered[1].issuperset(body):
            _cover(run, message)
        sequence = next(run.sequence)
        if sequence % 2 != run.derived:
            sequence = next(run.sequence)
        batch.readings.append((message.ts, message.arrival, sequence, run.tenant, run.entity, text))
        run.had_effect = True
    return SUCCESS


def is_derived(sequence: int) -> bool:
    """Whether a `Run.derived` wrote the row. An odd sequence says so, which spares a column."""
    return sequence % 2 == 1


def _cover(run: Run, message: Message) -> None:
    """See that each key's window holds this reading."""
    lane, ts, time = run.batch.lane, message.ts, message.time
    windows = run.slots.get(KEY_WINDOWS[lane], {})
    if any(key not in windows or ts > windows[key][1] for key in message.body):
        windows = dict(windows)
        window = [0, 0]
        for key in message.body:
            floor, ceiling = windows.get(key, (0, 0))
            if (wider := [max(floor, time), max(ceiling, ts + WINDOW_MS)]) != window:
                window = wider
            windows[key] = window  # Keys that come together share one, which saves memory.
        if len(windows) > KEYS_PER_DEVICE_MAX:
            raise NodeFailure(f"a device can have at most {KEYS_PER_DEVICE_MAX} telemetry keys")
        run.put(KEY_WINDOWS[lane], windows)
    until = min([windows[key][1] for key in message.body])
    run.slots[_COVERED[lane]] = (until, _shared_set(tuple(message.body)))


def set_floors(run: Run, floors: Mapping[str, int | None]) -> None:
    """After rows were deleted: lower keys' windows to these times, or drop them with None."""
    for slot, covered in zip(KEY_WINDOWS, _COVERED, strict=True):
        held = run.get(slot) or {}
        windows = {
            key: [min(floor, held[key][0]), held[key][1]]
            for key in held
            if (floor := floors.get(key, held[key][0])) is not None
        }
        if windows != held:
            run.put(slot, windows or None)
            run.slots.pop(covered, None)


@lru_cache(maxsize=1024)
def _shared_set(keys: tuple[str, ...]) -> frozenset[str]:
    """Devices of one kind send the same keys."""
    return frozenset(keys)


@rule_node(
    "save_telemetry",
    {SUCCESS: "The reading was stored.", OTHER: "The message is not telemetry."},
    keeps_message=True,
    stores=[TELEMETRY],
)
def save_telemetry(config: NodeConfig, site: Site) -> Handler:
    """Stores a reading's values at its `ts`. For one key and `ts`, the last to arrive wins."""
    return save_reading
