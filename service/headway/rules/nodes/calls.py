"""Nodes that call the outside."""

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Annotated, Literal

import msgspec

from headway.model.errors import Invalid
from headway.rules.call_builder import (
    CallBuilder,
    CallConfig,
    host_and_port,
    host_destination,
    said,
    server_url,
)
from headway.rules.calls import EMAIL, HTTP, KAFKA, MQTT, Parts, referring
from headway.rules.node import SUCCESS, Handler, NodeFailure, Site, rule_node
from headway.rules.templates import PATTERN, Escape, for_header, for_html, for_json, for_url, plain

Port = Annotated[
    Annotated[int, msgspec.Meta(ge=1, le=65535)] | None,
    said("By default the usual one, with or without TLS."),
]

_ORIGIN = re.compile(r"(https?)://([^/?#]*@)?([^/?#]+)", re.IGNORECASE)
_ESCAPES: dict[str, Escape] = {"json": for_json, "form": for_url, "html": for_html, "text": plain}


class PayloadConfig(CallConfig, frozen=True, kw_only=True):
    body: Annotated[str | None, said("A template; by default the message's JSON.")] = None
    escape: Annotated[bool, said("Escape the values that patterns put in `body`.")] = True
    plain_text: Annotated[
        bool, said("Without `body`, send a message that is a JSON string without its quotes.")
    ] = False

    def body_format(self, content_type: str = "") -> str:
        """Which escaping the body's patterns get."""
        if self.body is None or not self.escape:
            return "text"
        for word, format in (("json", "json"), ("urlencoded", "form"), ("ml", "html")):
            if word in content_type.partition(";")[0].lower():
                return format
        looks_like_json = self.body.lstrip().startswith(("{", "[", '"'))
        return "json" if looks_like_json and not content_type else "text"

    def add_body(self, builder: CallBuilder, format: str) -> None:
        if self.body is None:
            builder.text("body", "$[*]", _unquoted if self.plain_text else plain)
        else:
            builder.text("body", self.body, _ESCAPES[format])


def _unquoted(json: str) -> str:
    return msgspec.json.decode(json, type=str) if json.startswith('"') else json


class CallHttp(PayloadConfig, frozen=True, kw_only=True):
    url: Annotated[str, said("A pattern at its very start is taken whole; others are encoded.")]
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"], said("GET and HEAD send no body.")
    ] = "POST"
    headers: Annotated[dict[str, str], said("Templates, by name.")] = msgspec.field(
        default_factory=dict
    )
    query: Annotated[dict[str, str], said("Parameters to add to the URL.")] = msgspec.field(
        default_factory=dict
    )
    answer: Annotated[
        Literal["body", "ignore"], said("Whether the answer replaces the message's body.")
    ] = "body"
    answer_bytes_max: Annotated[int, said("A longer answer fails.", ge=1, le=960 << 10)] = 256 << 10

    def addresses(self) -> list[str]:
        origin = _ORIGIN.match(self.url.strip())
        return [origin[0].lower()] if origin else []


@rule_node("call_http", {SUCCESS: "The server answered 2xx."})
def call_http(config: CallHttp, site: Site) -> Handler:
    """Makes an HTTP request, and goes on with the answer. See [calls](calls.md).

    The metadata gains `status`, `statusCode`, `statusReason` and the answer's headers; on
    `failure`, `error_body` too.
    """
    headers = dict(config.headers)
    content_type = next((v for k, v in headers.items() if k.lower() == "content-type"), "")
    format = config.body_format(content_type)
    builder = CallBuilder(
        HTTP,
        config,
        site,
        method=config.method,
        format=format,
        answer=config.answer,
        answer_bytes_max=config.answer_bytes_max,
    )
    if config.method in ("GET", "HEAD"):
        if config.body:
            raise Invalid(f"body: a {config.method} request has none")
    elif config.body != "":
        config.add_body(builder, format)
        if not content_type:
            is_json = format == "json" or (config.body is None and not config.plain_text)
            headers["Content-Type"] = "application/json" if is_json else "text/plain; charset=utf-8"
    builder.headers(headers)
    _add_url(builder, config)
    return builder.handler("url", _http_destination)


def _add_url(builder: CallBuilder, config: CallHttp) -> None:
    url = config.url.strip()
    if start := PATTERN.match(url):
        builder.text("base_url", start[0], for_header, field="url")
        url = url[start.end() :]
    elif not (origin := _ORIGIN.match(url)):
        raise Invalid("url: must start with http:// or https:// and a host")
    elif origin[2]:
        raise Invalid("url: must hold no user or password; use the fields username and password")
    elif not PATTERN.search(origin[0]):
        _check_addresses(config, "url")
    builder.text("url", url, for_url)
    pairs = (f"{_encoded(name)}={_encoded(value)}" for name, value in config.query.items())
    builder.text("query", "&".join(pairs), for_url)


def _encoded(source: str) -> str:
    """A template with its own text percent-encoded, and its patterns as they are."""
    literals = [text if set(text) == {"."} else for_url(text) for text in PATTERN.split(source)]
    return "".join(map("".join, zip(literals, [*PATTERN.findall(source), ""], strict=True)))


def _http_destination(texts: Mapping[str, Parts]) -> str:
    base = texts.get("base_url", [""])
    if len(base) > 1:
        return referring(base)
    origin = _ORIGIN.match(base[0] + referring(texts.get("url", [""])))
    if origin is None:
        raise ValueError("must start with http:// or https:// and a host")
    return _origin_name(origin[1], origin[3])


@lru_cache(maxsize=1024)
def _origin_name(scheme: str, authority: str) -> str:
    origin = f"{scheme.lower()}://{authority}"
    return origin if "${" in authority else server_url(scheme.lower(), *host_and_port(origin))


def _check_addresses(config: CallConfig, field: str) -> None:
    for address in config.addresses():
        try:
            if not PATTERN.search(address):
                host_and_port(address)
        except ValueError as error:
            raise Invalid(f"{field}: {error}") from None


class PublishKafka(PayloadConfig, frozen=True, kw_only=True):
    servers: Annotated[str, said("Bootstrap servers, as host:port with commas.", min_length=1)]
    topic: Annotated[str, said("A template.", min_length=1)]
    key: Annotated[str, said("A template; empty for no key.")] = "${deviceName}"
    headers: Annotated[dict[str, str], said("Templates, by name.")] = msgspec.field(
        default_factory=dict
    )
    metadata_prefix: Annotated[
        str | None, said("Send all metadata as headers whose names start with this.")
    ] = None
    tls: Annotated[bool, said("Connect with TLS.")] = False
    sasl: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], said("How `username` logs in.")
    ] = "PLAIN"

    def addresses(self) -> list[str]:
        return [f"kafka://{server.strip()}" for server in self.servers.split(",")]


@rule_node("publish_kafka", {SUCCESS: "Every in-sync replica has the record."})
def publish_kafka(config: PublishKafka, site: Site) -> Handler:
    """Writes a record to a Kafka topic. See [calls](calls.md).

    The metadata gains `topic`, `partition` and `offset`.
    """
    if "://" in config.servers:
        raise Invalid("servers: must be host:port, with no scheme")
    _check_addresses(config, "servers")
    _check_tls(config, config.tls)
    format = config.body_format()
    builder = CallBuilder(KAFKA, config, site, format=format, tls=config.tls, sasl=config.sasl)
    config.add_body(builder, format)
    whole = _only_whole_items(config.servers)
    builder.text("servers", config.servers, plain if whole else _within_one_server)
    for field in ("topic", "key"):
        builder.text(field, getattr(config, field))
    builder.headers(config.headers, plain)
    return builder.handler(
        "servers", lambda texts: f"kafka://{referring(texts['servers'])}", config.metadata_prefix
    )


class PublishMqtt(PayloadConfig, frozen=True, kw_only=True):
    host: Annotated[str, said("The broker.", min_length=1)]
    topic: Annotated[str, said("A template. A value cannot add levels to it.", min_length=1)]
    port: Port = None
    qos: Annotated[int, said("With 0, a message can be lost unnoticed.", ge=0, le=2)] = 1
    retain: Annotated[bool, said("The broker keeps it for later subscribers.")] = False
    tls: Annotated[bool, said("Connect with TLS.")] = False
    version: Annotated[Literal["5", "3.1.1", "3.1"], said("Of the protocol.")] = "5"
    client_id: Annotated[str, said("By default a random one.", max_length=200)] = ""
    client_id_suffix: Annotated[
        bool, said("Add random letters to `client_id`, so that engines do not evict each other.")
    ] = True

    def actual_port(self) -> int:
        return self.port or (8883 if self.tls else 1883)

    def addresses(self) -> list[str]:
        return [server_url(MQTT, self.host, self.actual_port())]


@rule_node("publish_mqtt", {SUCCESS: "The broker acknowledged the message."})
def publish_mqtt(config: PublishMqtt, site: Site) -> Handler:
    """Publishes to an MQTT broker. See [calls](calls.md)."""
    _check_host(config, config.host, config.tls)
    if re.search("[#+]", PATTERN.sub("", config.topic)):
        raise Invalid("topic: cannot hold the wildcards # and +")
    format, port = config.body_format(), config.actual_port()
    names = ("qos", "retain", "tls", "version", "client_id", "client_id_suffix")
    options = {name: getattr(config, name) for name in names}
    builder = CallBuilder(MQTT, config, site, format=format, port=port, **options)
    config.add_body(builder, format)
    builder.text("host", config.host)
    whole = PATTERN.fullmatch(config.topic) or not config.escape
    builder.text("topic", config.topic, plain if whole else _one_level)
    return builder.handler("host", partial(host_destination, MQTT, port))


def _one_level(text: str) -> str:
    if re.search(r"[/#+\x00]", text):
        raise NodeFailure(f"topic: {text[:80]!r} cannot be one level of a topic")
    return text


class SendEmail(CallConfig, frozen=True, kw_only=True):
    host: Annotated[str, said("The SMTP server.", min_length=1)]
    sender: Annotated[str, said("One address.", min_length=1)] = msgspec.field(name="from")
    to: Annotated[str | list[str], said("Addresses, as a list or with commas.")]
    subject: Annotated[str, said("A template.")]
    body: Annotated[str, said("A template; by default the message's JSON.")] = "$[*]"
    html: Annotated[bool, said("The body is HTML.")] = False
    escape: Annotated[bool, said("Escape the values that patterns put in an HTML body.")] = True
    cc: Annotated[str | list[str], said("Like `to`; nobody if a pattern has no value.")] = ""
    bcc: Annotated[str | list[str], said("Like `cc`, and not shown in the mail.")] = ""
    port: Port = None
    tls: Annotated[
        Literal["starttls", "implicit", "none"], said("With `starttls`, the server must offer it.")
    ] = "starttls"
    concurrency: Annotated[int, said("Calls under way at once, per engine.", ge=1, le=256)] = 4

    def actual_port(self) -> int:
        return self.port or {"starttls": 587, "implicit": 465, "none": 25}[self.tls]

    def addresses(self) -> list[str]:
        return [server_url("smtp", self.host, self.actual_port())]


@rule_node("send_email", {SUCCESS: "The server took the mail for every recipient."})
def send_email(config: SendEmail, site: Site) -> Handler:
    """Sends an e-mail by SMTP. See [calls](calls.md)."""
    _check_host(config, config.host, config.tls != "none")
    if not config.to:
        raise Invalid("to: must name a recipient")
    format, port = "html" if config.html and config.escape else "text", config.actual_port()
    builder = CallBuilder(
        EMAIL, config, site, format=format, html=config.html, port=port, tls=config.tls
    )
    builder.text("host", config.host)
    builder.text("from", config.sender, for_header)
    for field in ("to", "cc", "bcc"):
        value = getattr(config, field)
        joined = value.strip() if isinstance(value, str) else ", ".join(value)
        escape = for_header if _only_whole_items(joined) else _within_one_address
        builder.text(field, joined, escape, optional=field != "to")
    builder.text("subject", config.subject.strip(), lambda text: " ".join(text.splitlines()))
    builder.text("body", config.body, _ESCAPES[format])
    return builder.handler("host", partial(host_destination, "smtp", port))


def _only_whole_items(source: str) -> bool:
    """Whether each pattern of a list with commas stands alone, and so may bring a list itself."""
    items = (item.strip() for item in source.split(","))
    return all(PATTERN.fullmatch(item) or not PATTERN.search(item) for item in items)


def _within_one_server(text: str) -> str:
    if not re.fullmatch(r"[\w.-]*", text, re.ASCII):
        raise NodeFailure(f"servers: {text[:80]!r} cannot be a part of one server's address")
    return text


def _within_one_address(text: str) -> str:
    if "@" in text and re.search("[,;]", text):
        raise NodeFailure(f"{text[:80]!r} cannot be a part of one address")
    return for_header(text)


def _check_host(config: CallConfig, host: str, tls: bool) -> None:
    if "/" in (literal := PATTERN.sub("", host)) or literal.count(":") == 1:
        raise Invalid("host: must be only a name or address; the port has its own field")
    _check_addresses(config, "host")
    _check_tls(config, tls)


def _check_tls(config: CallConfig, tls: bool) -> None:
    if (config.tls_ca or config.tls_certificate) and not tls:
        raise Invalid("tls: must be on where certificates are given")
