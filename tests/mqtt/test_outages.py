"""An outage's cause is for the operator, on every protocol."""

import uuid

import pytest
from paho.mqtt.packettypes import PacketTypes

from headway.model.errors import Unavailable


@pytest.fixture
def cause():
    return f"the log /srv/{uuid.uuid4()} failed"


@pytest.fixture
def away(cause):
    async def away(*_):
        raise Unavailable(cause)

    return away


async def test_over_http_only_the_admin_is_told(
    embedded_server, tenant, connect, cause, away, monkeypatch, caplog
):
    device, message = await connect(), [{"device": "d", "body": {"t": 1}}]
    monkeypatch.setattr(embedded_server.context.transport, "append", away)
    upload = f"/api/v1/{device.token}/telemetry"
    for detail in (
        await tenant.using(None, "").refused(503, "POST", upload, {"t": 1}),
        await tenant.refused(503, "POST", "/messages", message),
    ):
        assert "is unavailable" in detail and "/srv" not in detail
    assert f"turned away: {cause}" in caplog.text
    assert await tenant.admin.refused(503, "POST", "/messages", message) == cause


@pytest.mark.parametrize(
    ("topic", "packet"),
    [("rpc/request/1", PacketTypes.DISCONNECT), ("attributes/request/1", PacketTypes.PUBACK)],
)
async def test_over_mqtt_no_device_is_told(
    embedded_server, connect, away, monkeypatch, topic, packet
):
    device = await connect()
    monkeypatch.setattr(embedded_server.context.transport, "append", away)
    monkeypatch.setattr(embedded_server.context.store, "read", away)
    device.send({"method": "m", "params": 1}, f"v1/devices/me/{topic}")
    body = (await device.next(packet)).body
    assert b"is unavailable" in body and b"/srv" not in body
