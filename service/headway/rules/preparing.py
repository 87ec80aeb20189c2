"""Lets many nodes work ahead in bulk, and keeps that within a turn's time."""

import time
from collections.abc import Sequence
from functools import partial

from headway.model.message import Message
from headway.rules.node import Outcome, Preparer
from headway.rules.program import Step
from headway.rules.run import Run

# The nodes that there is no time for take one message at a time.
PREPARING_S = 0.003
# A filter takes about a microsecond for each.
RESULTS_AT_ONCE = 2048
WHOLE_CHUNK_PREPARERS_MAX = 8
PART_MIN = 8


def joined(preparers: list[Preparer], start: Step) -> list[Preparer]:
    """Where they are many, they see a chunk in parts, each as its first message reaches `start`."""
    if len(preparers) <= WHOLE_CHUNK_PREPARERS_MAX:
        return [partial(_prepare, preparers)] if len(preparers) > 1 else preparers
    size, handler = max(PART_MIN, RESULTS_AT_ONCE // len(preparers)), start.handler

    def divide(run: Run, messages: Sequence[Message]) -> None:
        firsts = range(0, len(messages), size)
        run.memo[divide] = {id(messages[at]): messages[at : at + size] for at in firsts}

    def handle(run: Run, message: Message) -> Outcome:
        if (parts := run.memo.get(divide)) and (part := parts.pop(id(message), None)):
            _prepare(preparers, run, part)
        return handler(run, message)

    start.handler = handle
    return [divide]


def _prepare(preparers: list[Preparer], run: Run, messages: Sequence[Message]) -> None:
    deadline = time.thread_time() + PREPARING_S
    for prepare in preparers:
        prepare(run, messages)
        if time.thread_time() > deadline:
            return
