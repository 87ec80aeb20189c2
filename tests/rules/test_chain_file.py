import json
import random
from typing import Annotated, Literal

import msgspec
import pytest
import yaml

from headway.rules.chain_text import read_chain_file
from headway.rules.compiler import check_push, compile_revision
from headway.rules.node import NODE_TYPES, NodeConfig, NodeType
from headway.rules.problems import ChainError
from headway.rules.scripts import Sandbox


class Probe(NodeConfig, frozen=True):
    text: str = ""
    count: Annotated[int, msgspec.Meta(ge=0)] = 0
    ratio: float = 0
    flag: bool = False
    level: Literal["minor", "critical"] = "minor"
    keys: tuple[str, ...] = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    anything: object = None


@pytest.fixture(autouse=True)
def configs(monkeypatch):
    """The config with which each `probe` node was built."""
    seen = {}

    def build(config, site):
        seen[site.name] = config
        return lambda run, message: "true"

    relations = dict.fromkeys(("true", "false", "on"), "")
    monkeypatch.setitem(NODE_TYPES, "probe", NodeType("probe", Probe, build, relations, ("true",)))
    return seen


def compiled(source):
    return compile_revision(1, {"main": source}, Sandbox())


def problems(source):
    with pytest.raises(ChainError) as raised:
        compiled(source)
    return raised.value.problems


def one_node(fields):
    return f"start: a\nnodes:\n  a:\n    type: probe\n    {fields}\n  b: {{type: probe}}\n"


TEXT = 'Küche 🔥 "a/b"\t\\ \x7f\x85\u2028  end'
CHAIN = {"name": "main", "start": "a", "nodes": {"a": {"type": "probe", "text": TEXT, "count": 3}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump(CHAIN, allow_unicode=True),
        "# note\n---\n" + yaml.safe_dump(CHAIN) + "---\n",
        json.dumps(CHAIN, separators=(",", ":")),
        "\t" + json.dumps(CHAIN, indent="\t", ensure_ascii=False) + "\n\t\n",
    ],
    ids=["yaml", "framed", "compact", "tabs"],
)
def test_a_file_means_the_same_however_it_is_saved(configs, text, newline, encoding):
    text = text.replace("\n", newline)
    assert read_chain_file(text.encode(encoding)) == ("main", text)
    compiled(text)
    assert configs == {"a": Probe(text=TEXT, count=3)}


def test_a_name_comes_from_the_push_the_file_or_the_fallback():
    assert read_chain_file(b"name: 010", "pushed")[0] == "pushed"
    assert read_chain_file(b"name: 010", fallback="stem")[0] == "010"
    assert read_chain_file(b"start: a", fallback="stem")[0] == "stem"
    with pytest.raises(ChainError, match="field 'name': is required"):
        read_chain_file(b"start: a")


def test_another_encoding_is_refused_with_its_line():
    with pytest.raises(ChainError, match=r"line 2: .* save it as UTF-8"):
        read_chain_file("name: main\n# Küche".encode("cp1252"))


def test_names_mean_what_was_typed():
    program = compiled("""
        start: 010
        nodes:
          010: {type: probe, next: {TRUE: no, False: [10, true], on: null}}
          no: {type: probe}
          10: {type: probe}
          true: {type: probe}
          null: {type: probe}
        """)
    start = program.starts["main"]
    assert start.name == "010"
    assert {relation: to.name for relation, to in start.next.items()} == {
        "true": "no",
        "on": "null",
    }
    assert [step.name for step in start.fan_out["false"]] == ["10", "true"]


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *((f"text: {text}", text) for text in ("404", "1.10", "010", "no", "True", "2027-01-02")),
        ("text:", ""),
        ("text: !!str null", "null"),
        ("count: 010", 10),
        ("count: 0x1F", 31),
        ("count: '7'", 7),
        ("ratio: 1e3", 1000.0),
        ("flag: TRUE", True),
        ("level: CRITICAL", "critical"),
        ("keys: [on, 1.0]", ("on", "1.0")),
        ("labels: {1: 2}", {"1": "2"}),
        ("anything: [no, 1:30, 9007199254740993, '1', ~]", ["no", "1:30", 2**53 + 1, "1", None]),
    ],
)
def test_a_value_is_read_as_its_field_declares(configs, typed, value):
    compiled(one_node(typed))
    assert getattr(configs["a"], typed.partition(":")[0]) == value


def test_aliases_and_merges_share_fields(configs):
    compiled("start: a\nnodes:\n a: &a {type: probe, text: x, count: 1}\n b: {count: 2, <<: *a}")
    assert configs["b"] == Probe(text="x", count=2)


@pytest.mark.parametrize(
    ("typed", "field", "cause", "suggestion"),
    [
        ("txet: x", "txet", "unknown field", "text"),
        ("nxet: b", "nxet", "unknown field", "next"),
        ("type: probe", "type", "given twice, first on line 4", None),
        ("count: many", "count", "must be a whole number, not 'many'", None),
        ("count: -1", "count", "must be a whole number >= 0", None),
        ("count: true", "count", "must be a whole number", None),
        ("ratio: .nan", "ratio", "must be finite", None),
        ("ratio: 1e999", "ratio", "must be finite", None),
        ("ratio: 1,5", "ratio", "must be a number", None),
        ("flag: yes", "flag", "must be true or false", None),
        ("level: critcal", "level", "must be critical or minor", "critical"),
        ("keys: a, b", "keys", "must be a list", None),
        ("keys: [a, [b]]", "keys[1]", "must be text, not a list", None),
        ("text: !msg.ok", "text", "tag", None),
        ("next: B", "next", "there is no node 'B'", "b"),
        ("next: [b, b]", "next", "twice", None),
        ("next: [[b]]", "next", "must name a node", None),
        ("next: {ture: b}", "next.ture", "unknown relation", "true"),
        ("next: {no: b}", "next.no", "unknown relation", "false"),
        ("next: {true: b, True: b}", "next.True", "relations ignore case", None),
        ("next: a", "next", "makes a cycle: a -> a", None),
    ],
)
def test_a_problem_names_its_place_and_cause(typed, field, cause, suggestion):
    [problem] = problems(one_node(typed))
    assert (problem.chain, problem.line, problem.node, problem.field) == ("main", 5, "a", field)
    assert cause in problem.cause
    assert problem.suggestion == suggestion


def test_every_problem_is_told_at_once_in_order():
    found = problems("""name: mian
start: frist
nodes:
  first: {type: prob}
  second: {type: filter}
  third:
    type: filter
    script: return (
  fourth: probe
""")
    assert [(each.line, each.node, each.field, each.suggestion) for each in found] == [
        (1, None, "name", None),
        (2, None, "start", "first"),
        (4, "first", "type", "probe"),
        (5, "second", "script", None),
        (8, "third", "script", None),
        (9, "fourth", None, None),
    ]


def test_json_problems_have_lines():
    [problem] = problems(
        '{\n"start": "a",\n"nodes": {"a": {"type": "probe"},\n"a": {"type": "probe"}}}'
    )
    assert (problem.line, problem.node) == (4, "a")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))
DEEP_BY_ALIAS = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))
UNREADABLE = {
    "the file is empty": "# nothing\n",
    "must be a map": "- a",
    "spaces, not tabs": "nodes:\n\ta: b",
    "line 1 holds a no-break space": "name:\xa0main\nstart: a",
    "the Markdown fence": "```yaml\nstart: a\n```",
    "line 2 starts with //": '{\n  // note\n  "start": "a"}',
    "in quotes or under": "script: return a ? b : c",
    "line 2: the control character U+0000": "a: ü\nb: \0",
    "not Unicode": "a: \ud800",
    "a second document": "a: 1\n---\nb: 2",
    "no anchor 'a'": "a: &a [*a]",
    "a key must be a name": "a: {{b}}",
    "larger than 1,048,576 bytes": "#" + "é" * 600_000,
    "nested over 32 deep": "[" * 500_000,
    "line 1: lists and maps are nested": "[" * 100 + "]" * 100,
    "line 32: lists and maps are nested": DEEP_BY_ALIAS,
    "each alias as a copy": LAUGHS,
    "4,194,304 characters": f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 10}]",
    "50,000 keys and values": str([1] * 300_000),
    "at most 2,000 nodes": "start: 0\nnodes:\n" + "".join(f" {n}: 1\n" for n in range(2001)),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_an_unreadable_or_oversized_file_is_refused(cause):
    [problem] = problems(UNREADABLE[cause])
    assert cause in str(problem)


def test_a_flood_of_problems_is_cut_short():
    nodes = "".join(f" n{n}: {{type: probe, next: m{n}}}\n" for n in range(2000))
    assert len(problems(f"start: n0\nnodes:\n{nodes}")) == 100


def test_a_damaged_file_gives_a_chain_error_and_nothing_else():
    source = one_node("keys: &k [x, y]\n    labels: {a: b}\n    next: {true: b, false: [b]}")
    source += "  c: {type: chain, chain: main}\n  d: {type: output, relation: x}\n"
    source += "promote:\n- {priority: 1, type: [a*], when: {not: {key: t, in: [1]}}}\n"
    pieces = [*"{}[]:,-&*!|>'\"#\n\t ?", "*k", "<<: ", "null", "[]", "{}", "\\ud800", "1e999"]
    chance, refused = random.Random(2), 0
    for _ in range(2000):
        at = chance.randrange(len(source))
        damaged = source[:at] + chance.choice(pieces) + source[at + chance.randrange(8) :]
        try:
            check_push({"main": damaged}, {}, {})
        except ChainError as error:
            refused += all(problem.chain == "main" for problem in error.problems)
    assert 1000 < refused < 2000
