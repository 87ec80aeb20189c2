"""A compiled script: called in this process while it is quick, and in a worker when not."""

import math
import re
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from types import GenericAlias
from typing import TYPE_CHECKING

import msgspec

from headway.model.message import Message
from headway.model.names import split_entity_key
from headway.rules.node import MISSING, Handler, Later, NodeFailure, Outcome, Site
from headway.rules.scripts.jobs import Job, Reply
from headway.rules.scripts.overruns import COUNTED_FROM_S, STALL_S
from headway.rules.scripts.pool import POOL
from headway.rules.scripts.quarantine import Quarantine
from headway.rules.scripts.realm import FAILED, Interrupted, Loaded
from headway.rules.scripts.source import can_reach, guarded, is_light, keys_read

if TYPE_CHECKING:
    from headway.rules.run import Run
    from headway.rules.scripts.sandbox import Sandbox

SHORT_LIMIT_S = 0.003
# Built-ins take up to about 20 ns an element, so this many fit in the short limit.
WORK_MAX = 150_000
# Longer bodies take much of the short limit just to parse.
SHORT_TEXT_MAX = 100_000
# A call that QuickJS could not stop in time must prove itself for long before it comes back.
QUICK_CALLS_PER_STALL = 1000
# A call in bulk costs about a quarter of a single one, and has a single one's overhead to earn.
USED_SHARE_MIN = 0.25
BULK_MIN = 4
BULK_TEXT_MAX = 200_000
REST_CHUNKS_MAX = 256

Then = Callable[["Run", Message, str], Outcome]
"""Makes an outcome of the JSON text that a script returned; `undefined` gives "null"."""

_encode = msgspec.json.Encoder().encode
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_LONG_NUMBER = re.compile(
    r"(?<![\w.\"+-])-?(?=[0-9.]{16})[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?"
)


def metadata_of(message: Message, profile: str) -> dict[str, str]:
    """What a script gets as `metadata`."""
    return {
        "deviceName": split_entity_key(message.entity)[1],
        "deviceType": profile,
        **message.metadata,
        "ts": str(message.ts),
    }


def _may_hold_long_numbers(text: str) -> bool:
    return b"0000000000000000" in text.encode().translate(_DIGITS_AS_ZEROS)


def _long_numbers(text: str) -> str:
    """The numbers in JSON text that a trip through a double would change."""
    if not _may_hold_long_numbers(text):
        return ""
    return " ".join(
        number
        for number in _LONG_NUMBER.findall(text)
        if (shortest := repr(float(number))) != number
        and ("e" in shortest or Decimal(shortest) != Decimal(number))
    )


def _narrower(source: str) -> Callable[[str], str]:
    """Drops from an array of bodies the keys that a script cannot see: QuickJS parses slowly."""
    keys = keys_read(source)
    if keys is None:
        return str
    names = {f"key{index}": key for index, key in enumerate(keys)}
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
    seen = msgspec.defstruct("Seen", fields, rename=names, omit_defaults=True, gc=False)
    decode = msgspec.json.Decoder(GenericAlias(list, seen)).decode

    def narrow(texts: str) -> str:
        try:
            return _encode(decode(texts)).decode()
        except msgspec.ValidationError:  # Some body is not an object.
            return texts

    return narrow


class Script:
    def __init__(self, sandbox: "Sandbox", source: str, name: str) -> None:
        self.source = source
        self.guarded = guarded(source)
        """What is run in this process, if anything."""
        self.name = name
        self.quarantine = Quarantine(sandbox.clock)
        self.loaded: Loaded | None = None
        self.keeps_digits = True
        """A node that takes no numbers from the result may turn this off."""
        self._sandbox = sandbox
        self._is_light = is_light(source)
        self._reads_metadata = can_reach(source, "metadata")
        self._reads_type = can_reach(source, "msgType")
        self._quick_calls_owed: float = 0 if self.guarded else math.inf
        """While above 0, calls go straight to a worker."""
        self._ahead: dict[int, str] = {}
        self._offered = self._reached = 0
        """The size of the last chunk, and the messages that have come to the script since."""
        self._rest_chunks = 0
        self._next_rest_chunks = 1

    def call(self, run: "Run", message: Message, then: Then) -> Outcome:
        """Run the script and return what `then` makes of its result, at once or as a `Later`.

        A failure is a `NodeFailure`, raised from here or from the `Later`'s `then`.
        """
        text = message.text
        arguments = (
            text,
            _encode(metadata_of(message, run.profile)).decode() if self._reads_metadata else "",
            message.type,
            _long_numbers(text) if self.keeps_digits and len(text) <= SHORT_TEXT_MAX else "",
        )
        quick = len(text) <= SHORT_TEXT_MAX and self._may_run_here()
        if quick and (answer := self._call_here(run, arguments)):
            return then(run, message, answer)
        self.quarantine.admit()
        if self.keeps_digits and len(text) > SHORT_TEXT_MAX:
            arguments = (*arguments[:3], _long_numbers(text))
        limits = self._sandbox.time_limit_ms, self._sandbox.memory_limit_mb
        job = Job(run.tenant_name, self.source, arguments, *limits)
        return Later(partial(POOL.run, job), lambda reply: then(run, message, self._take(reply)))

    def handler(self, site: Site, then: Then, needs: Sequence[str] = ()) -> Handler:
        """A node's handler that does what `call` does, but in bulk where it can.

        A message that lacks a key in `needs`, or has null there, goes to `missing`.
        """
        site.prepare = self._prepare
        call = self.call

        def handle(run: "Run", message: Message) -> Outcome:
            try:
                for key in needs:
                    if message.body[key] is None:
                        return MISSING
            except (KeyError, TypeError):
                return MISSING
            self._reached += 1
            ahead = run.memo.get(self)
            if ahead and (answer := ahead.pop(id(message), None)):
                return then(run, message, answer)
            return call(run, message, then)

        return handle

    def load(self) -> Loaded:
        assert self.guarded is not None
        self.loaded = self._sandbox.realm().load(self.guarded)
        return self.loaded

    def _prepare(self, run: "Run", messages: Sequence[Message]) -> None:
        """Work out a chunk's results in one call, for the handler to pick up."""
        run.memo.pop(self, None)
        run.memo.pop((self, "messages"), None)
        if not messages:
            return
        was_wanted = self._reached >= self._offered * USED_SHARE_MIN
        self._reached, self._offered = 0, len(messages)
        if self._rest_chunks:
            self._rest_chunks -= 1
            return
        if not was_wanted or len(messages) < BULK_MIN or not self._may_run_here():
            return
        texts = ",".join([message.text for message in messages])
        if len(texts) > BULK_TEXT_MAX:
            return
        if self.keeps_digits and _may_hold_long_numbers(texts):
            messages = [message for message in messages if not _long_numbers(message.text)]
            if not messages:
                return
            texts = ",".join([message.text for message in messages])
        answers = self._call_in_bulk(run, messages, self._narrow(f"[{texts}]"))
        if not answers:
            self._rest()
            return
        self._next_rest_chunks = 1
        self._ahead = run.memo[self] = dict(zip(map(id, messages), answers, strict=True))
        # While the messages live, no other can have their ids.
        run.memo[self, "messages"] = tuple(messages)

    @cached_property
    def _narrow(self) -> Callable[[str], str]:
        return _narrower(self.source)

    def _rest(self) -> None:
        self._rest_chunks = self._next_rest_chunks
        self._next_rest_chunks = min(2 * self._next_rest_chunks, REST_CHUNKS_MAX)

    def _may_run_here(self) -> bool:
        sandbox = self._sandbox
        if self._quick_calls_owed or sandbox.isolated:
            return False
        return self._is_light or not sandbox.overruns.is_barred()

    def _call_in_bulk(self, run: "Run", messages: Sequence[Message], texts: str) -> list[str]:
        metadata = types = ""
        if self._reads_metadata:
            each = [metadata_of(message, run.profile_of(message.entity)) for message in messages]
            metadata = _encode(each).decode()
        if self._reads_type:
            types = _encode([message.type for message in messages]).decode()
        answers = self._enter((self.loaded or self.load()).many, (texts, metadata, types), None)
        return answers.split("\n") if answers else []

    def _call_here(self, run: "Run", arguments: tuple[str, str, str, str]) -> str:
        """The result, or "" if only a worker can tell."""
        answer = self._enter((self.loaded or self.load()).one, arguments, run)
        if answer and answer[0] != FAILED:
            return answer
        if answer:
            fault = self._sandbox.realm().fault_in(answer)
            if not fault.out_of_memory:
                raise NodeFailure(str(fault))
        if self._sandbox.realm().is_cluttered():
            self._sandbox.discard_realm()
        self._quick_calls_owed = max(self._quick_calls_owed, 1)
        return ""

    def _enter(
        self, function: Callable[..., str], arguments: tuple[str, ...], run: "Run | None"
    ) -> str:
        overruns = self._sandbox.overruns
        started = overruns.start()
        try:
            answer = function(*arguments)
        except Interrupted:
            answer = ""
        if (wall_s := time.perf_counter() - started) > COUNTED_FROM_S:
            cpu_s = overruns.cpu_of(wall_s)
            self._quick_calls_owed += QUICK_CALLS_PER_STALL * (cpu_s // STALL_S)
            overruns.add(cpu_s, run and (id(run), run.entity, run.position))
        return answer

    def _take(self, reply: Reply) -> str:
        if reply.hit_limit or reply.cpu_s > SHORT_LIMIT_S / 2:
            self._quick_calls_owed = max(self._quick_calls_owed, 1)
        elif self._quick_calls_owed:
            self._quick_calls_owed -= 1
        if reply.hit_limit:
            self._ahead.clear()  # Good messages must come by here, to count in its favour.
            self.quarantine.strike(str(reply.result))
        else:
            self.quarantine.lift()
        if isinstance(reply.result, str):
            return reply.result
        raise NodeFailure(str(reply.result))
