import logging
from decimal import Decimal
from json import loads

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway.model.errors import Invalid
from headway.model.message import NO_EXTRA, Extra
from headway.rules.node import NodeFailure
from tests.support.scripts import ScriptNode, message


@pytest.mark.parametrize(
    ("text", "relation"),
    [
        ('{"t": 101}', "true"),
        ('{"t": "101"}', "true"),
        ('{"t": 0}', "false"),
        ('{"t": null}', "missing"),
        ('{"battery": 3}', "missing"),
        ("[1]", "missing"),
        ('"t"', "missing"),
        ('{"t": 9007199254740993}', "true"),
    ],
)
async def test_filter(text, relation):
    node = ScriptNode("filter", "return msg.t > 100 // hot", needs=("t",))
    assert await node.send(text=text) == relation


async def test_switch_names_each_relation_once_in_lower_case():
    node = ScriptNode("switch", "return msg.to")
    assert await node.send({"to": "Hot"}) == "hot"
    assert [r.relation for r in await node.send({"to": ["B", "a", "b"]})] == ["b", "a"]
    assert await node.send({"to": []}) == []


async def test_transform_keeps_what_is_left_out():
    sent = message(text='{"a": 1.50}', extra=Extra(id="7", metadata={"k": "v"}))
    _, made = await ScriptNode("transform", "return {msgType: 'order'}").send(sent)
    assert (made.type, made.text, made.extra, made.ts) == ("order", sent.text, sent.extra, 1000)
    assert sent.type == "telemetry"


async def test_transform_shows_metadata_without_storing_it():
    script = "return {msg: metadata, metadata, msgType}"
    _, made = await ScriptNode("transform", script).send()
    assert made.body == {"deviceName": "pump", "deviceType": "pumps", "ts": "1000"}
    assert made.extra is NO_EXTRA


async def test_transform_splits_and_sets_time_and_metadata():
    script = """return msg.map(r => ({msg: {v: r.v},
        metadata: {...metadata, ts: r.ts, n: 1.5, on: true, o: {a: 1}, gone: null}}))"""
    routes = await ScriptNode("transform", script).send([{"ts": 5, "v": 1}, {"ts": "6", "v": 2}])
    assert [(made.ts, made.body) for _, made in routes] == [(5, {"v": 1}), (6, {"v": 2})]
    assert routes[0].message.metadata == {"n": "1.5", "on": "true", "o": '{"a":1}'}


@pytest.mark.parametrize(
    ("kind", "script", "cause"),
    [
        ("filter", "msg.t > 1", "true or false, but returned nothing"),
        ("filter", "return 'true'", 'but returned "true"'),
        ("filter", "return 1", "but returned 1"),
        ("filter", "\n\nreturn msg.a.b", "line 3: TypeError: cannot read property 'b'"),
        ("filter", "return hto", "line 1: ReferenceError: hto is not defined"),
        ("filter", "\nJSON.parse('{')", "line 2: SyntaxError"),
        ("filter", "throw {code: 7}", '{"code":7}'),
        ("filter", "throw null", "^the script threw null"),
        ("filter", "throw '\\ud800 oh'", "oh"),
        ("switch", "return [1]", "a relation's name"),
        ("transform", "return 5", "must return {msg, metadata, msgType}"),
        ("transform", "return {temperature: 1}", "unknown field `temperature`"),
        ("transform", "return {msg: undefined}", "none of msg"),
        ("transform", "return {metadata: 'x'}", "metadata must be an object"),
        ("transform", "return {metadata: {ts: NaN}}", "metadata.ts"),
        ("transform", "return {metadata: {ts: -1}}", "metadata.ts"),
        ("transform", "return {msgType: 'cancel'}", "only Headway"),
        ("transform", "return {msgType: 'a\\nb'}", "control character"),
        ("transform", "return {msg: '\\ud800'}", "must return"),
        ("transform", "msg.me = msg; return {msg}", "circular"),
        ("transform", "return {msg: 'x'.repeat(2e6)}", "longer than 1000000"),
        ("transform", "return Array(1001).fill({msg})", "the most is 1000"),
    ],
)
async def test_failures_name_their_cause(kind, script, cause):
    with pytest.raises(NodeFailure, match=cause):
        await ScriptNode(kind, script).send()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("var a;\nreturn a b", "script: line 2: SyntaxError"),
        ("if (1) {\n", "script: line 1: SyntaxError"),
        ("}; while (1); {", "SyntaxError"),
        ("}); while (1); (function () {", "SyntaxError"),
        ("}, function () {", "SyntaxError"),
        ("} + function () {", "SyntaxError"),
        ("} function g() {", "SyntaxError"),
        ("return true\n\0 rest", "line 2"),
        (" \n", "empty"),
        pytest.param("(" * 50_000, "line 1", id="deep"),
        pytest.param(";" * 100_001, "the most is 100000", id="long"),
    ],
)
def test_a_bad_script_is_refused(script, cause):
    with pytest.raises(Invalid, match=cause):
        ScriptNode("filter", script)


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?", fullmatch=True) | st.integers(
    2**53 - 2, 2**53 + 4
).map(str)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(NUMBERS, min_size=1, max_size=5))
async def test_numbers_keep_their_digits(numbers):
    script = "return {msg: {moved: [...msg.n].reverse(), text: msg.text, one: 1}}"
    text = f'{{"n": [{", ".join(numbers)}], "text": " {numbers[0]}"}}'
    _, made = await ScriptNode("transform", script).send(text=text)
    assert loads(made.text, parse_float=Decimal) == {
        "moved": [Decimal(number) for number in reversed(numbers)],
        "text": f" {numbers[0]}",
        "one": 1,
    }


async def test_a_long_number_is_still_a_number():
    script = """return {msg: [typeof msg.n, msg.n > 5, msg.n / 1e15, JSON.stringify(msg)],
        metadata: {n: msg.n}}"""
    _, made = await ScriptNode("transform", script).send({"n": 2**53 + 1})
    assert made.body == ["number", True, 2**53 / 1e15, '{"n":9007199254740993}']
    assert made.metadata == {"n": "9007199254740993"}


async def test_logged_text_stays_on_its_line(caplog):
    caplog.set_level(logging.INFO)
    node = ScriptNode("log", "return 'got ' + msg.note", level="warning")
    assert await node.send({"note": "a\nERROR b\x1b[2J\u2028"}) == "success"
    await ScriptNode("log", None).send(text='{\n"a": 1}')
    scripted, plain = caplog.records
    assert scripted.levelname == "WARNING"
    assert "got a" in scripted.message
    assert '"a": 1' in plain.message
    assert (scripted.message + plain.message).isprintable()
    assert node.run.had_effect


async def outcome_of(node, sent):
    try:
        return await node.send(sent)
    except NodeFailure as failure:
        return str(failure)


def prepared(node, messages):
    """A busy machine can make a bulk call overrun, which only rests the node."""
    return any(node.prepare(messages) for _ in range(20))


@pytest.mark.parametrize("other", ["{}", "[1]", "null"])
@pytest.mark.parametrize(
    ("kind", "script"),
    [
        ("filter", "return msg.t > 1"),
        ("filter", "return msg.t.x === undefined && msg?.u == 2"),
        ("filter", "return msg.t === undefined"),
        ("filter", "return msg.hasOwnProperty('u')"),
        ("filter", "return (msg.hasOwnProperty) /* */ ('u')"),
        ("filter", "return msg['u'] == 2"),
        ("filter", "return arguments[0].u == 2 && arguments[1].ts == '1'"),
        ("filter", "if (msg.t == 1) seen = true; return seen === true"),
        ("switch", "return [msgType, metadata.deviceName]"),
        ("transform", "return {msg: {a: msg.t}}"),
        ("transform", "metadata.ts = 9; return {msg, metadata, msgType}"),
    ],
)
async def test_bulk_results_equal_single_ones(kind, script, other):
    texts = ['{"t":1,"u":2}', '{"t":2.50}', '{"t":null}', '{"t":"é\\n"}', '{"t":9007199254740993}']
    messages = [
        message(text=text, entity=f"d{i}", type=f"k{i}", ts=i + 1)
        for i, text in enumerate([*texts, other])
    ]
    node = ScriptNode(kind, script)
    single = [await outcome_of(node, sent) for sent in messages]
    assert prepared(node, messages)
    assert [await outcome_of(node, sent) for sent in messages] == single


async def test_a_bulk_result_serves_only_its_own_message():
    node = ScriptNode("filter", "return msg.t > 1")
    assert prepared(node, [message({"t": 2}) for _ in range(50)])
    assert {await node.send({"t": 0}) for _ in range(50)} == {"false"}


async def test_results_are_worked_out_ahead_only_while_messages_come_to_the_script():
    node = ScriptNode("filter", "return true")
    messages = [message() for _ in range(8)]
    assert sum(node.prepare(messages) for _ in range(200)) == 1
    assert {await node.send({}) for _ in messages} == {"true"}
    assert node.prepare(messages)
