"""Large chains are read in a thread, so that the event loop goes on meanwhile."""

import asyncio
import json
import threading

import pytest

from headway.rules.node import NODE_TYPES, SUCCESS, NodeConfig, rule_node
from tests.support.waiting import eventually

PADDING = "x" * 3000


def chain(mark, script="return true", **more):
    nodes = {
        "check": {"type": "filter", "script": script, "next": "mark"},
        "mark": {"type": "set_keys", "keys": {"mark": mark}, "next": "save"},
        "save": {"type": "save_telemetry"},
    }
    return json.dumps({"description": PADDING, "start": "check", "nodes": nodes | more})


@pytest.fixture
def builds():
    """A `slow` node's build waits for a permit."""
    permits, begun = threading.Semaphore(0), []

    @rule_node("slow", {SUCCESS: "Done."})
    def slow(config: NodeConfig, site):
        begun.append(site.name)
        assert permits.acquire(timeout=30)
        return lambda run, message: SUCCESS

    yield permits, begun
    permits.release(10)
    del NODE_TYPES["slow"]


async def mark_of(tenant):
    await tenant.send({"device": "d", "body": {}, "priority": 5})
    await tenant.drained()
    return (await tenant.get("/devices/d/latest"))["mark"]["value"]


async def test_messages_go_on_through_the_old_revision_meanwhile(embedded_tenant, builds):
    tenant, (permits, begun) = embedded_tenant, builds
    await tenant.push(chain("old"))
    pushing = asyncio.ensure_future(tenant.push(chain("new", extra={"type": "slow"})))
    for builds_begun in (1, 2):  # The check of the push, and then the engine.
        await eventually(lambda wanted=builds_begun: len(begun) == wanted)
        assert await mark_of(tenant) == "old"
        permits.release()
    await pushing

    async def is_live():
        return await mark_of(tenant) == "new"

    await eventually(is_live)
    assert len(begun) == 2


async def test_a_script_that_the_thread_loaded_has_the_loops_stack(embedded_tenant):
    script = "f = n => n ? f(n - 1) : true; try { f(-1) } catch (e) { return f(100) }"
    await embedded_tenant.push(chain("deep", script))
    assert await mark_of(embedded_tenant) == "deep"
