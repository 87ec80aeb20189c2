"""Translates TBEL, ThingsBoard's script language, to JavaScript for Headway's sandbox."""

from collections.abc import Callable

from headway.model.errors import Invalid
from headway.rules.scripts.source import check_syntax
from headway.thingsboard.tbel.differences import differences
from headway.thingsboard.tbel.library import with_helpers
from headway.thingsboard.tbel.parser import parse
from headway.thingsboard.tbel.statements import write_script
from headway.thingsboard.tbel.tokens import Untranslatable

__all__ = ["Untranslatable", "translate"]


def translate(
    source: str, *, given: tuple[str, ...] = (), differs: Callable[[str], object] = str
) -> str:
    """A function body over `msg`, `metadata` and `msgType` that does what `source` does.

    `given` names further variables, which the caller declares above the result. `differs` is told
    each way in which it may give another result than TBEL.
    """
    tree = parse(source)
    code, helpers = write_script(tree, given)
    script = with_helpers(code, helpers)
    try:
        check_syntax(script)
    except Invalid as error:
        raise Untranslatable(1, f"the sandbox refuses its translation: {error}") from None
    for difference in differences(tree, helpers, {"msg", *given}):
        differs(difference)
    return script
