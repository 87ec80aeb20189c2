"""Conditions on a message's values, declared in a chain file and compiled into plain calls."""

import operator
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from headway.model.errors import Invalid
from headway.model.values import as_number

BODY = "body"
METADATA = "metadata"
ATTRIBUTES = "attributes"
LATEST = "latest"
CUSTOMER = "customer"
TENANT = "tenant"
TENANT_ENTITY = "tenant_entity"

Sources = Callable[[str], Any]
"""Gives the values of a source other than the body, as a dict."""

Test = Callable[[Any, Any], bool]
"""Takes a body and `Sources`, which may be None for a condition that reads only the body."""

Verdict = Callable[[Any, Any], bool | None]
"""A `Test` that gives None where the answer rests on a key that the body lacks."""

Value = bool | int | float | str


class Attribute(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A limit that is read from one of the device's attributes."""

    attribute: Annotated[str, Meta(min_length=1, description="The attribute's key.")]
    default: Annotated[
        Value | None, Meta(description="The limit where the attribute has none.")
    ] = None
    inherit: Annotated[
        bool, Meta(description="Try the tenant's attribute of this key before the default.")
    ] = False
    of: Annotated[
        tuple[Literal["device", "customer", "tenant", "tenant_entity"], ...],
        Meta(max_length=3, description="In place of `inherit`: whose attributes to try, in order."),
    ] = ()
    plus: Annotated[int | float, Meta(description="Added to a numeric limit.")] = 0

    def __post_init__(self) -> None:
        if self.inherit and self.of:
            raise Invalid("inherit: has no effect beside `of`")

    def sources(self) -> Sequence[str]:
        if self.of:
            return [ATTRIBUTES if owner == "device" else owner for owner in self.of]
        return (ATTRIBUTES, TENANT) if self.inherit else (ATTRIBUTES,)

    def value(self, sources: Sources, read: Callable[[Any], Any] = lambda value: value) -> Any:
        """The first of its sources' values and the default that `read` accepts."""
        for source in self.sources():
            if (value := read(value_at(sources(source), self.attribute))) is not None:
                return value
        return read(self.default)

    def number(self, sources: Sources) -> int | float | None:
        number = self.value(sources, as_number)
        return None if number is None else number + self.plus


Limit = int | float | Attribute | None


class Condition(
    msgspec.Struct,
    frozen=True,
    forbid_unknown_fields=True,
    kw_only=True,
    omit_defaults=True,
    rename=lambda name: name.rstrip("_"),
):
    """Comparisons of one key's value, or a group of conditions. All that is given must hold."""

    key: Annotated[str | None, Meta(description="The value's key; dots reach into objects.")] = None
    source: Annotated[
        Literal["body", "metadata", "attributes", "latest", "customer", "tenant", "tenant_entity"],
        Meta(description="Where the key is read."),
    ] = "body"
    above: Annotated[Limit, Meta(description="The value is greater than this.")] = None
    at_least: Annotated[Limit, Meta(description="The value is this or greater.")] = None
    below: Annotated[Limit, Meta(description="The value is less than this.")] = None
    at_most: Annotated[Limit, Meta(description="The value is this or less.")] = None
    equals: Annotated[Value | Attribute | None, Meta(description="The value is this.")] = None
    not_equals: Annotated[Value | Attribute | None, Meta(description="The value is another.")] = (
        None
    )
    in_: Annotated[tuple[Value, ...] | None, Meta(description="The value is one of these.")] = None
    not_in: Annotated[tuple[Value, ...] | None, Meta(description="The value is none of these.")] = (
        None
    )
    contains: Annotated[
        str | None, Meta(description="The value is text with this in it, or a list with this item.")
    ] = None
    starts_with: Annotated[str | None, Meta(description="The text starts with this.")] = None
    ends_with: Annotated[str | None, Meta(description="The text ends with this.")] = None
    exists: Annotated[bool | None, Meta(description="Whether the key has a value.")] = None
    ignore_case: Annotated[bool, Meta(description="Texts are compared in any case.")] = False
    all: Annotated["tuple[Condition, ...] | None", Meta(description="Each of these holds.")] = None
    any: Annotated["tuple[Condition, ...] | None", Meta(description="One of these holds.")] = None
    not_: Annotated["Condition | None", Meta(description="This does not hold.")] = None

    def __post_init__(self) -> None:
        comparisons = self.comparisons()
        if self.key is None and (comparisons or self.source != BODY):
            raise Invalid("key: is required, to say which value is compared")
        if self.key is not None and not comparisons:
            names = ", ".join(name.rstrip("_") for name in _COMPARISONS)
            raise Invalid(f"key: needs a comparison, one of {names}")
        for name in ("all", "any", "in_", "not_in"):
            if getattr(self, name) == ():
                raise Invalid(f"{name.rstrip('_')}: must not be empty")
        for name in _ORDERS:
            default = getattr(getattr(self, name), "default", None)
            if default is not None and as_number(default) is None:
                raise Invalid(f"{name}.default: must be a number")
        if self.key is None and not (self.all or self.any or self.not_):
            raise Invalid("a condition needs a key and a comparison, or all, any or not")

    def comparisons(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _COMPARISONS}
        return {name: operand for name, operand in given.items() if operand is not None}


When = Condition | tuple[Condition, ...]
"""The type of a field that holds a condition. A list means all of them."""


def compile_condition(when: When) -> Test:
    """A comparison with a missing key, a null, or text where it needs a number is false."""
    if not isinstance(when, Condition):
        return _all_of([compile_condition(each) for each in when])
    tests = [_compare(when, name, operand) for name, operand in when.comparisons().items()]
    if when.all:
        tests.append(compile_condition(when.all))
    if when.any:
        tests.append(_any_of([compile_condition(each) for each in when.any]))
    if when.not_:
        negated = compile_condition(when.not_)
        tests.append(lambda body, sources: not negated(body, sources))
    return _all_of(tests)


def compile_verdict(when: When) -> Verdict:
    """A reading that lacks a key says nothing about it: neither that it holds nor that it fails."""
    if not isinstance(when, Condition):
        return _verdict_of([compile_verdict(each) for each in when], decisive=False)
    parts = [_own_verdict(when)] if when.key is not None else []
    if when.all:
        parts.append(compile_verdict(when.all))
    if when.any:
        parts.append(_verdict_of([compile_verdict(each) for each in when.any], decisive=True))
    if when.not_:
        inner, opposite = compile_verdict(when.not_), {True: False, False: True, None: None}
        parts.append(lambda body, sources: opposite[inner(body, sources)])
    return _verdict_of(parts, decisive=False)


def widened(when: When, margin: float) -> When:
    """The condition with each numeric limit moved by `margin`, so that more values meet it."""
    if not isinstance(when, Condition):
        return tuple(_widened(each, margin) for each in when)
    return _widened(when, margin)


def keys_read(when: When) -> dict[str, set[str]]:
    """The keys that a condition reads, by source: what to load before it is tested."""
    keys: dict[str, set[str]] = {}
    for condition in flatten(when):
        if condition.key is not None:
            keys.setdefault(condition.source, set()).add(condition.key)
        for operand in condition.comparisons().values():
            if isinstance(operand, Attribute):
                for source in operand.sources():
                    keys.setdefault(source, set()).add(operand.attribute)
    return keys


def value_at(values: Any, key: str) -> Any:
    """A key's value, or None. A key that is not there as typed is a path, such as `gps.speed`."""
    if type(values) is not dict:
        return None
    if key in values or "." not in key:
        return values.get(key)
    for part in key.split("."):
        values = values.get(part) if type(values) is dict else None
    return values


def flatten(when: When) -> Iterator[Condition]:
    """Each condition, at any depth."""
    for condition in (when,) if isinstance(when, Condition) else when:
        yield condition
        for group in (condition.all, condition.any, condition.not_):
            yield from flatten(group or ())


def _widened(condition: Condition, margin: float) -> Condition:
    changes: dict[str, Any] = {}
    for name in _ORDERS:
        limit, shift = getattr(condition, name), -margin if name in _LOWER_LIMITS else margin
        if isinstance(limit, Attribute):
            changes[name] = msgspec.structs.replace(limit, plus=limit.plus + shift)
        elif limit is not None:
            changes[name] = float(Decimal(str(limit)) + Decimal(str(shift)))
    return msgspec.structs.replace(
        condition,
        all=condition.all and widened(condition.all, margin),
        any=condition.any and widened(condition.any, margin),
        not_=condition.not_ and _widened(condition.not_, -margin),
        **changes,
    )


def _own_verdict(condition: Condition) -> Verdict:
    key, comparisons = condition.key or "", condition.comparisons()
    test = _all_of([_compare(condition, *each) for each in comparisons.items()])
    if condition.source != BODY or condition.exists is not None:
        return test
    read = as_number if comparisons.keys() & _ORDERS else lambda value: value
    return lambda body, sources: (
        test(body, sources) or (None if read(value_at(body, key)) is None else False)
    )


def _verdict_of(parts: Sequence[Verdict], decisive: bool) -> Verdict:
    def verdict(body: Any, sources: Sources) -> bool | None:
        answer: bool | None = not decisive
        for part in parts:
            if (said := part(body, sources)) is None:
                answer = None
            elif said is decisive:
                return decisive
        return answer

    return parts[0] if len(parts) == 1 else verdict


def _all_of(tests: Sequence[Test]) -> Test:
    def test(body: Any, sources: Sources) -> bool:
        for each in tests:  # noqa: SIM110 (a generator costs more than the tests)
            if not each(body, sources):
                return False
        return True

    return tests[0] if len(tests) == 1 else test


def _any_of(tests: Sequence[Test]) -> Test:
    def test(body: Any, sources: Sources) -> bool:
        for each in tests:  # noqa: SIM110
            if each(body, sources):
                return True
        return False

    return test


def _compare(condition: Condition, name: str, operand: Any) -> Test:
    key, source = condition.key or "", condition.source
    if isinstance(operand, Attribute):
        return _compare_with_attribute(condition, name, operand)
    holds = _holder(condition, name, operand)
    if source != BODY:
        return lambda body, sources: holds(value_at(sources(source), key))
    if "." in key:
        return lambda body, sources: holds(value_at(body, key))
    order, when_missing = _ORDERS.get(name), holds(None)

    # Ingress runs this for every message, so the common cases make no further Python call.
    def test(body: Any, sources: Sources) -> bool:
        value = body.get(key) if type(body) is dict else None
        if value is None:
            return when_missing
        if order and (type(value) is float or type(value) is int):
            return order(value, operand)
        return holds(value)

    return test


def _compare_with_attribute(condition: Condition, name: str, attribute: Attribute) -> Test:
    key, source, order = condition.key or "", condition.source, _ORDERS.get(name)

    def test(body: Any, sources: Sources) -> bool:
        value = value_at(body if source == BODY else sources(source), key)
        if order is None:
            other = attribute.value(sources)
            return isinstance(other, Value) and _holder(condition, name, other)(value)
        value, limit = as_number(value), attribute.number(sources)
        return value is not None and limit is not None and order(value, limit)

    return test


_Holds = Callable[[Any], bool]


def _holder(condition: Condition, name: str, operand: Any) -> _Holds:
    if not condition.ignore_case:
        return _COMPARISONS[name](operand)
    holds = _COMPARISONS[name](_folded(operand))
    return lambda value: holds(_folded(value))


def _folded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_folded(item) for item in value]
    return value.casefold() if type(value) is str else value


def _ordered(order: Callable[[Any, Any], bool]) -> Callable[[float], _Holds]:
    def against(limit: float) -> _Holds:
        def holds(value: Any) -> bool:
            number = as_number(value)
            return number is not None and order(number, limit)

        return holds

    return against


def _one_of(choices: Sequence[Value]) -> _Holds:
    """Two texts compare as text, so "007" is not "7"; text and a number compare as numbers."""
    booleans = {choice for choice in choices if type(choice) is bool}
    numbers = {choice for choice in choices if type(choice) in (int, float)}
    texts = {choice for choice in choices if type(choice) is str}
    texts |= {str(choice).lower() for choice in booleans}
    numeric = {as_number(choice) for choice in choices} - {None}

    def holds(value: Any) -> bool:
        if type(value) is str:
            return value in texts or (bool(numbers) and as_number(value) in numbers)
        if type(value) is bool:
            return ("true" if value else "false") in texts
        return (type(value) is int or type(value) is float) and value in numeric

    return holds


def _none_of(choices: Sequence[Value]) -> _Holds:
    is_one = _one_of(choices)
    return lambda value: value is not None and not is_one(value)


def _contains(part: str) -> _Holds:
    is_part = _one_of([part])
    return lambda value: (
        any(map(is_part, value)) if type(value) is list else type(value) is str and part in value
    )


_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
_LOWER_LIMITS = ("above", "at_least")
_COMPARISONS: dict[str, Callable[[Any], _Holds]] = {
    **{name: _ordered(order) for name, order in _ORDERS.items()},
    "equals": lambda choice: _one_of([choice]),
    "not_equals": lambda choice: _none_of([choice]),
    "in_": _one_of,
    "not_in": _none_of,
    "contains": _contains,
    "starts_with": lambda start: lambda value: type(value) is str and value.startswith(start),
    "ends_with": lambda end: lambda value: type(value) is str and value.endswith(end),
    "exists": lambda wanted: lambda value: (value is not None) is wanted,
}
