import json
import random
import time

import pytest

from headway.model.errors import Invalid
from headway.thingsboard.tbel import Untranslatable, translate
from headway.thingsboard.tbel.library import offers, with_helpers
from headway.thingsboard.tbel.tokens import tokenize
from tests.support.scripts import ScriptNode
from tests.tbel.running import FAILS, cases, run, spelled


def test_scripts_give_the_results_that_tbel_gave():
    assert len(cases()) > 200
    assert [[script, spelled(run(script))] for script, _ in cases()] == cases()


async def test_a_transform_runs_in_a_node_and_keeps_long_numbers():
    script = """
        msg.half = msg.count / 2;
        metadata.half = msg.half;
        return {msg: msg, metadata: metadata, msgType: msgType};
    """
    node = ScriptNode("transform", translate(script))
    _, sent = await node.send(text='{"count": 6, "gone": null, "id": 9007199254740993}')
    assert sent.body == {"count": 6, "id": 9007199254740993, "half": 3.0}
    assert sent.extra.metadata["half"] == "3.0"


def test_plain_code_stays_as_it_was_written():
    script = "// Greet.\nif (msgType == 'x') {\n    return {a: 1, /* two */ b: 2};\n}\nreturn null;"
    assert translate(script) == script.replace("==", "===").replace("null", "undefined")


def test_names_that_javascript_reserves_still_work():
    assert run("var class = 1; var class_ = 2; var $add = msg.i; class + class_ + $add") == 10


def test_keys_that_objects_inherit_are_only_data():
    script = "var m = {}; var k = '__proto__'; m[k] = 1; [m, msg['constructor'], m.size()]"
    assert run(script) == [{"__proto__": 1}, None, 1]


def test_instanceof_knows_javas_collections():
    script = "[msg.l instanceof java.util.ArrayList, msg.l instanceof java.util.Map]"
    assert run(script) == [True, False]


def test_the_caller_can_declare_more_variables():
    assert translate("prevMsg", given=("prevMsg",)) == "return prevMsg;"


def test_now_is_the_time_in_whole_seconds_when_divided():
    now = run("Date.now() / 1000")
    assert isinstance(now, int)
    assert abs(now - time.time()) < 600


def test_text_that_is_no_number_fails_where_tbel_would_take_it_for_zero():
    assert run("var text = 'a'; text * 3 < msg.i") == FAILS


def test_whole_numbers_past_a_double_fail_and_are_not_rounded():
    assert run("msg.L * msg.L") == run("parseLong('9007199254740993')") == FAILS


@pytest.mark.parametrize(
    ("point", "inside"), [("1, 1", True), ("5, 5", False), ("0, 3", False), ("11, 1", False)]
)
def test_a_polygon_excludes_its_edge_and_its_holes(point, inside):
    fence = [[[0, 0], [10, 0], [10, 10], [0, 10]], [[4, 4], [6, 6]]]
    assert run(f"isInsidePolygon({point}, msg.fence)", {"fence": json.dumps(fence)}) is inside


@pytest.mark.parametrize(("radius", "inside"), [(111.1, False), (111.3, True)])
def test_a_degree_of_latitude_is_111_kilometers(radius, inside):
    fence = {"latitude": 50, "longitude": 8, "radius": radius, "radiusUnit": "KILOMETER"}
    assert run("isInsideCircle(51, 8, msg.fence)", {"fence": json.dumps(fence)}) is inside


@pytest.mark.parametrize(
    ("script", "line", "cause"),
    [
        ("var a = 1\nvar b = 2", 2, "expected ';'"),
        ("\r\n\r\nlet a = 1;", 3, "TBEL has no 'let'"),
        ("if (true) { var a = 1; }\nreturn a;", 2, "'a' is not defined"),
        ("{a: msg.b ? 1 : 2}", 1, "parentheses"),
        ("new Date().toLocaleString('de')", 1, "'toLocaleString' is unknown or not supported"),
        ("'a' * 3 < 7", 1, "needs a number"),
        ("parseInt()", 1, "0 arguments"),
        ("9007199254740993", 1, "more digits"),
        ("1;\n'open", 2, "not closed"),
        ("(" * 5000, 1, "nested"),
        ("1" + "+1" * 5000, 1, "operations"),
        ("msg" + ".?a" * 5000, 1, "nested"),
        (" " * 50_001, 1, "the most is 50000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_line_and_cause(script, line, cause):
    with pytest.raises(Invalid, match=f"^line {line}: .*{cause}") as refusal:
        translate(script)
    assert refusal.value.line == line


def test_the_deepest_allowed_scripts_translate():
    assert run("msg.t" + ".trim()" * 140) == "abc"
    assert run("if (true) {" * 45 + "msg.i" + "}" * 45) == 7


def test_every_offered_helper_finds_those_that_it_calls():
    script = with_helpers("", {offer.helper for offer in offers().values()})
    assert script.count("\nfunction $") >= len({offer.helper for offer in offers().values()})


def test_damaged_scripts_translate_or_are_refused():
    chance = random.Random(7)
    scripts = [[token.text for token in tokenize(script)] for script, _ in cases()]
    words = [word for script in scripts for word in script] + list("\\'\"#\0\u2028é")
    refused = 0
    for _ in range(2000):
        damaged = list(chance.choice(scripts))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged) + 1)
            damaged[at : at + chance.randrange(2)] = chance.choices(words, k=chance.randrange(2))
        try:
            translate(chance.choice([" ", " ", "\n", ""]).join(damaged))
        except Untranslatable as error:
            assert "the sandbox refuses" not in error.cause, damaged
            refused += 1
    assert 500 < refused < 1900
