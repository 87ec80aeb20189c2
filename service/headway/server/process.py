"""Interpreter settings for a process that is Headway's alone."""

import asyncio
import gc
import sys
import time

LOOK_EVERY_S = 60
GROWTH_MAX = 1.1
# Of the time, which keeps these pauses far out of any 99th percentile.
PAUSED_SHARE_MAX = 0.0005


def tune_process() -> None:
    # The hot path makes no cycles, and a full collection pauses both lanes.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


async def collect_cycles() -> None:
    """Free what pushes and handovers leave behind, which those thresholds would keep for ever."""
    blocks, wait_s = sys.getallocatedblocks(), float(LOOK_EVERY_S)
    while True:
        await asyncio.sleep(wait_s)
        wait_s = LOOK_EVERY_S
        if sys.getallocatedblocks() > blocks * GROWTH_MAX:
            started = time.thread_time()
            gc.collect()
            wait_s = max(wait_s, (time.thread_time() - started) / PAUSED_SHARE_MAX)
            blocks = sys.getallocatedblocks()
