import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from headway.model.clock import Clock
from headway.rules.node import Later, NodeFailure
from headway.rules.scripts import Sandbox
from tests.support.scripts import ScriptNode, message

SPIN_IF_BAD = "while (msg.bad);\nreturn true"


@pytest.mark.parametrize(
    "place",
    [
        "kept",
        "this.kept",
        "globalThis.kept",
        "Math.kept",
        "JSON.stringify.kept",
        "Object.prototype.kept",
        "Object.prototype.toString.kept",
        "Array.prototype.join.kept",
        "Uint8Array.kept",
        "arguments.callee.kept",
        "arguments.callee.prototype.kept",
        "Error.stackTraceLimit",
        "Error.prepareStackTrace",
        "Error.prototype.stack",
        "RegExp.input",
        "escape",
        "[].values().__proto__.kept",
        "[].values().map(x => x).__proto__.kept",
        "'a'.matchAll(/a/g).__proto__.kept",
        "(function* () {})().__proto__.__proto__.kept",
        "(async () => {})().constructor.kept",
        "(async function* () {})().__proto__.__proto__.__proto__.kept",
        "(s => s)`a`.kept",
        "Function('return this')().kept",
    ],
)
async def test_nothing_is_kept_between_calls(place):
    script = f"const was = {place} === 7; try {{ {place} = 7 }} catch {{}} return was"
    node = ScriptNode("filter", script)
    assert [await node.send(), await node.send()] == ["false", "false"]


async def test_pending_jobs_neither_run_nor_fill_the_memory():
    script = "const a = 'x'.repeat(1e5); (async () => { await 0; throw a })(); return true"
    node = ScriptNode("filter", script, Sandbox(memory_limit_mb=2))
    assert {await node.send() for _ in range(100)} == {"true"}


@pytest.mark.parametrize(
    "script",
    [
        "sum = 0; for (i = 0; i < 4; i++) sum += i; return sum == 6",
        "for (key in {a: 1}); for (x of [2]); return key + x == 'a2'",
        "[a, b] = [1, 2]; ({c, d: [e]} = {c: 3, d: [4]}); return a + b + c + e == 10",
        "function f() { größe = $n = 2 } f(); return größe + $n == 4",
        "let a = 1; a = 2; const o = {}; o.class = 1; return a == 2 // if = 1",
        "o = {}; o.toString = () => 'x'; o.constructor = 1; return `${o}` + o.constructor == 'x1'",
        "e = new Error(); e.name = 'A'; e.message = 'b'; return String(e) == 'A: b'",
        "function P() {} P.prototype.valueOf = () => 3; return new P() + 1 == 4",
        "class B extends Uint8Array {} return new B([1]).map(x => x + 1) instanceof B",
        "return [3, 1].sort().concat(5).join() + 'ab'.padEnd(3, '.').indexOf('.') == '1,3,52'",
        "return new DataView(new Uint8Array([1, 2]).buffer).getUint16(0) == 258",
        "return 2n ** 64n > 1n",
        "'use strict'; return this === undefined",
    ],
)
async def test_ordinary_javascript_works(script):
    assert await ScriptNode("filter", script).send() == "true"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("while (true);", r"time limit of 100 ms \(last seen on line"),
        ("for (;;) try { while (true); } catch {}", "time limit"),
        ("/(a+)+$/.test('a'.repeat(50) + 'b')", "time limit"),
        ("Array(4e9).join('')", "time limit"),
        ("for (;;) try { 'x'.repeat(1e6).toUpperCase() } catch {}", "time limit"),
        ("(function f() { f() })()", "line 2: RangeError: Maximum call stack"),
        ("for (a = []; ; ) a.push('x'.repeat(1e5))", "memory; its limit is 2 MB"),
        ("for (a = []; ; ) a = [a, {}]", "memory; its limit is 2 MB"),
        ("new ArrayBuffer(1e9)", "line 2: .* memory"),
    ],
)
async def test_a_runaway_fails_only_its_own_message(bad, cause):
    sandbox = Sandbox(time_limit_ms=100, memory_limit_mb=2)
    node = ScriptNode("filter", f"if (msg.bad) {{\n{bad} }}\nreturn true", sandbox)
    neighbour = ScriptNode("filter", "return [1].length == 1", sandbox)
    messages = [message({"bad": index == 2}) for index in range(5)]
    node.prepare(messages)
    assert await node.send(messages[0]) == "true"
    with pytest.raises(NodeFailure, match=cause):
        await node.send(messages[2])
    assert await node.send(messages[3]) == await neighbour.send() == "true"


async def test_a_slow_script_stays_in_the_worker_until_it_is_quick():
    node = ScriptNode("filter", "for (i = 0; i < msg.n; i++); return true")
    slow = node.start(message({"n": 1_000_000}))
    assert isinstance(slow, Later)
    assert await node.finish(slow) == "true"
    quick = node.start(message({"n": 1}))
    assert isinstance(quick, Later)
    assert await node.finish(quick) == "true"
    assert node.start(message({"n": 1})) == "true"


async def test_limits_change_live():
    sandbox = Sandbox(memory_limit_mb=2)
    node = ScriptNode("filter", "return new ArrayBuffer(8e6).byteLength > 0", sandbox)
    with pytest.raises(NodeFailure, match="2 MB"):
        await node.send()
    sandbox.set_limits(500, 16)
    assert await node.send() == "true"


async def test_quarantine_backs_off_and_ends_with_a_good_trial():
    now_ms = 0
    sandbox = Sandbox(time_limit_ms=10, clock=Clock(now_ms=lambda: now_ms))
    node = ScriptNode("filter", SPIN_IF_BAD, sandbox)
    for _ in range(10):
        with pytest.raises(NodeFailure, match=r"^the script ran past"):
            await node.send({"bad": True})
    for trial_ms in (1000, 3000, 7000):
        (held,) = sandbox.quarantined()
        assert (held.name, held.since_ms, held.next_trial_ms) == ("main/it", 0, trial_ms)
        now_ms = trial_ms - 1
        with pytest.raises(NodeFailure, match=r"quarantined.*time limit"):
            node.start(message())
        now_ms = trial_ms
        with pytest.raises(NodeFailure, match=r"^the script ran past"):
            await node.send({"bad": True})
    now_ms = 15_000
    assert await node.send() == await node.send() == "true"
    assert sandbox.quarantined() == []


async def test_bad_messages_among_good_ones_bring_no_quarantine():
    sandbox = Sandbox(time_limit_ms=10)
    node = ScriptNode("filter", SPIN_IF_BAD, sandbox)
    for _ in range(5):
        for _ in range(3):
            with pytest.raises(NodeFailure, match=r"^the script ran past"):
                await node.send({"bad": True})
        assert await node.send() == "true"
    assert sandbox.quarantined() == []


async def test_a_tenant_does_not_wait_behind_anothers_slow_calls():
    noisy = ScriptNode("filter", SPIN_IF_BAD, Sandbox(time_limit_ms=200), tenant="noisy")
    quiet = ScriptNode("filter", "return 1n > 0", tenant="quiet")
    waits = [asyncio.ensure_future(noisy.start(message({"bad": 1})).wait()) for _ in range(30)]
    await asyncio.sleep(0)
    assert await quiet.send() == "true"
    assert sum(wait.done() for wait in waits) < 10
    for wait in waits:
        wait.cancel()


SERVER = """
import asyncio
from headway.rules.scripts import Sandbox
from tests.support.scripts import ScriptNode

async def main():
    node = ScriptNode("filter", "while (msg.bad); return 1n > 0", Sandbox(time_limit_ms=10**6))
    print(await node.send(), flush=True)
    await node.send({"bad": True})

asyncio.run(main())
"""


def test_a_busy_worker_ends_with_its_killed_parent():
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", SERVER]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(root)}, **pipes) as server:
        assert server.stdout.readline() == b"true\n"
        server.kill()
        # The worker shares the parent's stderr, which so ends only when both have.
        assert server.communicate(timeout=30) == (b"", b"")


@pytest.mark.parametrize("wrapper", ["%s", "try { %s } catch { return false }"])
async def test_a_script_never_notices_the_short_limits(wrapper):
    for work in (
        "a = 'x'; for (i = 0; i < 22; i++) a += a; return a.charAt(9) + (a + 1).slice(-1) == 'x1'",
        "return 'ab'.repeat(2e5).split('').length == 4e5",
    ):
        assert await ScriptNode("filter", wrapper % work).send() == "true"


async def test_a_large_body_keeps_its_digits():
    body = {"n": 2**53 + 1, "pad": "é" * 300_000}
    _, made = await ScriptNode("transform", "return {msg}").send(body)
    assert made.body == body


def test_the_code_of_many_scripts_takes_none_of_their_memory():
    sandbox = Sandbox()
    nodes = [
        ScriptNode("filter", "f = x => x;" * 200 + f"return {i} >= 0", sandbox) for i in range(40)
    ]
    # A busy machine may push the odd call past the short limit.
    assert [node.start(message()) for node in nodes].count("true") > 35
