"""Nodes that call the outside. Credentials become references to secrets."""

import re
from typing import Any

from headway.model.errors import Invalid
from headway.thingsboard.draft import Draft, maps
from headway.thingsboard.writing import Script, check_node, literal

TIMEOUT_MAX_S = 300

_PATTERN = re.compile(r"\$\{[^{}\n]+\}|\$\[[^\[\]\n]+\]")
_SENSITIVE = re.compile(
    r"auth|token|secret|pass(w|phrase|code|$)|pwd|key|signature|cookie|credential|jwt"
    r"|^(sig|code|appid|p)$",
    re.IGNORECASE,
)
# Each gives what comes before a value, its name, and the value.
_IN_QUERY = re.compile(r'((?:^|[?&])([\w.-]+)=)([^&#"]+)')
_IN_JSON = re.compile(r'("([\w .-]+)"\s*:\s*")((?:[^"\\]|\\.)+)(?=")')
# As in the URLs of chat bots, webhooks and ThingsBoard's own device API.
_TOKEN_IN_PATH = re.compile(r"/(?=[^/?]*[0-9A-Z])[\w:-]{20,}(?=[/?]|$)|/api/v1/\w+/(tele|attr|rpc)")
_LATER_TOKEN = re.compile(
    r"(?<=/)(?=[^/]*[0-9A-Z])[\w:-]{20,}(?=/|$)|(?<=/api/v1/)\w+(?=/(tele|attr|rpc))"
)
_USER = re.compile(r"(?<=://)([^/?#:@]*)(:[^/?#]*)?@")

_MAIL_PARTS = ("from", "to", "cc", "bcc", "subject", "body")
_EMAIL = """\
const mail = %s;
const patterns = /\\$\\{([^{}]+)\\}|\\$\\[([^\\[\\]]+)\\]/g;
const fill = (text) => text.replace(patterns, (pattern, key, path) => {
  if (key === "*" || path === "*") return JSON.stringify(key ? metadata : msg);
  const value = key ? metadata[key] : path.split(".").reduce((part, name) => part?.[name], msg);
  return value === undefined || typeof value === "object" ? pattern : value;
});
for (const field in mail) mail[field] = mail[field] ? fill(mail[field]) : null;
mail.html = mail.html?.toLowerCase() === "true";
return {msg: mail, msgType: "SEND_EMAIL"};
"""


def _call(node: Draft, type: str, **fields: Any) -> None:
    node.step(type, **_callable(node, type, fields))


def _callable(node: Draft, type: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Note how the call differs, and put a secret in place of an address that is none."""
    node.differs("a call that fails is retried for about 20 minutes before it takes Failure")
    if node.config.flag("enableProxy"):
        node.differs("the call uses no proxy")
    field = next(each for each in ("url", "host", "servers") if each in fields)
    try:
        given = {name: value for name, value in fields.items() if value is not None}
        check_node({"type": type, **given})
    except Invalid as error:
        if str(error).startswith(f"{field}:"):
            # As in an export whose addresses were blanked out. It fails in ThingsBoard too.
            node.differs(f"it fails until it is given an address ({error})")
            return fields | {field: node.secret("address")}
    return fields


def _login(node: Draft, username: str, password: str) -> dict[str, Any]:
    """A user name with no password is a token, as for a ThingsBoard device."""
    if password:
        return {"username": username or None, "password": node.secret("password")}
    return {"username": node.secret("user name") if username else None}


def _credentials(node: Draft) -> dict[str, Any]:
    given, fields = node.config.part("credentials"), dict[str, Any]()
    if given.text("type") == "basic":
        fields = _login(node, given.text("username"), given.text("password"))
    elif given.text("type") == "cert.PEM":
        fields["tls_ca"] = given.text("caCert") or None
        if given.text("cert"):
            fields["tls_certificate"] = given.text("cert")
            fields["tls_key"] = node.secret("unencrypted private key")
    return fields


def _guarded(node: Draft, name: str, value: str, what: str) -> str:
    is_credential = value and _SENSITIVE.search(name) and not _PATTERN.search(value)
    return node.secret(f"{what} {name}") if is_credential else value


def _hidden(node: Draft, text: str, what: str) -> str:
    for pairs in (_IN_JSON, _IN_QUERY):
        text = pairs.sub(lambda pair: pair[1] + _guarded(node, pair[2], pair[3], what), text)
    return text


def _protected(node: Draft, values: dict[str, str], what: str) -> dict[str, str] | None:
    return {name: _guarded(node, name, value, what) for name, value in values.items()} or None


def _url(node: Draft) -> dict[str, Any]:
    url, fields = node.config.text("restEndpointUrlPattern").strip(), dict[str, Any]()
    if user := _USER.search(url):
        fields = _login(node, user[1], (user[2] or "")[1:])
        url = url.replace(user[0], "", 1)
    if _PATTERN.search(url, 1):
        node.differs("a value in the URL is percent-encoded, so it cannot add a path or a query")
    start = re.split(r"\?|\$[{\[]", url)[0]
    if _TOKEN_IN_PATH.search(start):
        end = "its query or first pattern" if start != url else "its end"
        url = node.secret(f"URL up to {end}") + url[len(start) :]
    path, mark, query = url.partition("?")
    path = _LATER_TOKEN.sub(lambda _: node.secret("token in the URL"), path)
    return fields | {"url": path + mark + _hidden(node, query, "parameter")}


def _headers(node: Draft) -> dict[str, str]:
    headers = {}
    for name, value in node.config.pairs("headers").items():
        if _PATTERN.search(name):
            node.differs(f"the header {name!r} is left out, as a name takes no patterns")
        elif name.strip():
            headers[name.strip()] = value
    return headers


@maps("TbRestApiCallNode")
def rest_call(node: Draft) -> None:
    config, method = node.config, node.config.text("requestMethod", "POST").upper()
    body = _hidden(node, config.text("requestBodyTemplate"), "field") or None
    if method in ("GET", "HEAD"):
        body = None
    elif config.flag("ignoreRequestBody"):
        body = ""
    plain = config.flag("parseToPlainText", config.flag("trimDoubleQuotes"))
    query = {pair.text("key"): pair.text("value") for pair in config.parts("queryParams")}
    timeout_s = config.number("readTimeoutMs") / 1000
    if not 0 < timeout_s <= TIMEOUT_MAX_S:
        node.differs(f"it waits at most {TIMEOUT_MAX_S if timeout_s else 10} s for an answer")
    _call(
        node,
        "call_http",
        **_url(node) | _credentials(node),
        method=method,
        headers=_protected(node, _headers(node), "header"),
        query=_protected(node, query, "parameter"),
        body=body,
        plain_text=plain or None,
        escape=False if plain and body else None,
        timeout_s=min(timeout_s, TIMEOUT_MAX_S) or None,
        concurrency=min(int(config.number("maxParallelRequestsCount")), 256) or None,
        answer_bytes_max=min(int(config.number("maxInMemoryBufferSizeInKb")), 960) << 10 or None,
        unresolved="keep",
    )


@maps("TbMqttNode")
def mqtt(node: Draft) -> None:
    config, credentials = node.config, _credentials(node)
    versions = {"MQTT_3_1": "3.1", "MQTT_3_1_1": "3.1.1", "MQTT_5": "5"}
    tls = config.flag("ssl")
    _call(
        node,
        "publish_mqtt",
        host=config.text("host").strip(),
        port=config.number("port") or None,
        topic=config.text("topicPattern"),
        version=config.choice("protocolVersion", versions, "MQTT_3_1"),
        tls=tls or None,
        retain=config.flag("retainedMessage") or None,
        client_id=config.text("clientId") or None,
        client_id_suffix=config.flag("appendClientIdSuffix") if config.text("clientId") else None,
        plain_text=config.flag("parseToPlainText") or None,
        escape=False,
        unresolved="keep",
        **{key: value for key, value in credentials.items() if tls or "tls" not in key},
    )


@maps("TbKafkaNode")
def kafka(node: Draft) -> None:
    config, other = node.config, node.config.pairs("otherProperties")
    protocol, fields = other.pop("security.protocol", ""), dict[str, Any]()
    mechanism, login = other.pop("sasl.mechanism", "PLAIN"), other.pop("sasl.jaas.config", "")
    if "SASL" in protocol:
        if not (user := re.search(r"""username\s*=\s*["']([^"']*)""", login)):
            raise Invalid("its SASL login has no user name")
        fields = {"sasl": mechanism, "username": user[1], "password": node.secret("password")}
    if other:
        node.differs(f"these properties are not used: {', '.join(other)}")
    _call(
        node,
        "publish_kafka",
        servers=config.text("bootstrapServers"),
        topic=config.text("topicPattern"),
        key=config.text("keyPattern"),
        metadata_prefix="tb_msg_md_" if config.flag("addMetadataKeyValuesAsKafkaHeaders") else None,
        tls="SSL" in protocol or None,
        unresolved="keep",
        **fields,
    )


def _html(node: Draft) -> str:
    kind = node.config.text("mailBodyType", "false")
    return node.config.text("isHtmlTemplate") if kind == "dynamic" else kind


@maps("TbMsgToEmailNode")
def to_email(node: Draft) -> None:
    mail = {name: node.config.text(f"{name}Template") for name in _MAIL_PARTS}
    mail["html"] = _html(node)
    if "cid:" in mail["body"]:
        node.differs("images in the metadata are not attached")
    lines = "".join(f"  {name}: {literal(text)},\n" for name, text in mail.items())
    node.step("transform", script=Script(_EMAIL % f"{{\n{lines}}}"))


def _smtp_server(node: Draft) -> dict[str, Any]:
    config = node.config
    if config.flag("useSystemSmtpSettings"):
        node.note(
            "the system's mail settings are not exported: set the secrets smtp_host, smtp_username "
            "and smtp_password; it uses STARTTLS on port 587"
        )
        return {name: f"${{secret:smtp_{name}}}" for name in ("host", "username", "password")}
    tls = "starttls" if config.flag("enableTls") else "none"
    return {
        "host": config.text("smtpHost").strip(),
        "port": config.number("smtpPort") or None,
        "timeout_s": min(config.number("timeout") / 1000, TIMEOUT_MAX_S) or None,
        "tls": "implicit" if config.text("smtpProtocol").lower() == "smtps" else tls,
        "username": config.text("username") or None,
        "password": node.secret("password") if config.text("username") else None,
    }


@maps("TbSendEmailNode")
def send_email(node: Draft) -> None:
    parts = {name: f"$[{name}]" for name in _MAIL_PARTS}
    fields = _callable(node, "send_email", _smtp_server(node) | parts)
    kinds = {_html(each) if each.type == "TbMsgToEmailNode" else "" for each, _ in node.inputs()}
    html: dict[str, Any] = {"html": True, "escape": False}
    if kinds in ({"false"}, {"true"}) and node is not node.chain.start:
        node.step("send_email", **fields, **html if kinds == {"true"} else {})
        return
    text = node.step("send_email", part="text", **fields)
    as_html = node.step("send_email", part="html", **fields, **html)
    routes = {"true": as_html, "false": text, "missing": text}
    mails = node.step("condition", routes, "format", when={"key": "html", "equals": True})
    other = node.step("fail", {}, "no mail", cause="the message's type is not SEND_EMAIL")
    node.step("type_switch", {"send_email": mails, "other": other})


@maps("TbNotificationNode")
def notification(node: Draft) -> None:
    node.differs(
        "its template and recipients are not exported, so it posts the message to a webhook: "
        "`headway secret set notification_url`"
    )
    body = '{"msg": $[*], "metadata": ${*}}'
    node.step("call_http", url="${secret:notification_url}", body=body, answer="ignore")
