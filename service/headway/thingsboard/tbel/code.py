"""A piece of JavaScript, with what is known of its value."""

from enum import IntEnum
from typing import NamedTuple


class Binding(IntEnum):
    CHOICE = 0
    OR = 1
    AND = 2
    COMPARISON = 3
    SUM = 4
    UNARY = 5
    TIGHT = 6


class Code(NamedTuple):
    text: str
    # What the value always is, which allows plain JavaScript: boolean, String, int, Map or List.
    sure: str = ""
    # The Java type that TBEL's compiler takes it for, which decides how it divides.
    assumed: str = ""
    binding: Binding = Binding.TIGHT
    constant: bool = False
    # Whether the value may be a number of another type than `assumed`.
    doubtful: bool = False
    # After an operator, `assumed` of the last operand. TBEL takes a whole `? :` for that.
    last: str | None = None
    # After an operator, the type by which TBEL guesses what a method gives for this argument.
    guessed: str | None = None

    @property
    def ending(self) -> str:
        return self.assumed if self.last is None else self.last

    @property
    def as_argument(self) -> str:
        return self.assumed if self.guessed is None else self.guessed

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def truth(text: str, binding: Binding = Binding.TIGHT) -> Code:
    return Code(text, "boolean", "boolean", binding)


class Helpers:
    """Writes calls to the functions in runtime/, and remembers which."""

    def __init__(self) -> None:
        self.used: set[str] = set()

    def __call__(self, name: str, *arguments: Code | str) -> str:
        self.used.add(name)
        texts = (each if isinstance(each, str) else each.text for each in arguments)
        return f"{name}({', '.join(texts)})"
