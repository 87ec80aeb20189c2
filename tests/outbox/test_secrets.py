"""No error or answer repeats a secret, or a part of one that gives it away."""

import json
import logging

import pytest
from aiohttp import web

from headway.engine.delivery import guard
from tests.outbox.support import calling, outcome
from tests.outbox.test_brokers import smtp, topic  # noqa: F401
from tests.support.ports import free_port
from tests.support.waiting import eventually

REFERENCE = "${secret:s}"
MAIL = {"from": "a@sender.example", "to": "b@to.example", "subject": "s", "tls": "none"}


@pytest.fixture
def failing(embedded_tenant, caplog):
    """Makes one call with the secret, and gives its cause and all that can be seen of it."""
    caplog.set_level(logging.DEBUG, "headway")
    tenant = embedded_tenant

    async def call(secret, type, **fields):
        await tenant.put("/secrets/s", {"value": secret})
        pushed = await tenant.push(calling(type, **{"attempts": 2, "timeout_s": 2} | fields))
        trace = (await tenant.post("/traces", {"device": "d"}))["trace"]["id"]
        letter = await outcome(tenant)
        seen = [pushed, await tenant.get(f"/dead-letters/{letter['id']}")]
        seen += [await tenant.get(f"/traces/{trace}/runs"), caplog.text]
        return letter["cause"], json.dumps(seen).lower()

    return call


@pytest.fixture
def names(monkeypatch):
    """Every name is on loopback, or unknown; no name server is asked."""

    def addresses_of(host):
        return "no such name" if b"unknown" in host else [guard.ip_address("127.0.0.1")]

    monkeypatch.setattr(guard, "addresses_of", addresses_of)


@pytest.mark.parametrize("host", ["Hush", "hüsh-unknown.test"])
@pytest.mark.parametrize(
    ("type", "secret", "fields"),
    [
        ("call_http", "http://{host}:{port}/hook", {"url": REFERENCE}),
        ("call_http", "{host}", {"url": f"http://{REFERENCE}:PORT/hook"}),
        ("publish_kafka", "{host}:{port}, {host}:{port}", {"servers": REFERENCE, "topic": "t"}),
        ("publish_mqtt", "{host}", {"host": REFERENCE, "topic": "t", "port": "PORT"}),
        ("send_email", "{host}", {"host": REFERENCE, "port": "PORT"} | MAIL),
    ],
    ids=["url", "http host", "kafka", "mqtt", "email"],
)
async def test_a_failed_connection_names_no_secret_server(
    failing, names, host, type, secret, fields
):
    port = free_port()
    fields = json.loads(json.dumps(fields).replace('"PORT"', "PORT").replace("PORT", str(port)))
    cause, seen = await failing(secret.format(host=host, port=port), type, **fields)
    assert "after 2 attempts" in cause
    assert not [text for text in ("hush", "sh.test", "xn--", "127.0.0.1") if text in seen]
    assert str(port) not in cause or "{port}" not in secret


async def test_the_outbox_lists_no_secret_server(embedded_tenant, names):
    tenant = embedded_tenant
    await tenant.put("/secrets/s", {"value": f"http://hush.test:{free_port()}/hook"})
    await tenant.push(calling("call_http", url=REFERENCE, attempts=3, backoff_s=60))
    await tenant.send({"device": "d", "body": {"t": 1}})

    async def troubled():
        return [item for item in await tenant.items("/outbox") if item["error"]]

    (status,) = await eventually(troubled)
    assert status["destination"] == REFERENCE
    assert status["error"].startswith("cannot connect to [secret]")


async def test_a_wrong_certificate_names_no_secret_server(failing, names, new_webhook, certificate):
    url = f"https://hush.test:{(await new_webhook(tls=certificate.context())).port}"
    cause, seen = await failing(url, "call_http", url=REFERENCE, tls_ca=certificate.pem)
    assert "mismatch" in cause and "hush" not in seen


async def test_a_server_repeats_no_part_of_a_secret(failing, names, webhook):
    async def repeat(request):
        parts = [request.host.upper(), request.path, request.query["key"], "pw-hush"]
        return web.Response(status=400, text=" ".join(parts), headers={"X-Seen": parts[1]})

    webhook.answer = repeat
    url = f"http://u:pw-hush@hush.test:{webhook.port}/hooks/hush?key=hush0123456789abcdef"
    _, seen = await failing(url, "call_http", url=REFERENCE, answer_bytes_max=3)
    assert "400" in seen and "[secret]" in seen and "hus" not in seen


async def test_a_secret_that_is_no_address_is_not_quoted(failing, smtp):  # noqa: F811
    _, fields = await smtp("none")
    for to in ("hush@to.example; " * 30, "Hush <a@to.example>, nobody@hush.example"):
        cause, seen = await failing(to, "send_email", **fields | MAIL | {"to": REFERENCE})
        assert "[secret]" in cause and "hush" not in seen


async def test_kafka_gives_no_secret_topic_back(embedded_tenant, failing, kafka, topic):  # noqa: F811
    for secret in ("hush topic " * 10, "headway.hush"):
        cause, seen = await failing(secret, "publish_kafka", servers=kafka, topic=REFERENCE)
        assert "[secret]" in cause and "hush" not in seen
    await embedded_tenant.put("/secrets/s", {"value": "out"})
    named = topic.replace(".out", f".{REFERENCE}")
    await embedded_tenant.push(calling("publish_kafka", servers=kafka, topic=named))
    assert (await outcome(embedded_tenant))["topic"] == topic.replace(".out", ".[secret]")
