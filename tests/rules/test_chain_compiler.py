from types import SimpleNamespace

import pytest

from headway.model.errors import Invalid
from headway.model.message import new_message
from headway.rules.compiler import DEFAULT_CHAINS, check_push, compile_revision
from headway.rules.node import NODE_TYPES, NodeConfig, NodeType
from headway.rules.problems import ChainError
from headway.rules.scripts import Sandbox
from tests.support.world import simulated, until


def register(monkeypatch, name, build, **traits):
    node_type = NodeType(name, NodeConfig, build, {"success": ""}, ("success",), **traits)
    monkeypatch.setitem(NODE_TYPES, name, node_type)


@pytest.fixture(autouse=True)
def node_types(monkeypatch):
    """`mark` and `change` note their names when they run or prepare."""

    def build(config, site):
        site.prepare = lambda run, messages: run.seen.append(site.name)
        return lambda run, message: run.seen.append(site.name) or "success"

    register(monkeypatch, "mark", build, keeps_message=True)
    register(monkeypatch, "change", build)


def chain(*nodes):
    return f"start: {nodes[0].partition(':')[0]}\nnodes:\n" + "".join(f" {n}\n" for n in nodes)


def path_of(message_type, **sources):
    program = compile_revision(1, sources, Sandbox())
    run = SimpleNamespace(seen=[], branches=[], branched=0, callers=(), waiting=None, failures=[])
    run.memo = {}
    program.execute(run, program.starts["main"], new_message("d", message_type, {}, 0))
    assert not run.failures
    return run.seen


def prepared(**sources):
    run = SimpleNamespace(seen=[])
    compile_revision(1, sources, Sandbox()).prepare(run, [])
    return run.seen


def refusal(**sources):
    with pytest.raises(ChainError) as raised:
        check_push(sources, DEFAULT_CHAINS, {})
    return str(raised.value)


@pytest.mark.parametrize(
    ("message_type", "path"),
    [("order.paid", "a"), ("ORDER.paid", "a"), ("ignored", ""), ("new", "b"), ("failure", "b")],
)
def test_type_switch_routes_by_type(message_type, path):
    main = chain(
        "s: {type: type_switch, next: {Order.Paid: a, ignored: [], other: b, failure: c}}",
        *(f"{name}: {{type: mark}}" for name in "abc"),
    )
    assert path_of(message_type, main=main) == list(path)


def test_a_called_chain_returns_to_each_caller_on_its_relation():
    main = chain(
        "first: {type: chain, chain: outer, next: {done: [a, second]}}",
        "second: {type: chain, chain: inner, next: b}",
        "a: {type: mark}",
        "b: {type: mark, next: end}",
        "end: {type: output}",
    )
    outer = chain("call: {type: chain, chain: inner, next: o}", "o: {type: output, relation: Done}")
    inner = chain("inside: {type: mark, next: o}", "o: {type: output}")
    assert path_of("t", main=main, outer=outer, inner=inner) == ["inside", "a", "inside", "b"]


def test_links_between_chains_are_checked():
    sub = chain("o: {type: output, relation: good}")
    call = "c: {type: chain, chain: %s, next: {%s: m}}"
    assert "no chain 'subs'; did you mean 'sub'?" in refusal(
        main=chain(call % ("subs", "good"), "m: {type: mark}"), sub=sub
    )
    assert "no output node for 'god'; did you mean 'good'?" in refusal(
        main=chain(call % ("sub", "god"), "m: {type: mark}"), sub=sub
    )
    assert "field 'relation': 'failure' is kept" in refusal(
        main=chain("o: {type: output, relation: Failure}")
    )
    assert "no root chain" in refusal(sub=sub)
    assert "must not hold '/'" in refusal(main=sub, **{"a/b": sub})


def test_a_cycle_across_chains_is_refused():
    main = chain("a: {type: mark, next: b}", "b: {type: chain, chain: sub}")
    sub = chain("c: {type: chain, chain: main}")
    assert refusal(main=main, sub=sub) == (
        "chain 'sub', line 3, node 'c', field 'chain': "
        "makes a cycle: main/a -> main/b -> sub/c -> main/a"
    )


def test_the_longest_chain_needs_no_recursion():
    nodes = [f"n{n}: {{type: mark, next: n{n + 1}}}" for n in range(1999)]
    assert len(path_of("t", main=chain(*nodes, "n1999: {type: mark}"))) == 2000
    assert refusal(main=chain(*nodes, "n1999: {type: mark, next: n0}")).endswith("n1999 -> n0")


@simulated
async def test_a_long_row_of_filters_judges_each_message_by_its_own_values(world):
    filters = [
        f"f{n}: {{type: filter, script: return msg.n != {n * 10}, next: f{n + 1}}}"
        for n in range(30)
    ]
    tenant = await world.tenant(chain(*filters, "f30: {type: work}"))
    await tenant.append([tenant.message("d", {"n": n}) for n in range(300)])
    await until(lambda: len(tenant.ran()) >= 270)
    assert [message.body["n"] for message in tenant.ran()] == [n for n in range(300) if n % 10]


def test_many_nodes_prepare_a_chunk_in_parts(monkeypatch):
    def build(config, site):
        site.prepare = lambda run, messages: site.name == "n0" and run.seen.append(len(messages))
        return lambda run, message: "success"

    register(monkeypatch, "sized", build, keeps_message=True)
    nodes = [f"n{n}: {{type: sized, next: n{n + 1}}}" for n in range(20)]
    program = compile_revision(1, {"main": chain(*nodes, "n20: {type: pass}")}, Sandbox())
    run = SimpleNamespace(seen=[], memo={}, branches=[])
    messages = [new_message("d", "telemetry", {}, 0) for _ in range(250)]
    program.prepare(run, messages)
    for message in messages:
        program.execute(run, program.starts["main"], message)
    assert run.seen == [102, 102, 46]


def test_only_nodes_that_always_see_the_original_message_prepare():
    main = chain(
        "first: {type: mark, next: {success: [changer, joined, keep, alter], failure: failed}}",
        "changer: {type: change, next: joined}",
        "keep: {type: chain, chain: keeping, next: kept}",
        "alter: {type: chain, chain: altering, next: altered}",
        *(f"{name}: {{type: mark}}" for name in ("joined", "failed", "kept", "altered", "unused")),
    )
    keeping = chain("inner: {type: mark, next: o}", "o: {type: output}")
    altering = chain("edit: {type: change, next: o}", "o: {type: output}")
    found = prepared(main=main, keeping=keeping, altering=altering)
    assert found == ["first", "changer", "kept", "inner", "edit"]


def test_a_node_that_cannot_start_raises_its_own_error(monkeypatch):
    fault = OSError("the model file is not there yet")

    def build(config, site):
        raise fault

    register(monkeypatch, "needy", build)
    with pytest.raises(OSError) as raised:
        compile_revision(1, {"main": chain("n: {type: needy}")}, Sandbox())
    assert raised.value is fault
    assert fault.__notes__ == ["in node 'n' of chain 'main'"]


def test_a_config_that_build_refuses_is_a_problem(monkeypatch):
    def build(config, site):
        raise Invalid("no good: at all")

    register(monkeypatch, "picky", build)
    assert refusal(main=chain("n: {type: picky}")).endswith("line 3, node 'n': no good: at all")


def test_the_default_chain_stores_both_kinds():
    assert check_push(DEFAULT_CHAINS, {}, {}) == []


def test_a_push_warns_once_when_storage_is_lost():
    misspelt = {"main": DEFAULT_CHAINS["main"].replace("{telemetry:", "{telemtry:")}
    lost, typo = check_push(misspelt, DEFAULT_CHAINS, {})
    assert "telemetry will not be stored" in lost
    assert typo.endswith("did you mean 'telemetry'?")
    assert check_push(misspelt, misspelt, {}) == [typo]


@pytest.mark.parametrize(("relation", "warnings"), [("other", 0), ("success", 1), ("failure", 1)])
def test_storage_follows_the_way_that_each_type_takes(relation, warnings):
    sources = {
        "main": chain(
            f"t: {{type: save_telemetry, next: {{{relation}: c}}}}", "c: {type: chain, chain: sub}"
        ),
        "sub": chain("a: {type: save_attributes}"),
    }
    assert len(check_push(sources, DEFAULT_CHAINS, {})) == warnings


def test_a_push_warns_of_what_is_unreachable():
    sources = {
        "main": DEFAULT_CHAINS["main"] + "  x: {type: mark}",
        "sub": chain("m: {type: mark}"),
    }
    assert check_push(sources, DEFAULT_CHAINS, {}) == [
        "chain 'main', line 8, node 'x': is unreachable: no path leads here from start",
        "chain 'sub': is unreachable: no path from 'main' enters it",
    ]
