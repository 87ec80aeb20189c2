"""Promotion: the priority that a tenant's rules give a message at ingress."""

import fnmatch
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat, starmap
from typing import Any

from headway.model.errors import Invalid
from headway.model.lanes import PRIORITY_MAX
from headway.model.message import Message
from headway.rules.chain_file import DeclaredRule
from headway.rules.conditions import Condition, Test, When, compile_condition, flatten
from headway.rules.fields import report_invalid
from headway.rules.graph import Graph
from headway.rules.problems import closest, shown
from headway.rules.promotion_rule import PromotionRule

# Every tenant's messages wait while one is tested, which takes about 0.1 µs a condition.
CONDITIONS_MAX = 1_000
# Senders choose message types, so what is remembered of them needs a bound.
_SELECTIONS_MAX = 1024
_SCREENED_FROM = 16
# For each comparison: its test, the value of a batch that comes closest, and one that never passes.
_BOUNDS: dict[str, tuple[Callable[[Any, Any], bool], Callable[[Any], Any], float]] = {
    "above": (operator.gt, max, -math.inf),
    "at_least": (operator.ge, max, -math.inf),
    "below": (operator.lt, min, math.inf),
    "at_most": (operator.le, min, math.inf),
}

_Check = tuple[int, float, Test]
"""A priority, the greatest age in milliseconds, and the test of the body."""


class Promotion:
    def __init__(self, rules: Sequence[tuple[int, PromotionRule]]) -> None:
        self._rules = [
            (
                _wildcards(rule.profile, re.NOFLAG),
                _wildcards(rule.type, re.IGNORECASE),
                (priority, (rule.fresh_s or math.inf) * 1000, compile_condition(rule.when)),
            )
            for priority, rule in sorted(rules, key=lambda ranked: -ranked[0])
        ]
        self._thresholds = [list(_thresholds(rule.when)) for _, rule in rules]
        self._can_screen = all(self._thresholds)
        self._by_profile = any(rule.profile != "*" for _, rule in rules)
        self._selections: dict[tuple[str | None, str], list[_Check]] = {}

    def promote(self, messages: Sequence[Message], profile_of: Callable[[str], str | None]) -> None:
        """Raise each message to the highest priority among the rules that match it."""
        if len(messages) >= _SCREENED_FROM and self._can_screen and self._is_calm(messages):
            return
        by_profile, profile = self._by_profile, None
        kind: str | None = None
        checks: list[_Check] = []
        for message in messages:
            if by_profile or message.type != kind:
                kind = message.type
                profile = profile_of(message.entity) if by_profile else None
                known = self._selections.get((profile, kind))
                checks = self._select(profile, kind) if known is None else known
            body = message.body
            for priority, age_max_ms, test in checks:
                if test(body, None) and message.arrival - message.ts <= age_max_ms:
                    message.priority = max(message.priority, priority)
                    break

    def priority(self, profile: str | None, type: str, body: Any, ts: int, arrival: int) -> int:
        """What such a message would be promoted to, or 0."""
        message = Message("", type, ts, arrival, 0, "", body)
        self.promote([message], lambda _: profile)
        return message.priority

    def _is_calm(self, messages: Sequence[Message]) -> bool:
        """Whether each rule has a threshold that no message passes. It makes no call a message."""
        bodies = [message.body for message in messages]

        def is_passed(key: str, comparison: str, limit: float) -> bool:
            passes, extreme, never = _BOUNDS[comparison]
            return passes(extreme(map(dict.get, bodies, repeat(key), repeat(never))), limit)

        try:
            return not any(all(starmap(is_passed, rule)) for rule in self._thresholds)
        except TypeError:  # A body is no object, or a value no number.
            return False

    def _select(self, profile: str | None, type: str) -> list[_Check]:
        if len(self._selections) >= _SELECTIONS_MAX:
            self._selections.clear()
        checks = self._selections[profile, type] = [
            check
            for profiles, types, check in self._rules
            if profiles.match(profile or "") and types.match(type)
        ]
        return checks


def compile_promotion(sources: Mapping[str, str], levels: Mapping[str, int]) -> Promotion | None:
    """None if there is no rule. Raises `ChainError`, also for a level that `levels` lacks."""
    graph = Graph(sources)
    rules = ranked_rules(graph, levels)
    graph.check()
    return Promotion(rules) if rules else None


def ranked_rules(graph: Graph, levels: Mapping[str, int]) -> list[tuple[int, PromotionRule]]:
    """Each rule with its priority as a number. Reports the levels that the tenant lacks."""
    priorities = dict(levels) | {str(number): number for number in range(1, PRIORITY_MAX + 1)}
    ranked, conditions = [], 0
    for rule, place, line in _declared_rules(graph):
        conditions += sum(1 for _ in flatten(rule.when))
        if conditions > CONDITIONS_MAX:
            cause = f"the promotion rules hold over {CONDITIONS_MAX:,} conditions"
            place._replace(field=None).refuse(line, cause)
        if (typed := str(rule.priority)) in priorities:
            ranked.append((priorities[typed], rule))
        else:
            names = ", ".join(levels) or "it has none"
            cause = (
                f"must be 1 to {PRIORITY_MAX} or one of the tenant's levels ({names}), "
                f"not {shown(typed)}"
            )
            place.report(line, cause, closest(typed, levels))
    return ranked


def _declared_rules(graph: Graph) -> Iterator[DeclaredRule]:
    for chain in graph.chains.values():
        yield from chain.promote
    reachable = graph.reachable()
    for node in graph.nodes:
        if node.type and node.type.promotes and node.config is not None:
            try:
                rules = list(node.type.promotes(node.config))
            except Invalid as error:
                report_invalid(error, node.tree, node.type.config, node.place)
            else:
                # A profile's own chain is not reached from the root, and says whom it is for.
                rules = [rule for rule in rules if node in reachable or rule.profile != "*"]
                yield from (DeclaredRule(rule, node.place, node.tree.line) for rule in rules)


def _thresholds(when: When) -> Iterator[tuple[str, str, float]]:
    """The key, comparison and limit of each plain threshold that a matching body must pass."""
    for condition in (when,) if isinstance(when, Condition) else when:
        yield from _thresholds(condition.all or ())
        if condition.key and "." not in condition.key:
            for name, limit in condition.comparisons().items():
                if name in _BOUNDS and isinstance(limit, int | float):
                    yield condition.key, name, limit


def _wildcards(patterns: str | Sequence[str], flags: re.RegexFlag) -> re.Pattern[str]:
    """Only `*` is special. fnmatch's expressions do not backtrack, however many there are."""
    listed = [patterns] if isinstance(patterns, str) else patterns
    escaped = (re.sub(r"[?[]", r"[\g<0>]", pattern) for pattern in listed)
    return re.compile("|".join(map(fnmatch.translate, escaped)), flags)
