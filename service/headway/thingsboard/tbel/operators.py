"""TBEL's operators and number literals: plain JavaScript where that is the same, else a helper."""

import re

from headway.thingsboard.tbel.code import Binding, Code, Helpers, truth
from headway.thingsboard.tbel.tree import Node

NULL = Code("undefined")  # A TBEL map holds no nulls, and JSON leaves `undefined` out.

_ARITHMETIC = {
    "+": "$add", "-": "$subtract", "*": "$multiply", "/": "$divide", "%": "$remainder",
    "**": "$power",
}  # fmt: skip
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_WIDTHS = {"string": -1, "byte": 0, "int": 1, "integer": 1, "long": 2, "float": 3, "double": 4}


def number(node: Node, helper: Helpers, sign: str = "") -> Code:
    text = node.text
    if len(text) > 100:
        raise node.refused("the number is too long")
    if not re.fullmatch(r"(0[xX][0-9a-fA-F]+|[0-9]+)[Ll]?", text):
        if text[-1] in "Ll":
            raise node.refused(f"{text} is not a number")
        value = float(sign + text.rstrip("fFdD"))
        if abs(value) > 3e38 and (text[-1] in "fF" or abs(value) == float("inf")):
            raise node.refused(f"{text} is too large")
        if text[-1] in "fF":
            return Code(helper("$float", repr(value)), "", "Float", constant=True)
        written = helper("$double", repr(value)) if value.is_integer() else repr(value)
        return Code(written, "", "Double", Binding.UNARY, constant=True)
    digits = text.rstrip("Ll")
    if re.fullmatch("0[0-9]+", digits):
        if set(digits) & set("89"):
            raise node.refused(f"{text} starts with 0 but is not an octal number")
        digits = f"0o{digits[1:]}"
    whole = int(sign + digits, 0)
    if abs(whole) >= 2**53:
        raise node.refused(f"{text} has more digits than JavaScript computes with")
    if text.lower() == "0x80000000":
        return Code("-0x80000000", "int", "Integer", Binding.UNARY, constant=True)
    if not -(2**31) <= whole < 2**31:
        return Code(sign + digits, "", "Long", Binding.UNARY, constant=True)
    if text[-1] in "Ll":
        return Code(helper("$long", sign + digits), "", "Long", constant=True)
    return Code(sign + digits, "int", "Integer", Binding.UNARY, constant=True)


def condition(value: Code, helper: Helpers) -> Code:
    return value if value.sure == "boolean" else truth(helper("$boolean", value))


def binary(sign: str, left: Code, right: Code, helper: Helpers, gap: str = "") -> Code:
    """`gap` is the line break that the script had at the operator, if any."""
    if sign in ("&&", "||"):
        binding = Binding.AND if sign == "&&" else Binding.OR
        first, second = (condition(side, helper).within(binding) for side in (left, right))
        return truth(f"{first}{gap or ' '}{sign} {second}", binding)
    # A primitive is compared as a double, unless both sides are of its type.
    converts = left.assumed == right.assumed or not (left.assumed and right.assumed)
    converts &= left.assumed == right.assumed or not (left.assumed + right.assumed).islower()
    if sign in _COMPARISONS and NULL not in (left, right) and converts and _misjudged(left, right):
        if sign in ("==", "!="):
            equal = _as_compiled("$testAs", "$equal", left, right, helper)
            return truth(("!" if sign == "!=" else "") + equal, Binding.UNARY)
        compared = _as_compiled("$testAs", "$compare", left, right, helper)
        return truth(f"{compared} {sign} 0", Binding.COMPARISON)
    if sign in ("==", "!="):
        return _equality(sign, left, right, helper)
    if sign in ("<", "<=", ">", ">="):
        if left.sure == right.sure and left.sure in ("int", "String"):
            return truth(_infix(left, sign, right), Binding.COMPARISON)
        return truth(f"{helper('$compare', left, right)} {sign} 0", Binding.COMPARISON)
    if sign == "contains":
        return truth(helper("$holds", left, right))
    if sign == "~=":
        return truth(helper("$matches", helper("$text", left), right))
    if sign == "+" and "String" in (left.sure, right.sure) and left.sure not in ("", "List"):
        return _joined(left, right, helper, gap)
    constant = left.constant and right.constant
    if sign in _ARITHMETIC:
        return _arithmetic(sign, left, right, helper)._replace(constant=constant)
    if left.sure == right.sure == "int" and sign != ">>>":
        return Code(f"({_infix(left, sign, right)})", "int", "Integer", constant=constant)
    return Code(helper("$bits", left, f'"{sign}"', right), "", "Integer", doubtful=True)


def guess(sign: str, left: Code, right: Code) -> str | None:
    if sign not in ("+", "-", "*", "/"):
        return "Integer" if sign == "%" else None
    types = {left.as_argument, right.as_argument}
    if sign == "+" and "String" in types:
        return "String"
    return left.as_argument if len(types) == 1 and not types & {"", "String"} else "Double"


def overloaded(name: str, values: list[Code], helper: Helpers) -> Code:
    """A call of one of Java's methods that exist for each type of number.

    TBEL picks by the types that it assumes, and by the values where it assumes none.
    """
    types = {value.assumed for value in values}
    if "double" in types and not types & {"int", "long"}:
        doubles = (helper("$double", helper("$numberIn", each)) for each in values)
        return Code(helper(name, *doubles), "", "double")
    arguments = [
        helper("$takenFor", value, str(_WIDTHS[value.assumed.lower()]))
        if _misjudged(value)
        else value.text
        for value in values
    ]
    if len(values) == 2 and "float" in types and "int" not in types:
        own = int(values[0].assumed != "float")
        helper.used.add(name)
        text = helper("$besideFloat", name, values[own], arguments[1 - own])
        wide = any(value.as_argument == "Double" for value in values)
        return Code(text, "", "double" if wide else "float", doubtful=True)
    # Where that leaves a choice, the compiler falls back on the method for int.
    known = {value.as_argument.lower().replace("integer", "int") for value in values}
    assumed = max(known & {"int", "long"} or known & {"double", "float"} or {"int"})
    return Code(helper(name, *arguments), "", assumed, doubtful=True)


def _misjudged(*operands: Code) -> bool:
    """Whether TBEL might convert one of them to the type that it wrongly takes it for."""
    return any(each.doubtful and _WIDTHS.get(each.assumed.lower(), -1) >= 0 for each in operands)


def _as_compiled(name: str, operation: str, left: Code, right: Code, helper: Helpers) -> str:
    helper.used.add(operation)
    return helper(name, operation, left, f'"{left.assumed}"', right, f'"{right.assumed}"')


def _infix(left: Code, sign: str, right: Code) -> str:
    return f"{left.within(Binding.SUM)} {sign} {right.within(Binding.SUM)}"


def _equality(sign: str, left: Code, right: Code, helper: Helpers) -> Code:
    if NULL in (left, right):
        other = right if left == NULL else left
        return truth(_infix(other, sign, Code("null")), Binding.COMPARISON)
    if left.sure == right.sure and left.sure in ("int", "String", "boolean"):
        return truth(_infix(left, f"{sign}=", right), Binding.COMPARISON)
    return truth(("!" if sign == "!=" else "") + helper("$equal", left, right), Binding.UNARY)


def _joined(left: Code, right: Code, helper: Helpers, gap: str) -> Code:
    def shown(side: Code, binding: Binding) -> str:
        plain = side.sure in ("String", "int", "boolean")
        return side.within(binding) if plain else helper("$text", side)

    text = f"{shown(left, Binding.SUM)}{gap or ' '}+ {shown(right, Binding.UNARY)}"
    return Code(text, "String", "String", Binding.SUM)


def _arithmetic(sign: str, left: Code, right: Code, helper: Helpers) -> Code:
    types = (left.assumed, right.assumed)
    known = all(each.lower() in _WIDTHS for each in types)
    assumed = max(types, key=lambda each: _WIDTHS[each.lower()]) if known else ""
    if sign in "+-" and left.sure == right.sure == "int":
        text = f"{left.within(Binding.SUM)} {sign} {right.within(Binding.UNARY)}"
        return Code(text, "int", assumed, Binding.SUM)
    if sign != "+" and known and "String" in types:
        # TBEL would go on with a null that it takes for a number, and at times for 0.
        left, right = (
            side._replace(text=helper("$numeric", side), binding=Binding.TIGHT)
            if side.assumed == "String"
            else side
            for side in (left, right)
        )
    if sign == "+" and "String" in types:
        if left.assumed == "String":
            return _joined(left, right, helper, "")
        text = right.text if right.sure == "String" else helper("$text", right)
        return Code(helper("$add", left, text), "", "String")
    if _misjudged(left, right):
        text = _as_compiled("$computeAs", _ARITHMETIC[sign], left, right, helper)
        return Code(text, "", assumed, doubtful=True)
    if sign == "/" and left.constant and right.constant:
        return Code(helper("$divide", left, right), "", "Double")
    # Two whole numbers of one type divide exactly, unless the compiler knows both for Integers,
    # or knows just one of them for a primitive.
    one_primitive = left.assumed != right.assumed and {"int", "long"} & set(types)
    if sign == "/" and (types == ("Integer", "Integer") or one_primitive):
        return Code(helper("$divideWhole", left, right), "", assumed)
    doubtful = (sign == "/" and assumed.lower() != "double") or "String" in types
    return Code(helper(_ARITHMETIC[sign], left, right), "", assumed, doubtful=doubtful)
