"""The math node."""

import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from headway.model.errors import Invalid
from headway.model.lanes import TELEMETRY
from headway.model.message import Message
from headway.model.values import as_number
from headway.rules.attributes import set_attribute
from headway.rules.conditions import BODY, value_at
from headway.rules.edits import Decimals, Key, Templated, json_of, number_json, with_values
from headway.rules.expressions import CONSTANTS, FUNCTIONS, compile_expression
from headway.rules.lookups import SCOPES_BY_RANK, Lookups, find_attribute
from headway.rules.node import MISSING, SUCCESS, Handler, NodeFailure, Route, Site, rule_node
from headway.rules.nodes.storage import save_reading
from headway.rules.run import Run

Target = Literal["body", "metadata", "telemetry", "server", "shared", "client"]


class Variable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    key: Key
    source: Literal[
        "body", "metadata", "latest", "attributes", "server", "shared", "client", "tenant"
    ] = "body"
    default: int | float | None = None


class Math(Templated, frozen=True):
    expression: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=500,
            description="Numbers, names, `+ - * / // % ^`, `pi`, `e` and the functions "
            + ", ".join(sorted(FUNCTIONS))
            + ".",
        ),
    ]
    result: Annotated[Key, Meta(description="The result's key. Takes patterns.")]
    variables: Annotated[
        dict[str, Variable],
        Meta(
            description="For a name that is not a key of the body: `{key, source, default}`. A "
            "source is body, metadata, latest, attributes, one scope of them, or tenant."
        ),
    ] = msgspec.field(default_factory=dict)
    into: Annotated[
        Target | Annotated[tuple[Target, ...], Meta(min_length=1)],
        Meta(description="Where the result goes. `telemetry` and the attribute scopes store it."),
    ] = "body"
    decimals: Decimals = None

    def targets(self) -> tuple[Target, ...]:
        return (self.into,) if isinstance(self.into, str) else self.into


@rule_node("math", {SUCCESS: "The result was set.", MISSING: "A name has no value and no default."})
def math_node(config: Math, site: Site) -> Handler:
    """Work out a number from a message's values, such as `(fahrenheit - 32) / 1.8`.

    A value that is no number fails the node, and so does a division by zero.
    """
    expression, names = compile_expression(config.expression, "expression")
    if unused := sorted(config.variables.keys() - names):
        raise Invalid(f"variables: the expression does not use {unused[0]!r}")
    variables = {name: Variable(name) for name in sorted(names - CONSTANTS.keys())}
    variables |= config.variables
    result_key = config.template(config.result, "result")
    targets = config.targets()

    def handle(run: Run, message: Message, sources: Any = None) -> str | Route:
        values = dict(CONSTANTS)
        for name, variable in variables.items():
            if variable.source == BODY:
                value = value_at(message.body, variable.key)
            elif variable.source in SCOPES_BY_RANK:
                found = find_attribute(run, variable.key, (variable.source,))
                value = found and msgspec.json.decode(found[1])
            else:
                value = value_at(sources(variable.source), variable.key)
            if value is None and (value := variable.default) is None:
                return MISSING
            if (number := as_number(value)) is None:
                raise NodeFailure(f"{variable.key} is not a number: {json_of(value)[:80]}")
            values[name] = number
        try:
            if not math.isfinite(result := expression(values)):
                raise OverflowError("it is too large")
        except (ArithmeticError, ValueError) as error:
            raise NodeFailure(f"{config.expression} has no result: {error}") from None
        key, json = result_key.render(run, message), number_json(result, config.decimals)
        for target in targets:
            message = _put(run, message, target, key, json)
        return Route(SUCCESS, message)

    keys: dict[str, set[str]] = {}
    for variable in variables.values():
        if variable.source not in SCOPES_BY_RANK:
            keys.setdefault(variable.source, set()).add(variable.key)
    return Lookups(keys).around(handle)


def _put(run: Run, message: Message, target: Target, key: str, json: str) -> Message:
    if target == "body" or target == "metadata":
        return with_values(message, target, {key: json})
    if target == TELEMETRY:
        reading = message.with_text(f"{{{json_of(key)}:{json}}}")
        reading.type = TELEMETRY
        save_reading(run, reading)
    else:
        set_attribute(run, target, key, json, message)
    return message
