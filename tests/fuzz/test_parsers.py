"""What Headway parses itself gives a result or its own error, whatever the input."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from headway.ingress.document import split
from headway.ingress.values import read_value
from headway.model.envelope import Envelopes, peek_priority
from headway.model.errors import Invalid
from headway.model.lanes import Lane
from headway.model.message import Extra, new_message
from headway.rules.expressions import compile_expression
from headway.rules.node import NodeFailure
from headway.rules.templates import Template, for_header, for_html, for_json, for_url, plain
from tests.fuzz.seeds import SCALE, damaged
from tests.support.world import START_MS, simulated

BYTES = [bytes([value]) for value in (0, 1, 2, 0x22, 0x7F, 0x80, 0xFE, 0xFF)]
BYTES += [b"", b"\xfe" + b"\xff" * 8 + b"\x01", b"\xff" * 12, b"\\u0000", b"e999"]


def outcomes(attempt, count, *errors):
    found = Counter()
    for _ in range(count * SCALE):
        try:
            attempt()
            found["result"] += 1
        except errors as error:
            found[type(error)] += 1
    return found


def damaged_records(envelopes, chance, count):
    extra = Extra(id="i", expiry=START_MS * 2, metadata={"k": "v"}, traceparent="00")
    for _ in range(count):
        message = new_message("d", "telemetry", {"t": [1.5, "text"]}, START_MS)
        message.extra = chance.choice([extra, message.extra])
        yield damaged(envelopes.encode(message), BYTES, chance)


def test_a_damaged_envelope_is_refused_or_survives_a_round_trip(chance):
    envelopes = Envelopes(b"secret")
    records = damaged_records(envelopes, chance, 3000 * SCALE)

    def attempt():
        priority = peek_priority(record := next(records))
        message = envelopes.decode(b"d", record)
        assert message.priority == priority
        assert envelopes.decode(b"d", envelopes.encode(message)) == message

    assert outcomes(attempt, 3000, Invalid).keys() == {"result", Invalid}


@simulated
async def test_damaged_records_in_the_log_hold_up_nothing(world, chance):
    tenant, count = await world.tenant(), 300 * SCALE
    values = damaged_records(tenant.tenant.envelopes, chance, count)
    keys = [b"d"] * 20 + [b"\xff", b"\0", b"asset\x1f", b"x\x1fy", b"d" * 5000]
    records = [(chance.choice(keys), value) for value in values]
    await world.transport.append(tenant.name, Lane.NORMAL, 1, records)
    await tenant.send("d", {"last": 1})
    status = (await tenant.drained())[Lane.NORMAL]
    assert status.accepted == count + 1 and status.dead > count / 2
    assert (await tenant.readings())[-1] == {"last": 1}


def test_a_damaged_template_is_filled_or_fails_its_node(chance):
    run = SimpleNamespace(profile_of=lambda entity: "default")
    bodies = [{"a": {"b": [1.1, "x\n"]}, "": 1, "n": None, "e": ""}, [[1], {"a": 2}], "text", None]
    pieces = [*'$[]{}.*"\\\n-0²٣', "$[", "${", "secret:", "$[0.0]", "$[e]", "9" * 5000, ""]

    def attempt():
        source = damaged('{"v":$[a.b.1],"w":"${m}/$[a]","x":${m},"y":$[*]}', pieces, chance)
        escape = chance.choice([plain, for_url, for_header, for_html, for_json])
        template = Template(source, "f", escape, keep_unresolved=chance.random() < 0.5)
        message = new_message("d", "t", chance.choice(bodies), 1)
        metadata = {"m": chance.choice(["", "1", '"', "[" * 3000])}
        assert type(template.render(run, message.with_metadata(metadata))) is str

    found = outcomes(attempt, 3000, Invalid, NodeFailure)
    assert found["result"] and found[NodeFailure]


@pytest.mark.filterwarnings("error")
def test_a_damaged_expression_is_refused_or_gives_a_number_or_none(chance):
    pieces = [
        *"()+-*/%^.,'\\\0aje1 ",
        "if",
        "1e999",
        "9" * 400,
        "-" * 400,
        "(" * 250,
        "é",
        "\ud800",
    ]
    numbers = [0, -1, 2.5, 1e308, 10**400]

    def attempt():
        source = damaged("max(a.b, 2) ^ -c // round(log(a.b) % 7)", pieces, chance)
        expression, names = compile_expression(source, "f")
        result = expression({name: chance.choice(numbers) for name in sorted(names)})
        assert type(result) in (int, float)

    found = outcomes(attempt, 3000, Invalid, ArithmeticError, ValueError)
    assert found["result"] and found[Invalid]


def test_a_damaged_payload_is_refused_or_becomes_strict_json(chance):
    pieces = [bytes([value]) for value in b"\"'\\{}[]:,0e9-+./*\n\r \0\xff"]
    pieces += [
        b"",
        b"NaN",
        b"//",
        b"/*",
        b"0x",
        b"\\ud800",
        b"\\u0000",
        b"\xe2\x80\xa8",
        b"9" * 1500,
    ]

    def attempt():
        payload = damaged(
            b"[{ts: 1, a: [1.50, 'x', null], /* 1 */ \"b\": -2e3}, {}]", pieces, chance
        )
        for item in split(payload)[0]:
            assert read_value(bytes(item)) == json.loads(bytes(item), parse_constant=pytest.fail)

    assert outcomes(attempt, 3000, Invalid).keys() == {"result", Invalid}
