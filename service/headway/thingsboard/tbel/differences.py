"""Where a translation can give another result than TBEL, for some values or some starts of it."""

from collections.abc import Iterator

from headway.thingsboard.tbel.tree import Node

_TESTS = {"==", "!=", "<", "<=", ">", ">=", "&&", "||", "!"}
_BY_HELPERS = {
    "$toFixed": "toFixed keeps a double's digits, where TBEL may keep only a float's seven",
    "$abs $max $min $round": "Math.abs, max, min and round go by each value's type, where TBEL "
    "keeps to the type of the first value",
    "$keys $keySet $values $entrySet $each $stringify $toFlatMap": "in a map, keys that are whole "
    "numbers come first, and the metadata has another order",
    "$newDate $parseDate": "a date without a zone is read and shown in UTC",
    "$charAt $toCharArray": "a character equals a string of one character",
}


def differences(script: Node, helpers: set[str], bodies: set[str]) -> Iterator[str]:
    """`helpers` are those that the translation calls, and `bodies` the names of messages."""
    if _takes_values(script, bodies):
        yield 'an incoming 3.0 is the integer 3, which shows as "3" and may cut off a fraction'
    yield from (text for names, text in _BY_HELPERS.items() if helpers & set(names.split()))
    nodes = list(script.walk())
    if any(map(_is_mistyped, nodes)):
        yield "a sum such as `5L - 5L * x` keeps a fraction that TBEL may cut off further on"
    if any(_is(node, "||") and node.parts[0].kind == "word" for node in nodes):
        yield "`true || a && b` is true, where TBEL may take it for false"


def _is(node: Node, *signs: str) -> bool:
    return node.kind == "binary" and node.text in signs


def _is_mistyped(node: Node) -> bool:
    """TBEL takes `a - b * c` for the type of `a - b`, if it knows both of those."""
    if not (_is(node, "+", "-") and _is(node.parts[1], "*", "/", "%", "**")):
        return False
    first = node.parts[1]
    while first.kind == "binary":
        first = first.parts[0]
    return not {node.parts[0].kind, first.kind} & {"field", "index", "string"}


def _takes_values(node: Node, bodies: set[str], tested: bool = False) -> bool:
    """Whether it does more with a message's values than compare them."""
    if node.kind == "name":
        return node.text in bodies and not tested
    if node.kind not in ("field", "index", "group", "or_empty"):
        tested = node.kind in ("binary", "unary") and node.text in _TESTS
    return any(_takes_values(part, bodies, tested) for part in node.parts)
