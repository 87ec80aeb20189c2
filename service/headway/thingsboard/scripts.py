"""A node's script as Headway runs it, seeing and giving ThingsBoard's names."""

import re
import textwrap

from headway.model.errors import Invalid
from headway.model.signals import REPLY_TO
from headway.rules.scripts.source import check_syntax
from headway.thingsboard.draft import Draft
from headway.thingsboard.messages import NATIVE_TYPES
from headway.thingsboard.tbel import Untranslatable, translate
from headway.thingsboard.writing import Script

_PAIRS = ", ".join(f'{native}:\0"{name}"' for name, native in NATIVE_TYPES.items())
_TYPES = textwrap.fill(_PAIRS, 88, initial_indent="  ", subsequent_indent="  ").replace("\0", " ")
_TYPE = f"""\
// ThingsBoard's name for the type.
msgType = {{
{_TYPES},
}}[msgType] ?? msgType;
"""
_SCOPE = """\
// ThingsBoard's name for the scope.
if (/^(client|shared|server)$/.test(metadata.scope)) {
  metadata.scope = metadata.scope.toUpperCase() + "_SCOPE";
}
"""
_PRESENCE = """\
if (/^(CONNECT|DISCONNECT|ACTIVITY|INACTIVITY)_EVENT$/.test(msgType)) {
  metadata.scope ??= "SERVER_SCOPE";
}
"""
_SESSION = f"""\
// What a reply to the device needs, under ThingsBoard's names.
if (metadata.{REPLY_TO}) {{
  Object.assign(metadata, {{sessionId: metadata.{REPLY_TO}, serviceId: "headway"}});
}}
"""
_RESULT = """\
// Its result, in Headway's terms.
function $message(made) {
  if (typeof made !== "object" || made === null) return made;
  const type = made.msgType === msgType ? $type : made.msgType;
  const meta = made.metadata ?? undefined;
  if (meta && !/^[0-9]+$/.test(meta.ts)) delete meta.ts;
%s  const stored = {POST_TELEMETRY_REQUEST: "telemetry", POST_ATTRIBUTES_REQUEST: "attributes"};
  return {msg: made.msg ?? undefined, metadata: meta, msgType: stored[type] ?? (type || $type)};
}
const $made = $script(msg, metadata, msgType);
if (Array.isArray($made) && !$made.length) throw new Error("the script made no message");
return Array.isArray($made) ? $made.map($message) : $message($made);
"""
_REPLY = f"  if (meta?.sessionId) meta.{REPLY_TO} = meta.sessionId;\n"
_USUAL_RETURN = re.compile(
    r"return\s*\{\s*msg\s*:\s*\w+\s*,\s*metadata\s*:\s*\w+\s*,\s*msgType\s*:\s*msgType\s*\}"
)
_LOCAL_TIME = re.compile(
    r"\.([gs]et(Hours|Day|Date|Month|FullYear|TimezoneOffset)|to(Date|Time)String)\("
    r"|new Date\([^(),]+,"
)
_CREDENTIAL = re.compile(
    r"""(passw(or)?d|secret|token|api_?key|authorization)\W{0,2}\s*[:=]\s*["'][^"'\n]{6}""",
    re.IGNORECASE,
)
_PREVIOUS = ("prevMsg", "prevMetadata", "prevMsgType")


def reading_script(node: Draft, js: str = "jsScript", tbel: str = "tbelScript") -> Script:
    """A script whose result is no message."""
    source, code = _source_and_code(node, js, tbel)
    return Script(_prologue(source, "msgType" in source) + code)


def transform_script(node: Draft) -> Script:
    source, code = _source_and_code(node)
    if not re.search(r"\b(return|msgType|ts|sessionId)\b", _USUAL_RETURN.sub("", source)) and (
        _USUAL_RETURN.search(source)
    ):
        return Script(_prologue(source, False) + code)
    return _making(source, code, ("msg", "metadata", "msgType"))


def generator_script(node: Draft) -> Script:
    return _making(*_source_and_code(node, given=_PREVIOUS), _PREVIOUS)


def _making(source: str, code: str, parameters: tuple[str, ...]) -> Script:
    own = f"function $script({', '.join(parameters)}) {{\n{code}\n}}\n\nconst $type = msgType;\n"
    result = _RESULT % (_REPLY if "sessionId" in source else "")
    return Script(own + _prologue(source, True, makes=True) + result)


def _prologue(source: str, reads_type: bool, makes: bool = False) -> str:
    """Only what the script could notice, as each part costs time."""
    reads_scope = bool(re.search(r"\bscope\b", source))
    parts = [
        _TYPE * (reads_type or reads_scope),
        _SCOPE * reads_scope,
        _PRESENCE * (reads_scope or (makes and "POST_ATTRIBUTES_REQUEST" in source)),
        _SESSION * ("sessionId" in source),
    ]
    return "".join(parts) + "\n" * any(parts)


def _source_and_code(
    node: Draft, js: str = "jsScript", tbel: str = "tbelScript", given: tuple[str, ...] = ()
) -> tuple[str, str]:
    is_tbel = node.config.word("scriptLang", "JS", "TBEL") == "TBEL"
    source = re.sub(r"\r\n?", "\n", node.config.text(tbel if is_tbel else js)).strip()
    if not source:
        raise Invalid("its script is empty")
    if re.search(r"metadata\W{1,2}(originServiceId|requestUUID|deviceLabel|TTL)\b", source):
        node.differs(
            "the metadata originServiceId, requestUUID, deviceLabel and TTL mean nothing here"
        )
    if re.search(r"\b(toLocale\w*String|Intl|Java\.type)\b", source):
        node.differs("its script uses locales or Java classes, which Headway's JavaScript lacks")
    if _LOCAL_TIME.search(source):
        node.differs("its script's local time may be another than on the ThingsBoard server")
    if _CREDENTIAL.search(source):
        node.note("its script seems to hold a credential, which is copied: move it to a secret")
    try:
        if not is_tbel:
            check_syntax(source)
            return source, source
        # What a log node writes changes nothing that the chain does.
        say = node.note if node.type == "TbLogNode" else node.differs
        code = translate(source, given=given, differs=lambda how: say(f"in its TBEL, {how}"))
    except (Untranslatable, Invalid) as error:
        raise Invalid(f"its {'TBEL' if is_tbel else 'JavaScript'} is refused: {error}") from None
    node.chain.report.add(
        "TBEL was translated; a few values fail a message, as in arithmetic beyond 2^53, and "
        "docs/tbel.md lists them"
    )
    return source, code.strip()
