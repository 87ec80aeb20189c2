"""A device profile's alarm rule, as the fields of an `alarm_rule` node."""

import re
from collections.abc import Callable
from typing import Any

from headway.model.errors import Invalid
from headway.rules.schedules import DAYS
from headway.thingsboard.exports import SECONDS_IN, Fields

_COMPARISONS = {
    "EQUAL": "equals",
    "NOT_EQUAL": "not_equals",
    "GREATER": "above",
    "LESS": "below",
    "GREATER_OR_EQUAL": "at_least",
    "LESS_OR_EQUAL": "at_most",
    "STARTS_WITH": "starts_with",
    "ENDS_WITH": "ends_with",
    "CONTAINS": "contains",
    "NOT_CONTAINS": "not_contains",
    "IN": "in",
    "NOT_IN": "not_in",
}
_MIRRORED = {
    "equals": "equals",
    "not_equals": "not_equals",
    "above": "below",
    "below": "above",
    "at_least": "at_most",
    "at_most": "at_least",
}
_OWNERS = {"CURRENT_DEVICE": "device", "CURRENT_CUSTOMER": "customer", "CURRENT_TENANT": "tenant"}
_KEY_TYPES = ("TIME_SERIES", "ATTRIBUTE", "ENTITY_FIELD", "CONSTANT")
_ENTITY_FIELDS = {"NAME": "deviceName", "TYPE": "deviceType"}


class RuleReader:
    """With `tenant_saved`, some chain may save the tenant's attributes, which costs a query."""

    def __init__(self, tenant_saved: bool) -> None:
        self.differences: list[str] = []
        self._differs = self.differences.append
        self._owners = _OWNERS | ({"CURRENT_TENANT": "tenant_entity"} if tenant_saved else {})

    def rule(self, alarm: Fields) -> dict[str, Any]:
        rules = alarm.part("createRules")
        levels = [
            {"severity": severity.lower(), "details": {}} | self._clause(rules.part(severity))
            for severity in rules.values
        ]
        clear = self._clause(alarm.part("clearRule")) if "clearRule" in alarm else None
        clauses = [*levels, clear] if clear else levels
        if len({frozenset(_keys(clause["when"])) for clause in clauses}) > 1:
            self._differs(
                "a new value for any of its keys has all its rules judged, not just that key's"
            )
        return {"alarm": alarm.text("alarmType"), "levels": levels, "clear": clear or False}

    def _clause(self, rule: Fields) -> dict[str, Any]:
        condition = rule.part("condition")
        filters, spec = condition.parts("condition"), condition.part("spec")
        when = [self._condition(each, each.part("predicate")) for each in filters]
        clause: dict[str, Any] = {"when": when}
        if (kind := spec.word("type", "SIMPLE", "DURATION", "REPEATING")) == "DURATION":
            unit = spec.choice("unit", SECONDS_IN, "SECONDS")
            clause["for_s"] = self._amount(spec, "value", unit)
            self._differs("a duration ends on time, where ThingsBoard looks once a minute")
        elif kind == "REPEATING":
            clause["times"] = self._amount(spec, "count", 1) or 1
        if schedule := self._schedule(rule.part("schedule")):
            clause["schedule"] = schedule
        text, keys = rule.text("alarmDetails"), _keys(when)
        if len(keys) > 1 and "${" in text:
            self._differs("its details are filled only from the message that triggers it")
        if data := re.sub(
            r"\$\{([^{}]+)\}", lambda m: f"$[{m[1]}]" if m[1] in keys else m[0], text
        ):
            clause["details"] = {"data": data}
        return clause

    def _amount(self, spec: Fields, old_key: str, unit: float) -> Any:
        if "predicate" not in spec:
            return spec.number(old_key) * unit
        value = spec.part("predicate")
        fixed = value.number("defaultValue") * unit
        if unit != 1 and _attribute(value):
            self._differs(
                "only a duration in seconds can come from an attribute, so the default applies"
            )
            return fixed
        return self._operand(value, fixed)

    def _whose(self, value: Fields) -> list[str]:
        """Whose attributes are tried for a dynamic value, in order."""
        dynamic, everyone = value.part("dynamicValue"), list(self._owners.values())
        first = dynamic.choice("sourceType", self._owners, "CURRENT_DEVICE")
        return everyone[everyone.index(first) :] if dynamic.flag("inherit") else [first]

    def _operand(self, value: Fields, fixed: Any) -> Any:
        if not (attribute := _attribute(value)):
            return fixed
        whose = {} if (owners := self._whose(value)) == ["device"] else {"of": owners}
        return {"attribute": attribute, "default": fixed} | whose

    def _condition(self, filter: Fields, predicate: Fields) -> dict[str, Any]:
        value_type = predicate.word("type", "STRING", "NUMERIC", "BOOLEAN", "COMPLEX")
        if value_type == "COMPLEX":
            group = predicate.choice("operation", {"AND": "all", "OR": "any"})
            return {group: [self._condition(filter, of) for of in predicate.parts("predicates")]}
        comparison, value = predicate.choice("operation", _COMPARISONS), predicate.part("value")
        case = {"ignore_case": True} if predicate.flag("ignoreCase") else {}
        key = filter.part("key")
        if key.word("type", *_KEY_TYPES) == "CONSTANT":
            constant = _typed(filter, "value", value_type)
            return self._against_constant(value, comparison, constant, case)
        dynamic = _attribute(value) and comparison in _MIRRORED
        if "defaultValue" not in value and not dynamic:
            raise Invalid(f"{key.text('key')[:40]!r} is compared with no value")
        operand = _typed(value, "defaultValue", value_type) if "defaultValue" in value else None
        if dynamic:
            operand = self._operand(value, operand)
            if value_type == "BOOLEAN":
                self._differs("beside an attribute, 1 and 0 do not count as true and false")
        elif _attribute(value):
            self._differs(f"the default applies in place of the attribute {_attribute(value)!r}")
        return _compared(self._subject(key) | case, comparison, operand)

    def _subject(self, key: Fields) -> dict[str, Any]:
        if (type := key.word("type", *_KEY_TYPES)) == "ENTITY_FIELD":
            return {"key": key.choice("key", _ENTITY_FIELDS), "source": "metadata"}
        if type == "TIME_SERIES":
            return {"key": key.text("key"), "source": "latest"}
        self._differs(
            f"a change of the attribute {key.text('key')!r} may count only with the next reading"
        )
        return {"key": key.text("key"), "source": "attributes"}

    def _against_constant(
        self, value: Fields, comparison: str, constant: Any, case: dict[str, bool]
    ) -> dict[str, Any]:
        """The first owner that has the attribute decides, and the default never counts."""
        if not _attribute(value) or comparison not in _MIRRORED:
            raise Invalid("a constant can only be compared with an attribute, by size or equality")
        condition: dict[str, Any] = {}
        for owner in reversed(self._whose(value)):
            source = "attributes" if owner == "device" else owner
            subject = {"key": _attribute(value), "source": source}
            own = _compared(subject | case, _MIRRORED[comparison], constant)
            inherited = {"all": [subject | {"exists": False}, condition]}
            condition = {"any": [own, inherited]} if condition else own
        return condition

    def _schedule(self, schedule: Fields) -> list[dict[str, Any]]:
        def period(times: Fields, days: list[str]) -> dict[str, Any]:
            if not days or not {*days} <= {*"1234567"}:
                raise Invalid("its schedule must name days from 1 to 7")
            start, end = (int(times.number(key)) // 1000 for key in ("startsOn", "endsOn"))
            if 0 < end < start:
                self._differs("a period past midnight belongs to the day on which it starts")
            return {
                "timezone": schedule.text("timezone", "UTC"),
                "days": [DAYS[int(day) - 1] for day in days],
                "from": _clock(start),
                "to": _clock(end or 86400),
            }

        if attribute := _attribute(schedule):
            self._differs(f"its own schedule applies, not that in the attribute {attribute!r}")
        if (kind := schedule.word("type", "ANY_TIME", "SPECIFIC_TIME", "CUSTOM")) == "ANY_TIME":
            return []
        if kind == "SPECIFIC_TIME":
            return [period(schedule, schedule.texts("daysOfWeek"))]
        if not (items := [item for item in schedule.parts("items") if item.flag("enabled")]):
            raise Invalid("its schedule has no day")
        return [period(item, [item.text("dayOfWeek")]) for item in items]


def _compared(subject: dict[str, Any], comparison: str, operand: Any) -> dict[str, Any]:
    """Where `not_equals` is added, it holds the key to having a value."""
    if isinstance(operand, bool):  # ThingsBoard takes any number above 0 for true.
        text, positive = subject | {"ignore_case": True}, subject | {"above": 0}
        if operand == (comparison == "equals"):
            return {"any": [text | {"equals": True}, positive]}
        return text | {"not_equals": True, "not": positive}
    if comparison == "not_contains":
        return subject | {"not_equals": operand, "not": subject | {"contains": operand}}
    if comparison in ("in", "not_in"):
        operand = [item.strip().strip("'\"") for item in operand.split(",")]
    return subject | {comparison: operand}


def _keys(when: Any) -> set[str]:
    if isinstance(when, list):
        return {key for each in when for key in _keys(each)}
    return {when["key"]} if "key" in when else _keys(when.get("all") or when.get("any") or [])


def _attribute(value: Fields) -> str:
    return value.part("dynamicValue").text("sourceAttribute")


def _typed(fields: Fields, key: str, value_type: str) -> Any:
    read: dict[str, Callable[[str], Any]] = {"NUMERIC": fields.number, "BOOLEAN": fields.flag}
    return read.get(value_type, fields.text)(key)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}".removesuffix(":00")
