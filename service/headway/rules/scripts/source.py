"""What can be told from a script's text without running it."""

import re
from functools import lru_cache
from threading import local

import quickjs

from headway.model.errors import Invalid

SOURCE_LENGTH_MAX = 100_000
LIGHT_LENGTH_MAX = 300
# Each costs a parse of the script.
KEYWORDS_CHECKED_MAX = 32
PARAMETERS = ("msg", "metadata", "msgType")

_SIGNATURE = f"({', '.join(PARAMETERS)})"
_NAME = r"(?<![\w$.])((?:[^\W\d]|\$)[\w$]*+)"
_ASSIGNED = re.compile(rf"(?<!\bvar )(?<!\blet )(?<!\bconst ){_NAME}\s*+(?:=(?![=>])|(?:in|of)\b)")
_PATTERN = re.compile(r"[\[{][^=;()]{0,200}?[\]}]\s*+(?:=(?![=>])|(?:in|of)\b)")
_RESERVED = re.compile(
    "arguments|await|break|case|catch|class|const|continue|debugger|default|delete|do|else|enum"
    "|eval|export|extends|false|finally|for|function|if|import|in|instanceof|let|new|null|return"
    "|super|switch|this|throw|true|try|typeof|undefined|var|void|while|with|yield|"
    + "|".join(PARAMETERS)
)
# The ways to a parameter that do not spell its name.
_HIDDEN = re.compile(r"arguments|eval|\\u")
_LINE = re.compile(r"^ +at .*<\w+>:(\d+):\d+\)?$", re.MULTILINE)
_GOES_ON_AFTER_ERRORS = re.compile(r"(?<![\w$.])(?:catch|finally|async|import)(?![\w$])")
_CATCH = re.compile(r"catch\s*+(?:\(\s*+([\w$]++)\s*+\)\s*+)?\{")
_BIG_INT = re.compile(r"Big(Int|Uint)|\b([0-9_]++|0[xobXOB][0-9a-fA-F_]++)n\b")
# The bracket that calls and loops need, and what makes a function or a larger value.
_HEAVY = re.compile(r"[(`+\\]|\.\.\.|=>|\)\s*+(?:\{|/[/*]|<!|-->)")
_GROUPING = re.compile(r"(?:^|[-&|!=<>?:*,;]|(?<![\w$.#])(?:if|return))[ \t(]*+")
_parsers = local()


@lru_cache(maxsize=256)
def check_syntax(source: str) -> None:
    if len(source) > SOURCE_LENGTH_MAX:
        raise Invalid(f"the script has {len(source)} characters; the most is {SOURCE_LENGTH_MAX}")
    if unreadable := re.search("[\0\ud800-\udfff]", source):
        line = source.count("\n", 0, unreadable.start()) + 1
        raise Invalid(f"line {line}: write the character {unreadable[0]!r} as an escape")
    if not hasattr(_parsers, "context"):
        _parsers.context = quickjs.Context()
    # After a brace that ends the function early, the first form takes only a statement and the
    # second only "," or "}". So a text that parses as both is one whole body.
    for form in (f"function f{_SIGNATURE}{{{source}\n}}", f"({{f{_SIGNATURE}{{{source}\n}}}})"):
        try:
            _parsers.context.compile(form)
        except quickjs.JSException as error:
            cause, _, stack = str(error).partition("\n")
            line = min(line_in(stack) or 1, source.rstrip().count("\n") + 1)
            raise Invalid(f"line {line}: {cause}") from None


def line_in(stack: str, lines_before: int = 0) -> int | None:
    """The innermost line of a stack trace that lies past `lines_before`, counted from there."""
    lines = (int(line) - lines_before for line in _LINE.findall(stack))
    return next((line for line in lines if line > 0), None)


def can_reach(source: str, parameter: str) -> bool:
    return parameter in source or bool(_HIDDEN.search(source))


def keys_read(source: str) -> set[str] | None:
    """The keys of `msg` that the script can see, or None if it may see any."""
    keys = set(re.findall(r"\bmsg\b(?:\??\.([\w$]++))?", source))
    # A method gets the whole object as `this`.
    whole = re.search(r"\bmsg\??\.[\w$]++[\s)?.]*+([(`]|/[/*])|__proto__", source)
    return None if "" in keys or whole or not source.isascii() or _HIDDEN.search(source) else keys


def is_light(source: str) -> bool:
    """Whether it is a few comparisons or the like, which cannot repeat work or grow a value."""
    return (
        len(source) <= LIGHT_LENGTH_MAX
        and source.isascii()
        and not _HEAVY.search(_GROUPING.sub(lambda found: found[0].replace("(", ""), source))
    )


def guarded(source: str) -> str | None:
    """The script as the server's process runs it, or None if it must always run in a worker.

    There its memory is short, and it must not notice: each `catch` first shows its error to
    `$caught` in meter.js. Arithmetic on huge BigInts takes seconds a step, and has no meter.
    """
    keywords = list(_GOES_ON_AFTER_ERRORS.finditer(source))
    if _BIG_INT.search(source) or len(keywords) > KEYWORDS_CHECKED_MAX:
        return None
    for keyword in reversed(keywords):
        if _is_code(source, keyword.start()):
            if not (catch := _CATCH.match(source, keyword.start())):
                return None
            error = catch[1] or "$error"
            opening = f"catch({error}){{$caught({error});" + "\n" * catch[0].count("\n")
            source = source[: catch.start()] + opening + source[catch.end() :]
    return source if not keywords or _parses(source) else None


def _is_code(source: str, at: int) -> bool:
    """Only a string, a comment or a regular expression may hold an "@"."""
    return not _parses(f"{source[:at]}@{source[at:]}")


def _parses(source: str) -> bool:
    try:
        check_syntax.__wrapped__(source)
    except Invalid:
        return False
    return True


def as_functions(source: str) -> str:
    """An expression for the script's function and, if it needs one, another that cleans up.

    The global object is frozen, so whatever the script may assign without declaring it gets a
    variable of its own. A name too many does no harm.
    """
    names = set(_ASSIGNED.findall(source))
    for pattern in _PATTERN.findall(source):
        names.update(re.findall(_NAME, pattern))
    listed = ",".join(
        name
        for name in names
        if name.replace("$", "_").isidentifier() and not _RESERVED.fullmatch(name)
    )
    body = f"function{_SIGNATURE}{{{source}\n}}"
    if not listed:
        return f"[{body}]"
    return f"(()=>{{var {listed};return [{body},function(){{({{{listed}}}=this)}}]}})()"
