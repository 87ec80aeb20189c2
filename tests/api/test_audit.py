"""Every route that changes something leaves a line in the audit log."""

import pytest
from msgspec.structs import replace

from tests.api.test_access import fill, with_access
from tests.support.harness import OVERHEAT_CHAIN, setup_settings, shared_server

TENANT = "/v1/tenants/{tenant}"
UNAUDITED = {
    ("POST", "/messages"): "the log is their record",
    ("DELETE", "/devices/{device}/messages/{id}"): "a cancel is a message",
    ("DELETE", ""): "the audit log goes with its tenant; the server's log has the line",
    ("POST", "/log/accept"): "it changes nothing on a sound log, and has a test of its own",
}
PRIVATE = "a-value-for-no-log"
SPARE = "{name: spare, start: s, nodes: {s: {type: save_telemetry}}}"
DEVICE, ENTITY = "/devices/{device}", "/entities/{kind}/{entity}"
RELATION = {"from": {"name": "d"}, "type": "Contains", "to": {"kind": "asset", "name": "e"}}

# Method, path, body and query, in an order in which each succeeds.
CHANGES = [
    ("PUT", "", {"partitions": 2, "weight": 2}),
    ("PATCH", "", {"weight": 3}),
    ("POST", "/alarms/{id}/acknowledge"),
    ("POST", "/alarms/{id}/clear"),
    ("POST", "/attributes", {"x": PRIVATE}),
    ("DELETE", "/attributes/{key}"),
    ("POST", "/dead-letters/{id}/replay"),
    ("DELETE", "/dead-letters/{id}"),
    ("POST", "/dead-letters/replay"),
    ("DELETE", "/dead-letters"),
    ("PUT", "/chains", {"chains": {"main": OVERHEAT_CHAIN}}),
    ("PUT", "/chains/{name}", SPARE),
    ("DELETE", "/chains/{name}"),
    ("POST", "/revisions/{revision}/rollback"),
    ("POST", "/devices", [{"name": "other", "basic": {"user_name": "u", "password": PRIVATE}}]),
    ("PUT", DEVICE, {"token": PRIVATE}),
    ("POST", DEVICE + "/token/rotate"),
    ("POST", DEVICE + "/commands", {"method": "open", "params": PRIVATE}),
    ("PUT", ENTITY, {}),
    *(
        change
        for owner in (DEVICE, ENTITY)
        for change in (
            ("PATCH", owner + "/attributes/{scope}", {"x": PRIVATE}),
            ("DELETE", owner + "/attributes/{scope}", None, {"key": "x"}),
        )
    ),
    ("PUT", "/relations", RELATION),
    (
        "DELETE",
        "/relations",
        None,
        {"from": "d", "type": "Contains", "to": "e", "to_kind": "asset"},
    ),
    ("POST", "/load", [{"name": "d", "ts": 1, "telemetry": {"t": 1}}]),
    ("POST", "/keys", {"name": "spare"}),
    ("POST", "/keys/{name}/rotate"),
    ("DELETE", "/keys/{name}"),
    ("POST", "/lanes/{lane}/pause"),
    ("POST", "/lanes/{lane}/resume"),
    ("PUT", "/profiles/{name}", {}),
    ("DELETE", "/profiles/{name}"),
    ("PUT", "/provisioning-keys/{name}", {"key": PRIVATE, "secret": PRIVATE}),
    ("DELETE", "/provisioning-keys/{name}"),
    ("POST", "/traces", {"device": "d"}),
    ("POST", "/traces/{id}/stop"),
    ("POST", "/reprocess", {"since": 0}),
    ("DELETE", "/reprocess"),
    ("PUT", "/secrets/{name}", {"value": PRIVATE}),
    ("DELETE", "/secrets/{name}"),
    ("POST", "/sql-reader"),
    ("DELETE", "/sql-reader"),
    ("DELETE", ENTITY),
    ("DELETE", DEVICE),
]


def test_no_changing_route_is_left_out():
    changing = {(m, p.removeprefix(TENANT)) for m, p in with_access("write", "admin") if m != "GET"}
    assert changing == {change[:2] for change in CHANGES} | UNAUDITED.keys()


@pytest.fixture
def server(request):
    """On PostgreSQL, which alone has SQL readers."""
    with (
        setup_settings("kafka", request) as settings,
        shared_server(replace(settings, secrets_key="k" * 16)) as server,
    ):
        yield server


async def test_each_change_is_audited_without_its_values(tenant):
    await tenant.push(OVERHEAT_CHAIN.replace("> 100", "> 100 || msg.no.such"))
    await tenant.send(*({"device": "d", "body": {"temperature": t}} for t in (120, 1, 2, 3)))
    await tenant.drained()

    async def change(method, path, body=None, query=None):
        values = {"name": "spare", "kind": "asset", "entity": "e", "scope": "server"}
        if "{id}" in path:
            listed = await tenant.items(path.partition("/{id}")[0])
            values["id"] = str(listed[-(method == "DELETE")]["id"])
        await tenant.admin.call(method, fill(path, **values), body, **query or {})

    entries = await tenant.items("/audit")
    for each in CHANGES:
        await change(*each)
        before, entries = entries, await tenant.items("/audit")
        assert entries[1:] == before and entries[0]["actor"] == "admin", each
    assert PRIVATE not in str(entries)
