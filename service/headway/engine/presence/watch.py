"""One partition's offline verdicts. Only a report moves time on, so a backlog cannot cause one."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from headway.actors.mailbox import LEVELS_OF
from headway.engine.presence import STALL_MS, profile_of, timeout_ms_of
from headway.engine.presence.coverage import Coverage
from headway.engine.presence.outsiders import Outsiders
from headway.engine.presence.sightings import LOG, UNHEARD, Sighting, Sightings
from headway.model.envelope import TIME_MAX_MS
from headway.model.errors import Unavailable
from headway.model.lanes import ACTIVITY, INACTIVITY, INTERNAL_TYPES, Lane
from headway.model.message import Message
from headway.model.signals import ArrivalReport, built_in
from headway.rules.node import Later
from headway.store import presence as queries
from headway.store.batch import Batch
from headway.store.tables.devices import sightings, verdicts
from headway.store.tables.effects import timers

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

EVENTS_PER_REPORT = 500
# A device first seen in the log with an older message may have been pinging, unwatched, since.
_FIRST_SIGHTING_AGE_MS = 2000
_SAMPLES_MAX = 1024
_NAMES_PER_SLICE = 2000
_SLOT = "coverage"

_decode_report = msgspec.json.Decoder(ArrivalReport).decode


class Watch:
    def __init__(self, tenure: "Tenure") -> None:
        self._tenure = tenure
        self._loaded = False
        self._sightings = Sightings()
        self._outsiders = Outsiders()
        self._verdicts: dict[str, tuple[bool, int]] = {}
        self._fresh: dict[Lane, dict[str, int]] = {lane: {} for lane in Lane}
        """Arrivals seen in the log since each lane's last cut."""
        self._stirred: dict[str, None] = {}
        """Devices that were heard while not known to be active."""
        self._events_left = 0
        self._unwatched: list[str] = []
        self._roll_called: tuple[int, int] | None = None
        self._calling_roll = False
        self._log_read_to = 0
        """Every record written before this time has been seen."""
        self._samples: deque[tuple[int, dict[Lane, int]]] = deque()
        self._sampling = False

    def decoded(self, lane: Lane, messages: list[Message]) -> None:
        fresh, last_heard = self._fresh[lane], self._sightings.times.get
        for message in messages:
            device, arrival = message.entity, message.arrival
            if (
                arrival > last_heard(device, -1)
                and arrival > fresh.get(device, -1)
                and message.type not in INTERNAL_TYPES
                and message.extra.continuation is None
            ):
                fresh[device] = arrival

    def cutting(self, batch: Batch) -> None:
        if not (fresh := self._fresh[batch.lane]):
            return
        self._fresh[batch.lane], now_ms = {}, self._tenure.run.now_ms()
        heard = {}
        for device, arrival in fresh.items():
            if self._timeout_ms(device):
                known = not self._loaded or device in self._verdicts
                floor = 0 if known else now_ms - _FIRST_SIGHTING_AGE_MS
                heard[device] = min(max(arrival, floor), now_ms)
        self._record(batch, LOG, heard)
        for device, time in heard.items():
            # The nodes may need a moment to learn that a device is watched.
            if (verdict := self._verdicts.get(device)) and time > verdict[1] + STALL_MS:
                self._outsiders.logged(device, time)

    def reported(self, message: Message) -> Later | None:
        run, report = self._tenure.run, _decode_report(message.text)
        if not self._loaded:
            reading = partial(run.queries.read, queries.read_watch, self._tenure.actor.place)
            return Later(reading, partial(self._load, report))
        self._take(report)
        return None

    def _load(self, report: ArrivalReport, stored: Any) -> None:
        rows, judged = stored
        self._verdicts = {device: (active, heard) for device, active, heard, _ in judged}
        self._outsiders.seen = {device: time for device, _, _, time in judged if time}
        for number, via, heard in rows:
            if number not in self._sightings.all:
                self._add(Sighting(number, via, msgspec.msgpack.decode(heard)))
        self._loaded = True
        self._take(report)

    def _take(self, report: ArrivalReport) -> None:
        run = self._tenure.run
        coverage = msgspec.convert(run.get(_SLOT) or {}, Coverage)
        excuses = (coverage.outages, dict(coverage.excused))
        coverage.take(report)
        run.put(_SLOT, msgspec.json.decode(msgspec.json.encode(coverage)))
        if excuses != (coverage.outages, coverage.excused):
            self._reconsider()
        for device in self._outsiders.find(report.heard, coverage):
            self._store_verdict(device)
        self._record(run.batch, report.node, report.heard)
        self._follow_registry()
        self._events_left = EVENTS_PER_REPORT
        self._welcome()
        self._judge(coverage)

    def _record(self, batch: Batch, via: str, heard: dict[str, int]) -> None:
        if heard:
            number = next(self._tenure.run.sequence)
            key = (*self._tenure.actor.place, number)
            batch.rows[sightings][key] = (*key, via, msgspec.msgpack.encode(heard))
            self._add(Sighting(number, via, heard, batch))

    def _add(self, sighting: Sighting) -> None:
        self._sightings.add(sighting)
        if sighting.via != UNHEARD:
            known = self._verdicts.get
            self._stirred.update((d, None) for d in sighting.heard if not known(d, (False,))[0])

    def _welcome(self) -> None:
        """Say which devices have become active."""
        while self._stirred and self._events_left:
            device, _ = self._stirred.popitem()
            active, judged_on = self._verdicts.get(device, (False, -1))
            if active or self._sightings.via(device) in (None, UNHEARD):
                continue
            if (heard := self._sightings.times[device]) > judged_on:
                self._give_verdict(device, True, heard, heard)
            else:
                self._sightings.forget(device)

    def _judge(self, coverage: Coverage) -> None:
        self._catch_up_with_log()
        horizon, batch = coverage.horizon(), self._tenure.run.batch
        # A sample taken only when a verdict needs it would include the backlog since the death.
        blocked = coverage.doubt > (self._samples[-1][0] if self._samples else self._log_read_to)
        for sighting in list(self._sightings.all.values()):
            if not sighting.heard:
                # A delete must not overtake its row's insert on the other lane.
                if sighting.written_in is None or sighting.written_in.committed:
                    batch.rows[sightings][*self._tenure.actor.place, sighting.number] = None
                    del self._sightings.all[sighting.number]
                continue
            if sighting.written_in is not None and sighting.written_in.committed:
                sighting.written_in = None
            if sighting.due <= horizon or sighting.needs_log <= self._log_read_to:
                self._judge_sighting(sighting, coverage, horizon)
            blocked = blocked or sighting.needs_log < TIME_MAX_MS
        if blocked and not self._sampling and len(self._samples) < _SAMPLES_MAX:
            self._sampling = True
            self._tenure.actor.run_task(self._sample_log())

    def _judge_sighting(self, sighting: Sighting, coverage: Coverage, horizon: int) -> None:
        tenant, via = self._tenure.tenant, sighting.via
        due = needs_log = TIME_MAX_MS
        for device, heard in list(sighting.heard.items()):
            active, judged_on = self._verdicts.get(device, (None, -1))
            timeout_ms = self._timeout_ms(device)
            if not timeout_ms or (active is False and heard <= judged_on):
                self._sightings.forget(device)
                continue
            deadline = coverage.deadline(heard, via, timeout_ms)
            if via in (LOG, UNHEARD) or self._is_fed_from_outside(device, heard):
                log_needed = deadline
            else:
                log_needed = min(deadline, coverage.doubt) if heard < coverage.doubt else 0
            if deadline > horizon or not self._events_left or self._is_stirring(device):
                due = min(due, deadline)
            elif log_needed > self._log_read_to:
                needs_log = min(needs_log, log_needed)
            else:
                self._sightings.forget(device)
                if registered := tenant.devices.get(device):
                    # An outside producer's device is registered after it was first heard.
                    rests_on = max(heard, registered.created)
                    self._give_verdict(device, False, rests_on, 0 if via == UNHEARD else heard)
        sighting.due, sighting.needs_log = due, needs_log

    def _is_fed_from_outside(self, device: str, heard: int) -> bool:
        declared = profile_of(self._tenure.tenant, device).outside_producer
        return declared or self._outsiders.includes(device, heard)

    def _is_stirring(self, device: str) -> bool:
        return device in self._stirred or any(device in fresh for fresh in self._fresh.values())

    def _give_verdict(self, device: str, active: bool, rests_on: int, heard: int) -> None:
        """The event is a timer that is due now, since it must run as the device."""
        run, now_ms = self._tenure.run, self._tenure.run.now_ms()
        self._events_left -= 1
        self._verdicts[device] = (active, rests_on)
        self._store_verdict(device)
        event = built_in(device, ACTIVITY if active else INACTIVITY, {"heard": heard}, now_ms)
        number = next(run.sequence)
        key, when = (run.tenant, device, f"presence:{number}"), (int(Lane.HIGH), now_ms, number)
        run.upsert(timers, (*key, run.partition, *when, run.envelopes.encode(event)))

    def _store_verdict(self, device: str) -> None:
        run, outside = self._tenure.run, self._outsiders.seen.get(device, 0)
        run.upsert(verdicts, (run.tenant, run.partition, device, *self._verdicts[device], outside))

    def _timeout_ms(self, device: str) -> int:
        return timeout_ms_of(self._tenure.tenant, device)

    def _reconsider(self) -> None:
        for sighting in self._sightings.all.values():
            sighting.due = 0

    # Devices that have never been heard, or whose timeout has changed.

    def _follow_registry(self) -> None:
        tenure, tenant = self._tenure, self._tenure.tenant
        names, self._unwatched = filter(self._is_unwatched, self._unwatched), []
        self._record(tenure.run.batch, UNHEARD, dict.fromkeys(names, tenure.run.now_ms()))
        versions = (tenant.version, tenant.devices_version)
        if versions != self._roll_called and not self._calling_roll:
            self._roll_called, self._calling_roll = versions, True
            self._reconsider()
            tenure.actor.run_task(self._call_roll())

    async def _call_roll(self) -> None:
        tenant, partition = self._tenure.tenant, self._tenure.run.partition
        names = list(tenant.devices)
        for start in range(0, len(names), _NAMES_PER_SLICE):
            self._unwatched += [
                name
                for name in names[start : start + _NAMES_PER_SLICE]
                if tenant.partition_of(name) == partition and self._is_unwatched(name)
            ]
            await asyncio.sleep(0.05)
        self._calling_roll = False

    def _is_unwatched(self, name: str) -> bool:
        if name in self._sightings.times or not self._timeout_ms(name):
            return False
        device = self._tenure.tenant.devices.get(name)
        active, judged_on = self._verdicts.get(name, (True, 0))
        return device is not None and (active or judged_on < device.created)

    # How far the log has been read.

    async def _sample_log(self) -> None:
        tenure = self._tenure
        now_ms, streams = tenure.run.now_ms(), [feed.stream for feed in tenure.feeds.values()]
        with suppress(Unavailable):
            bounds = await tenure.context.transport.bounds(streams)
            self._samples.append((now_ms, {s.lane: bounds[s].end for s in streams}))
        self._sampling = False

    def _catch_up_with_log(self) -> None:
        feeds = self._tenure.feeds
        while self._samples and all(
            feeds[lane].unfinished(level) >= end
            for lane, end in self._samples[0][1].items()
            for level in LEVELS_OF[lane]
        ):
            self._log_read_to = self._samples.popleft()[0]
