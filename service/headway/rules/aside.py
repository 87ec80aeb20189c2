"""Reading large chains off the event loop, which every tenant's messages need."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from headway.model.virtual_time import VirtualLoop

T = TypeVar("T")

# A thread competes with the engine for the GIL, which pays only where the work is long.
INLINE_CHARACTERS_MAX = 2048

# Each further busy thread would lengthen the loop's waits for the GIL.
_reader = ThreadPoolExecutor(1, "chain-reader")


def is_large(*revisions: Mapping[str, str]) -> bool:
    return sum(len(text) for each in revisions for text in each.values()) > INLINE_CHARACTERS_MAX


async def read_aside(work: Callable[[], T], *revisions: Mapping[str, str]) -> T:
    """Do work that grows with these chains. Virtual time would run on while a thread did it."""
    loop = asyncio.get_running_loop()
    if is_large(*revisions) and not isinstance(loop, VirtualLoop):
        return await loop.run_in_executor(_reader, work)
    return work()
