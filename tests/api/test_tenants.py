import asyncio

import pytest
from sqlalchemy import func, select

from headway.store import admin as admin_queries
from headway.store import registry
from tests.support.harness import OVERHEAT_CHAIN, TenantClient

PROMOTING = OVERHEAT_CHAIN + "promote:\n  - {type: fire, priority: urgent}\n"


async def test_only_the_first_put_shows_the_key(admin):
    first = await admin.request("PUT", "/v1/tenants/acme", {})
    second = await admin.request("PUT", "/v1/tenants/acme")
    assert (first.status, second.status) == (201, 200)
    assert "api_key" not in second.json
    assert await admin.using(first.json["api_key"]).get("/v1/tenants/acme") == second.json
    assert second.json["settings"]["partitions"] == 4


async def test_concurrent_creation_gives_one_key(admin):
    answers = await asyncio.gather(*(admin.put("/v1/tenants/race", {}) for _ in range(4)))
    assert sum("api_key" in answer for answer in answers) == 1


async def test_tenants_are_listed_in_pages(admin):
    names = [(await TenantClient.create(admin, partitions=1)).name for _ in range(3)]
    listed = [item["name"] for item in await admin.items("/v1/tenants", limit=2)]
    assert listed == sorted(set(listed))
    assert set(names) <= set(listed)


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("Bad_Name", {}, "lower-case"),
        ("unborn", {"partitons": 2}, "partitons"),
        ("unborn", {"partitions": 0}, "partitions"),
        ("unborn", {"levels": {"7": 3}}, "read as a priority"),
        ("unborn", "{", "body"),
        ("unborn", b'{"levels": {"\xff": 1}}', "not UTF-8"),
    ],
)
async def test_a_bad_tenant_is_not_created(admin, name, body, cause):
    assert cause in await admin.refused(400, "PUT", f"/v1/tenants/{name}", body)
    await admin.refused(404, "GET", f"/v1/tenants/{name}")


async def test_patch_merges_and_put_replaces(tenant):
    await tenant.patch("", {"normal": {"ttl_s": 60}, "levels": {"a": 1, "b": 2}})
    patch = {"normal": {"when_full": "drop_oldest"}, "levels": {"a": None}, "partitions": None}
    settings = (await tenant.patch("", patch))["settings"]
    assert (settings["normal"]["ttl_s"], settings["normal"]["when_full"]) == (60, "drop_oldest")
    assert settings["levels"] == {"b": 2}
    settings = (await tenant.admin.put("", {"weight": 2}))["settings"]
    assert (settings["weight"], settings["levels"], settings["partitions"]) == (2, {}, 2)
    for method in ("PUT", "PATCH"):
        assert "fixed" in await tenant.admin.refused(409, method, "", {"partitions": 3})
    assert "wieght" in await tenant.refused(400, "PATCH", "", {"wieght": 1})


async def test_a_tenant_cannot_raise_its_own_share(tenant):
    await tenant.configure(normal={"backlog_max": 10})
    assert "weight" in await tenant.refused(403, "PATCH", "", {"weight": 50})
    assert "backlog_max" in await tenant.refused(403, "PATCH", "", {"normal": None})


async def test_concurrent_patches_all_hold(tenant):
    await asyncio.gather(*(tenant.patch("", {"levels": {f"l{n}": n}}) for n in range(5)))
    assert len((await tenant.get())["settings"]["levels"]) == 5


async def test_a_level_in_use_cannot_be_removed(tenant):
    await tenant.configure(levels={"urgent": 9, "spare": 1})
    await tenant.push(PROMOTING)
    assert "urgent" in await tenant.refused(409, "PATCH", "", {"levels": {"urgent": None}})
    changed = await tenant.configure(levels={"spare": None, "urgent": 8})
    assert changed["settings"]["levels"] == {"urgent": 8}


def rows_of(connection, tenant):
    return {
        table.name: count
        for table in admin_queries.TENANT_TABLES
        if (count := connection.scalar(select(func.count()).where(table.c.tenant == tenant)))
    }


async def test_deleting_leaves_nothing_and_spares_others(server, admin, tenant, monkeypatch):
    monkeypatch.setattr("headway.api.routes.tenants.ROWS_PER_DELETE", 2)
    other, context = await TenantClient.create(admin, partitions=1), server.context
    device = await tenant.device("d", token="freed-by-deletion")
    for each in (tenant, other):
        await each.push(OVERHEAT_CHAIN)
        await each.send(*[{"device": "d", "body": {"temperature": 120}}] * 5)
        await each.drained()
    id = context.directory.tenants[tenant.name].id
    assert (await server.run(context.store.read(rows_of, id)))["readings"] == 5

    await tenant.admin.delete()
    await tenant.admin.delete()

    assert await server.run(context.store.read(rows_of, id)) == {}
    assert await server.run(context.transport.describe_topics([tenant.name])) == {}
    await tenant.refused(401, "GET")
    await device.refused(401, "POST", "/telemetry", {"t": 1})
    assert len(await other.alarms()) == 1
    await other.device("heir", token="freed-by-deletion")

    reborn = await TenantClient.create(admin, tenant.name, partitions=1)
    await reborn.send({"device": "d", "body": {"fresh": 1}})
    assert (await reborn.drained())["normal"]["accepted"] == 1
    assert list(await reborn.latest("d")) == ["fresh"]


async def test_an_interrupted_deletion_can_be_finished(server, tenant):
    context = server.context
    id = context.directory.tenants[tenant.name].id
    await server.run(context.store.write(registry.touch_tenant, id, 0, deleting=True))
    assert "being deleted" in await tenant.admin.refused(409, "PUT", "", {})
    listed = await tenant.admin.using(server.admin_token, "").items("/v1/tenants")
    assert [item["name"] for item in listed if item["deleting"]] == [tenant.name]
    await tenant.admin.delete()
    await tenant.admin.refused(404, "GET")


async def test_a_keys_life_is_audited_without_its_secret(tenant):
    made = await tenant.post("/keys", {"name": "viewer", "read_only": True})
    await tenant.refused(409, "POST", "/keys", {"name": "viewer"})
    await tenant.using(made["api_key"]).get("/lanes")
    rotated = await tenant.post("/keys/viewer/rotate")
    await tenant.using(made["api_key"]).refused(401, "GET", "/lanes")
    keys = await tenant.using(rotated["api_key"]).items("/keys", limit=1)
    assert [(key["name"], key["read_only"]) for key in keys] == [
        ("default", False),
        ("viewer", True),
    ]
    await tenant.admin.delete("/keys/viewer")
    await tenant.using(rotated["api_key"]).refused(401, "GET", "/lanes")
    await tenant.refused(404, "DELETE", "/keys/viewer")
    await tenant.device("d", token="a-secret-token")

    changes = await tenant.items("/audit", limit=2)
    assert [(change["actor"], change["action"], change["target"]) for change in changes] == [
        ("key:default", "device.put", "d"),
        ("admin", "key.revoke", "viewer"),
        ("key:default", "key.rotate", "viewer"),
        ("key:default", "key.create", "viewer"),
        ("admin", "tenant.create", tenant.name),
    ]
    for secret in ("a-secret-token", made["api_key"], rotated["api_key"]):
        assert secret not in str([changes, keys])
