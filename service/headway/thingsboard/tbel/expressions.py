"""Writes TBEL's expressions as JavaScript."""

import re

from headway.thingsboard.tbel import operators
from headway.thingsboard.tbel.code import Binding, Code, Helpers, truth
from headway.thingsboard.tbel.library import offers
from headway.thingsboard.tbel.operators import NULL, binary, condition
from headway.thingsboard.tbel.scopes import Scopes, javascript_name
from headway.thingsboard.tbel.tree import Node

_CLASSES = {"Math", "JSON", "Date", "String", "Integer", "Long", "Double", "Float", "Boolean"}
_CONSTANTS = {
    "Math.PI": Code("Math.PI", "", "double"),
    "Math.E": Code("Math.E", "", "double"),
    "Integer.MAX_VALUE": Code("2147483647", "", "int"),
    "Integer.MIN_VALUE": Code("(-2147483648)", "", "int"),
}
_CASTS = {"int": "$int", "long": "$long", "double": "$double", "float": "$float", "byte": "$byte"}
_CASTS |= {name.title(): helper for name, helper in _CASTS.items()} | {"Integer": "$int"}
_CHECKABLE = {"String", "Boolean", "Number", "Integer", "Long", "Double", "Float"}
_COLLECTIONS = {"List": "$isList", "ArrayList": "$isList", "Map": "$isMap", "HashMap": "$isMap"}
_SURE = {"boolean", "String", "int", "Map", "List"}
# Every JavaScript object has these, and TBEL calls a map's method when a field has its name.
_INHERITED = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String"
    r"|valueOf|toJSON"
)
_MAP_METHODS = {"hashCode", "memorySize", "clone", "slice", "iterator", "getClass"}
_NUMERIC = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)")
_ONE = Code("1", "int", "Integer")


class Expressions:
    def __init__(self, scopes: Scopes, functions: dict[str, int]) -> None:
        self.helper = Helpers()
        self._scopes = scopes
        self._functions = functions  # the script's own, with their numbers of parameters

    def write(self, node: Node) -> Code:
        match node.kind:
            case "number":
                return operators.number(node, self.helper)
            case "string":
                return Code(node.text, "String", "String")
            case "word":
                if node.text == "empty":
                    raise node.refused("'empty' can only follow '==' or '!='")
                return NULL if node.text == "null" else truth(node.text)
            case "name":
                variable = self._scopes.read(node)
                name = javascript_name(node.text)
                return Code(name, variable.sure, variable.assumed, doubtful=variable.doubtful)
            case "group":
                return self.write(node.parts[0])._replace(last=None, guessed=None)
            case "map" | "list":
                return self._collection(node)
            case "unary":
                return self._unary(node)
            case "cast":
                return self._cast(node)
            case "prefix" | "postfix":
                return self.step(node, value_needed=True)
            case "binary":
                return self._binary(node)
            case "choice":
                return self._choice(node)
            case "field":
                return self._field(node)
            case "index":
                return self._index(node)
            case "or_empty":
                owner = self.write(node.parts[0])
                if owner.sure == "Map":
                    return owner
                return Code(f"{owner.within(Binding.TIGHT)} ?? {{}}", binding=Binding.CHOICE)
            case "safe":
                field, rest = map(self.write, node.parts)
                return Code(self.helper("$unlessNull", field, f"($found) => {rest.text}"))
            case "found":
                return Code("$found")
            case "call":
                return self._call(node, node.text, node.parts)
            case "method":
                return self._method(node)
        raise node.refused("an assignment cannot be used as a value")

    def test(self, node: Node) -> Code:
        return condition(self.write(node), self.helper)

    def _collection(self, node: Node) -> Code:
        items = ",".join(part.before + self._item(part) for part in node.parts) + node.closing
        if node.kind == "map":
            return Code(f"{{{items}}}", "Map", "Map")
        return Code(f"[{items}]", "List", "List")

    def _item(self, node: Node) -> str:
        if node.kind != "pair":
            return self.write(node).text
        key, value = node.parts
        if "__proto__" in key.text or (
            key.kind == "number" and not re.fullmatch("0|[1-9][0-9]{0,14}", key.text)
        ):
            raise key.refused(f"{key.text} is not supported as a key")
        return f"{key.text}: {self.write(value).text}"

    def _unary(self, node: Node) -> Code:
        (operand,) = node.parts
        if node.text == "!":
            return truth("!" + self.test(operand).within(Binding.UNARY), Binding.UNARY)
        if node.text == "-" and operand.kind == "number":
            return operators.number(operand, self.helper, "-")
        value = self.write(operand)
        if node.text == "~":
            return binary("^", value, Code("-1", "int", constant=True), self.helper)
        return Code(self.helper("$negate", value), "", value.assumed, doubtful=value.doubtful)

    def _cast(self, node: Node) -> Code:
        value = self.write(node.parts[0])
        if node.text == "String":
            return Code(self.helper("$string", value), "", "String")
        if node.text not in _CASTS:
            raise node.refused(f"a cast to {node.text} is not supported")
        converted = self.helper(_CASTS[node.text], self.helper("$numberIn", value))
        return Code(converted, "int" if node.text == "int" else "", node.text)

    def _binary(self, node: Node) -> Code:
        left, right = self.write(node.parts[0]), node.parts[1]
        if node.text == "instanceof":
            if right.kind == "field" and right.text in _COLLECTIONS:  # as in java.util.Map
                return truth(self.helper(_COLLECTIONS[right.text], left))
            if right.kind != "name" or right.text not in _CHECKABLE:
                raise node.refused(f"'instanceof' works with {', '.join(sorted(_CHECKABLE))}")
            return truth(self.helper("$isA", left, f'"{right.text}"'))
        if node.text in ("==", "!=") and (right.kind, right.text) == ("word", "empty"):
            negation = "!" if node.text == "!=" else ""
            return truth(negation + self.helper("$isBlank", left), Binding.UNARY)
        for part in node.parts if node.text in ("-", "*", "/", "%", "**") else ():
            if part.kind == "string" and not _NUMERIC.fullmatch(part.text[1:-1]):
                raise part.refused(f"{node.text!r} needs a number, not {part.text[:40]}")
        other = self.write(right)
        last = (left if left.constant and other.constant else other).ending
        code = binary(node.text, left, other, self.helper, node.closing)
        return code._replace(last=last, guessed=operators.guess(node.text, left, other))

    def _choice(self, node: Node) -> Code:
        test = self.test(node.parts[0]).within(Binding.OR)
        yes, no = map(self.write, node.parts[1:])
        sure = yes.sure if yes.sure == no.sure else ""
        doubtful = any(each.doubtful or each.assumed != no.ending for each in (yes, no))
        text = f"{test} ? {yes.text} : {no.text}"
        code = Code(text, sure, no.ending, Binding.CHOICE, doubtful=doubtful)
        return code._replace(guessed=yes.as_argument)

    # Fields and items

    def _class_of(self, node: Node) -> str | None:
        owner = node.parts[0]
        is_class = owner.kind == "name" and owner.text in _CLASSES
        return owner.text if is_class and not self._scopes.knows(owner.text) else None

    def _as_map(self, owner: Code) -> str:
        direct = owner.sure == "Map" and not owner.text.startswith("{")
        return owner.within(Binding.TIGHT) if direct else self.helper("$map", owner)

    def _field(self, node: Node) -> Code:
        if owner_class := self._class_of(node):
            if constant := _CONSTANTS.get(f"{owner_class}.{node.text}"):
                return constant
            raise node.refused(f"{owner_class}.{node.text} is not supported")
        if ("property", node.text) in offers():
            return self._offered(node, "property", node.text, node.parts)
        if _INHERITED.fullmatch(node.text) or node.text in _MAP_METHODS:
            raise node.refused(f"write ['{node.text}'] for the key, or add () for the method")
        return Code(f"{self._as_map(self.write(node.parts[0]))}.{node.text}")

    def _place(self, node: Node) -> str | None:
        """Plain JavaScript for `map['key']`, if there is any."""
        key = node.parts[1]
        if key.kind != "string" or "\\" in key.text or _INHERITED.fullmatch(key.text[1:-1]):
            return None
        return f"{self._as_map(self.write(node.parts[0]))}[{key.text}]"

    def _index(self, node: Node) -> Code:
        return Code(self._place(node) or self.helper("$item", *map(self.write, node.parts)))

    # Calls

    def _method(self, node: Node) -> Code:
        if owner_class := self._class_of(node):
            return self._call(node, f"{owner_class}.{node.text}", node.parts[1:])
        return self._offered(node, "method", node.text, node.parts)

    def _call(self, node: Node, name: str, arguments: list[Node]) -> Code:
        if name == "new Date" and arguments[1:] and any(a.kind == "string" for a in arguments):
            raise node.refused("dates with a pattern or a time zone are not supported")
        if name == "Date.now" and not arguments:
            return Code("Date.now()", "", "long")
        if name not in self._functions:
            return self._offered(node, "function", name, arguments)
        if len(arguments) != self._functions[name]:
            raise node.refused(f"{name} takes {self._functions[name]} arguments")
        texts = [self.write(argument).text for argument in arguments]
        return Code(f"{javascript_name(name)}({', '.join(texts)})")

    def _offered(self, node: Node, role: str, name: str, arguments: list[Node]) -> Code:
        offer = offers().get((role, name))
        if not offer:
            raise node.refused(f"the {role} {name!r} is unknown or not supported")
        if len(arguments) not in offer.arguments:
            count = len(arguments) - (role == "method")
            raise node.refused(f"the {role} {name!r} is not supported with {count} arguments")
        values = [self.write(argument) for argument in arguments]
        if offer.result == "same?":
            return operators.overloaded(offer.helper, values, self.helper)
        if name == "Math.round" and values[0].assumed in ("Integer", "int"):
            values = [Code(self.helper("$double", values[0]))]  # not the method for floats
        elif name == "Math.round" and values[0].assumed == "float":
            values = [Code(self.helper("$takenFor", values[0], "3"))]
        assumed = offer.result.rstrip("?") if role == "function" or values[0].assumed else ""
        sure = offer.result if offer.result in _SURE else ""
        doubtful = name == "Math.round"
        return Code(self.helper(offer.helper, *values), sure, assumed, doubtful=doubtful)

    # Assignments

    def assign(self, node: Node) -> str:
        target, source = node.parts
        if node.text == "=":
            return self._store(target, self.write(source))
        return self._update(target, node.text[0], self.write(source))

    def step(self, node: Node, value_needed: bool = False) -> Code:
        (target,) = node.parts
        if target.kind != "name":
            raise node.refused(f"TBEL's {node.text!r} needs a variable")
        old = self.write(target)
        if old.sure == "int":
            text = node.text + old.text if node.kind == "prefix" else old.text + node.text
            return Code(text, "int", binding=Binding.UNARY)
        update = self._update(target, node.text[0], _ONE)
        if not value_needed:
            return Code(update)
        return Code(f"({update})" if node.kind == "prefix" else f"[{old.text}, {update}][0]")

    def _update(self, target: Node, sign: str, operand: Code) -> str:
        if any(part.kind in ("call", "method", "prefix", "postfix") for part in target.walk()):
            raise target.refused(f"the left side of '{sign}=' cannot hold a call or a step")
        old = self.write(target)._replace(assumed="")
        operand = operand._replace(assumed="") if operand.doubtful else operand
        return self._store(target, binary(sign, old, operand, self.helper))

    def _store(self, target: Node, value: Code) -> str:
        if target.kind == "name":
            if target.text in self._functions:
                raise target.refused(f"{target.text!r} is also the name of a function")
            declares = self._scopes.assign(target.text, value)
            return f"{'let ' if declares else ''}{javascript_name(target.text)} = {value.text}"
        if target.kind == "field" and not _INHERITED.fullmatch(target.text):
            return f"{self._as_map(self.write(target.parts[0]))}.{target.text} = {value.text}"
        if target.kind != "index":
            raise target.refused("this cannot be assigned")
        if place := self._place(target):
            return f"{place} = {value.text}"
        return self.helper("$setItem", *map(self.write, target.parts), value)
