import random

import pytest

from headway.model.message import Message
from headway.rules.compiler import DEFAULT_CHAINS, check_push
from headway.rules.conditions import When
from headway.rules.node import NODE_TYPES, NodeConfig, NodeType
from headway.rules.problems import ChainError
from headway.rules.promotion import compile_promotion
from headway.rules.promotion_rule import PromotionRule

LEVELS = {"critical": 9, "bulk": 0}
NOW = 1_800_000_000_000


def sources(*rules):
    listed = "".join(f"- {rule}\n" for rule in rules)
    return {"main": f"start: a\nnodes: {{a: {{type: output}}}}\npromote:\n{listed}"}


def priority(promotion, body=None, profile="default", type="telemetry", age_ms=0):
    return promotion.priority(profile, type, body, NOW - age_ms, NOW)


def test_no_rules_give_no_promotion():
    assert compile_promotion(DEFAULT_CHAINS, {}) is None
    assert compile_promotion(sources(), {}) is None


def test_the_highest_match_wins():
    rules = sources(
        "{priority: bulk}",
        "{priority: '2', when: {key: t, above: 50}}",
        "{priority: critical, when: [{key: t, above: 100}, {key: armed, equals: true}]}",
        "{priority: 4.0, when: {key: t, above: 80}}",
    )
    promotion = compile_promotion(rules, LEVELS)
    bodies = [{}, [1], {"t": 50}, {"t": "51"}, {"t": 101}, {"t": 101, "armed": True}]
    assert [priority(promotion, body) for body in bodies] == [0, 0, 0, 2, 4, 9]


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("order.*", ["order.paid", "ORDER.a.b", "order."], ["order", "orders", "my.order.paid"]),
        ("[a, '*.b']", ["a", "x.b"], ["ab", "x.bc"]),
        ("'a?[b]'", ["a?[b]"], ["axb", "a?b"]),
        ("'" + "*a" * 50 + "b'", ["a" * 60 + "b"], ["a" * 255]),
    ],
)
def test_type_patterns(pattern, matching, others):
    promotion = compile_promotion(sources(f"{{priority: 1, type: {pattern}}}"), {})
    assert [name for name in matching + others if priority(promotion, type=name)] == matching


def test_profiles_stay_apart_however_many_types_come():
    promotion = compile_promotion(sources("{priority: 1, profile: 010}"), {})
    for number in range(3000):
        assert priority(promotion, profile="010", type=str(number)) == 1
        assert priority(promotion, profile="10", type=str(number)) == 0


def test_a_batch_is_promoted_as_its_messages_are_alone():
    rng, promoted = random.Random(9), 0
    promotion = compile_promotion(
        sources(
            "{priority: 9, when: {key: t, above: 8}}",
            "{priority: 5, when: [{key: t, at_most: 0}, {all: [{key: h, at_least: 9}]}]}",
            "{priority: 3, when: {key: h, below: 0, not: {key: t, above: 5}}}",
        ),
        {},
    )
    values = [-1, 0, 0.5, 8, 8.5, 9, 10**400, "9", "-1", "text", True, None, [9]]
    for _ in range(500):
        bodies = [rng.choice([{}, {"t": 4}, {"t": 4, "h": 4.5}]) for _ in range(20)]
        odd = {key: rng.choice(values) for key in rng.choice(["t", "h", "th"])}
        bodies[rng.randrange(20)] = odd if rng.random() < 0.9 else [odd]
        batch = [Message("d", "telemetry", NOW, NOW, 0, "", body) for body in bodies]
        promotion.promote(batch, lambda _: "default")
        assert [each.priority for each in batch] == [priority(promotion, body) for body in bodies]
        promoted += any(each.priority for each in batch)
    assert 50 < promoted < 450


def test_backfill_stays_normal():
    promotion = compile_promotion(sources("{priority: 3, fresh_s: 60}"), {})
    assert [priority(promotion, age_ms=age) for age in (-5000, 60_000, 60_001)] == [3, 3, 0]


@pytest.mark.parametrize(
    ("rule", "field", "cause"),
    [
        *(
            (f"{{priority: {typed}}}", "priority", "must be 1 to 9 or one of the tenant's levels")
            for typed in ("0", "10", "-1", "1.5", "true", "high")
        ),
        ("{priority: critcal}", "priority", "did you mean 'critical'?"),
        ("{type: a}", "priority", "is required"),
        ("{priority: 1, fresh_s: 0}", "fresh_s", "must be a number > 0"),
        ("{priority: 1, when: {key: t}}", "when.key", "needs a comparison"),
        ("{priority: 1, when: [{key: t, above: hot}]}", "when[0].above", "must be a number"),
        ("{priority: 1, when: {key: t, above: {attribute: a}}}", "when", "only the body"),
    ],
)
def test_a_bad_rule_is_refused_on_push(rule, field, cause):
    with pytest.raises(ChainError) as raised:
        check_push(sources(rule), {}, LEVELS)
    [problem] = raised.value.problems
    assert (problem.line, problem.field) == (4, f"promote[0].{field}")
    assert cause in str(problem)


def test_rules_outside_the_root_chain_or_past_the_limits_are_refused():
    with pytest.raises(ChainError, match="only the root chain"):
        check_push(DEFAULT_CHAINS | {"sub": sources("{priority: 1}")["main"]}, {}, {})
    with pytest.raises(ChainError, match="at most 100 rules"):
        check_push(sources(*["{priority: 1}"] * 101), {}, {})
    with pytest.raises(ChainError, match="over 1,000 conditions"):
        check_push(sources(f"{{priority: 1, when: [{'{key: t, above: 1},' * 1001}]}}"), {}, {})


class Watch(NodeConfig, frozen=True):
    when: When


def test_a_reachable_node_derives_a_rule_without_being_built(monkeypatch):
    def promotes(config):
        return [PromotionRule(priority=7, when=config.when)]

    watch = NodeType("watch", Watch, build=None, relations={}, default=(), promotes=promotes)
    monkeypatch.setitem(NODE_TYPES, "watch", watch)
    chains = {
        "main": "start: a\nnodes: {a: {type: chain, chain: sub}}",
        "sub": """
            start: used
            nodes:
              used: {type: watch, when: {key: t, above: 100}}
              unused: {type: watch, when: {key: t, above: 0}}
            """,
    }
    promotion = compile_promotion(chains, {})
    assert [priority(promotion, {"t": t}) for t in (100, 101)] == [0, 7]
