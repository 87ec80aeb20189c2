"""What keeps one tenant's scripts from holding up the event loop."""

import pytest

from headway.model.clock import Clock
from headway.rules.node import Later
from headway.rules.scripts import Overruns, Sandbox
from headway.rules.scripts.source import is_light
from tests.support.scripts import ScriptNode, message
from tests.support.world import simulated

# QuickJS looks at the time only at jumps and calls, and this has hardly any.
STALL = "const a = '1'.repeat(1e5); let n;" + "n = +a;" * 2000 + "return true"
ORDINARY = "return Math.abs(msg.t) > 1"


def runs_here(script, sandbox=None):
    """A busy machine may push the odd call past the short limit."""
    starts = (ScriptNode("filter", script, sandbox).start(message({"t": 2})) for _ in range(5))
    return not all(isinstance(outcome, Later) for outcome in starts)


async def test_after_a_stall_a_tenants_new_scripts_run_in_workers_for_a_time():
    now_ms = 1
    overruns = Overruns(Clock(now_ms=lambda: now_ms))
    assert runs_here(ORDINARY, Sandbox(overruns=overruns))
    ScriptNode("filter", STALL, Sandbox(overruns=overruns)).start(message())
    pushed = Sandbox(overruns=overruns)
    assert not runs_here(ORDINARY, pushed)
    node = ScriptNode("filter", ORDINARY, pushed)
    assert not node.prepare([message({"t": 2})] * 10)
    assert await node.send({"t": 2}) == "true"
    assert runs_here("return msg.t > 1", pushed)
    assert runs_here(ORDINARY, Sandbox())
    now_ms += 86_400_000
    assert runs_here(ORDINARY, pushed)


def test_stalls_get_a_thousandth_of_the_time():
    now_ms, stalled_ms = 1, 0
    overruns = Overruns(Clock(now_ms=lambda: now_ms))
    for now_ms in range(1, 3_600_000, 100):  # noqa: B007
        if not overruns.is_barred():
            overruns.add(0.02)
            stalled_ms += 20
    assert 3600 <= stalled_ms <= 3660


@pytest.mark.parametrize(("tasks", "barred"), [([7] * 30, True), (range(30), False)])
def test_short_calls_are_a_stall_only_if_they_are_for_one_message(tasks, barred):
    overruns = Overruns(Clock(now_ms=lambda: 1))
    for task in tasks:
        overruns.add(0.002, task)
    assert overruns.is_barred() is barred


def chain_of(script):
    return f"start: f\nnodes:\n  f:\n    type: filter\n    script: |\n      {script}\n"


@simulated
async def test_the_account_and_the_isolation_follow_a_tenant_through_pushes(world):
    def sandbox(tenant):
        rules = world.engines[0].actor.children[tenant.name].rules
        return rules.sandboxes[rules.program.revision]

    noisy, quiet = [await world.tenant(chain_of(ORDINARY), name) for name in ("noisy", "quiet")]
    for tenant in (noisy, quiet):
        await tenant.send("d", {})
        await tenant.drained()
    ScriptNode("filter", STALL, sandbox(noisy)).start(message())
    await noisy.push(chain_of(f"{ORDINARY} // new"))
    assert noisy.tenant.revision == 2
    assert not runs_here(ORDINARY, sandbox(noisy))
    assert runs_here(ORDINARY, sandbox(quiet))
    await quiet.configure(isolate_scripts=True)
    assert not runs_here("return true", sandbox(quiet))
    await quiet.push(chain_of("return false"))
    assert not runs_here("return true", sandbox(quiet))


GROW = "a = [1]; for (i = 0; i < 17; i++) a = [...a, ...a];"


@pytest.mark.parametrize(
    "script",
    [
        f"try {{ {GROW} }} catch {{ return false }} return true",
        f"try {{ {GROW} }}\ncatch ( e )\n{{ return false }} return true",
        f"try {{ {GROW} }} catch ({{name}}) {{ return false }} return true",
        f"let done = false; try {{ {GROW} done = true }} finally {{ return done }}",
        f"let done = false; (async () => {{ {GROW} done = true }})(); return done",
        "return globalThis['ev' + 'al']('true')",
        "return [].map['constr' + 'uctor']('return true')()",
        "return (function* () {}).constructor('yield true')().next().value",
        "return globalThis['Big' + 'Int'](2) > 1",
        "return 0XFn > 1",
        "Array(1e6).forEach(Math.abs); return true",
        "return JSON.stringify({}, Array(1e6)) == '{}'",
        "return Array(1e6).keys().drop(1e6).next().done",
    ],
)
async def test_what_could_stall_goes_to_a_worker_and_gives_its_result(script):
    node = ScriptNode("filter", script, Sandbox(time_limit_ms=5000))
    outcome = node.start(message())
    assert isinstance(outcome, Later)
    assert await node.finish(outcome) == "true"


@pytest.mark.parametrize(
    "script",
    [
        "try { JSON.parse('{') } catch (e) { return e instanceof SyntaxError }",
        "try { try { msg.a.b } catch { throw 7 } } catch (e) { return e == 7 }",
        "return 'catch (e) {'.length + `finally`.length + /catch{/.source.length == 24 // async",
        "return [1].constructor === Array && Math.abs instanceof Function",
    ],
)
async def test_catching_ordinary_errors_needs_no_worker(script):
    assert runs_here(script)
    assert await ScriptNode("filter", script).send() == "true"


@pytest.mark.parametrize(
    ("script", "light"),
    [
        ("if (msg.a > 1 && (msg.b - 32) / 1.8 < 5) return true; return !(msg.c == 'x')", True),
        ("while (msg.a);", False),
        ("while //&\n(1);", False),
        ("return msg.if(1)", False),
        ("o = {if() {}}", False),
        ("o = {valueOf: _ => o * o}", False),
        ("a = msg.s; a += a", False),
        ("a = [...msg.s]", False),
        ("String.raw`a`", False),
    ],
)
def test_only_a_script_that_cannot_repeat_or_grow_is_light(script, light):
    assert is_light(script) is light
