"""The alarm_rule node, as a chain file declares it."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from headway.model.errors import Invalid
from headway.model.lanes import WAKE
from headway.model.names import check_name
from headway.model.values import as_number
from headway.rules.alarm_messages import SEVERITIES, Emit, Severity
from headway.rules.alarm_watch import ESCALATED, Level, Watch
from headway.rules.alarms import BACKFILL_AFTER_MS, CLEARED, CREATED, LATE, UPDATED, AlarmType
from headway.rules.conditions import BODY, Attribute, Condition, When, flatten, widened
from headway.rules.edits import Key, Keys, json_of
from headway.rules.node import SUCCESS, Handler, NodeConfig, Site, rule_node
from headway.rules.promotion_rule import PromotionRule
from headway.rules.schedules import Schedule, compile_schedule
from headway.rules.templates import Template, for_json

URGENT_PRIORITY = 5

_Duration = Annotated[
    Annotated[float, Meta(ge=0, le=366 * 86400)] | Attribute,
    Meta(description="It must hold for this many seconds; silence counts."),
]
_Times = Annotated[
    Annotated[int, Meta(ge=1, le=1_000_000)] | Attribute,
    Meta(description="It must hold for this many readings running."),
]
_Schedule = Annotated[
    Schedule | None, Meta(description="`{timezone, days, from, to}` or a list: when it can hold.")
]
_Details = Annotated[
    dict[str, Any] | None,
    Meta(description="The details in place of the body; texts take patterns."),
]


class Clause(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    when: When | None = None
    for_s: _Duration = 0
    times: _Times = 1
    schedule: _Schedule = None
    details: _Details = None


class SeverityClause(Clause, frozen=True, kw_only=True):
    when: When
    severity: Severity


class AlarmRule(NodeConfig, frozen=True):
    alarm: Annotated[Key, Meta(description="The alarm's type.")]
    when: Annotated[
        When | None, Meta(description="The [condition](#condition) that raises it.")
    ] = None
    severity: Annotated[Severity, Meta(description="The alarm's severity.")] = "critical"
    for_s: _Duration = 0
    times: _Times = 1
    schedule: _Schedule = None
    details: _Details = None
    levels: Annotated[
        tuple[SeverityClause, ...],
        Meta(max_length=10, description="More of the six fields above, for other severities."),
    ] = ()
    hysteresis: Annotated[
        float, Meta(ge=0, description="It clears only this far on the good side of each limit.")
    ] = 0
    clear: Annotated[
        Clause | bool,
        Meta(
            description="Its own `when`, `for_s`, `times`, `schedule` or `details`; false: never."
        ),
    ] = True
    urgent: Annotated[bool, Meta(description="Promote the fresh readings that meet a `when`.")] = (
        False
    )
    priority: Annotated[int | str, Meta(description="What they are promoted to.")] = URGENT_PRIORITY
    profile: Annotated[
        Key | Keys, Meta(description="The profile, or a list, whose devices it is for; else all.")
    ] = ()
    emit: Emit = "reading"

    def __post_init__(self) -> None:
        if not (self.when or self.levels):
            raise Invalid("when: is required, unless `levels` are given")
        if not self.when and (self.for_s or self.times != 1 or self.schedule or self.details):
            raise Invalid("levels: each has its own for_s, times, schedule and details")
        if self.hysteresis and (self.clear is False or getattr(self.clear, "when", None)):
            raise Invalid("hysteresis: has no effect beside this `clear`")

    def clauses(self) -> list[SeverityClause]:
        """The most severe first."""
        own = {field: getattr(self, field) for field in SeverityClause.__struct_fields__}
        clauses = [SeverityClause(**own), *self.levels] if self.when else self.levels
        return sorted(clauses, key=lambda clause: SEVERITIES.index(clause.severity))

    def profiles(self) -> tuple[str, ...]:
        return (self.profile,) if isinstance(self.profile, str) else self.profile


def _promotion_rules(config: AlarmRule) -> list[PromotionRule]:
    rules = []
    for clause in config.clauses() if config.urgent else ():
        if not (when := tuple(_seen_at_ingress(clause.when))):
            raise Invalid(
                "urgent: promotion sees only the body, so each `when` must compare a key of it "
                "with a fixed value or an attribute's default"
            )
        rules.append(
            PromotionRule(
                priority=config.priority,
                profile=config.profiles() or "*",
                when=when,
                fresh_s=BACKFILL_AFTER_MS / 1000,
            )
        )
    return rules


@rule_node(
    "alarm_rule",
    {
        CREATED: "The alarm was raised.",
        ESCALATED: "The active alarm became more severe.",
        UPDATED: "The active alarm took another reading.",
        CLEARED: "The alarm was cleared.",
        LATE: "Older readings began a closed alarm marked `late`.",
        SUCCESS: "Every message that the node is given, unchanged, after any of the above.",
    },
    default=(SUCCESS,),
    promotes=_promotion_rules,
)
def alarm_rule(config: AlarmRule, site: Site) -> Handler:
    """Raise and clear an alarm by conditions, with no script.

    The most severe level that holds wins, and an active alarm's severity never falls. It clears
    when no level's `when` holds. A reading that lacks the keys counts neither way. See
    [alarm rules](alarms.md#alarm-rules) and [runs](alarms.md#runs).
    """
    clauses = config.clauses()
    levels = [_level(clause, clause.when, clause.severity) for clause in clauses]
    if config.clear is not False:
        clear = Clause() if config.clear is True else config.clear
        raising = tuple(_as_one(widened(each.when, config.hysteresis)) for each in clauses)
        levels.append(_level(clear, clear.when or Condition(not_=Condition(any=raising)), None))
    alarm_type = AlarmType(check_name(config.alarm, "alarm:"))
    watch = Watch(site, alarm_type, levels, config.emit, config.urgent).handler()
    if profiles := frozenset(config.profiles()):
        return lambda run, message: (
            watch(run, message) if run.profile in profiles or message.type == WAKE else SUCCESS
        )
    return watch


def _level(clause: Clause, when: When, severity: str | None) -> Level:
    details = None
    if clause.details is not None:
        # An alarm must be raised even where a detail is missing.
        details = Template(json_of(clause.details), "details", for_json, keep_unresolved=True)
    applies = compile_schedule(clause.schedule) if clause.schedule else None
    return Level(when, severity, clause.for_s, clause.times, applies, details)


def _as_one(when: When) -> Condition:
    return when if isinstance(when, Condition) else Condition(all=when)


def _seen_at_ingress(when: When, whole: bool = False) -> Iterator[Condition]:
    """Conditions on the body alone that hold whenever `when` does, with attributes at defaults.

    What cannot be seen is left out. With `whole`, that raises `LookupError` instead.
    """
    for condition in (when,) if isinstance(when, Condition) else when:
        seen = {name: _fixed(name, operand) for name, operand in condition.comparisons().items()}
        known = {name: operand for name, operand in seen.items() if operand is not None}
        if whole and condition.key and (condition.source != BODY or known != seen):
            raise LookupError
        # The latest value of a key is that of the reading which brings it.
        if known and condition.source in (BODY, "latest"):
            yield Condition(key=condition.key, ignore_case=condition.ignore_case, **known)
        yield from _seen_at_ingress(condition.all or (), whole)
        choices = [tuple(_seen_at_ingress(each, whole)) for each in condition.any or ()]
        if choices and all(choices):
            yield Condition(any=tuple(map(_as_one, choices)))
        try:
            if condition.not_:
                yield Condition(not_=_as_one(tuple(_seen_at_ingress(condition.not_, True))))
                # A negation also holds for every message that lacks the keys.
                keys = sorted({each.key for each in flatten(condition.not_) if each.key})
                if not whole:
                    yield Condition(any=tuple(Condition(key=key, exists=True) for key in keys))
        except LookupError:
            if whole:
                raise


def _fixed(name: str, operand: Any) -> Any:
    if not isinstance(operand, Attribute):
        return operand
    if name in ("equals", "not_equals") or (default := as_number(operand.default)) is None:
        return operand.default
    return default + operand.plus
