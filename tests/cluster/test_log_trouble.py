"""Topics that an operator, or a disaster, has changed beneath a tenant."""

import asyncio
import json
import subprocess
import sys

import pytest
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)
from msgspec.structs import replace

from headway.engine import housekeeping, topics
from headway.engine.recovery import Moved, accept_log
from headway.store import ownership
from tests.cluster.ledger import chain
from tests.cluster.traffic import persist
from tests.support.harness import TenantClient, admin_of, running
from tests.support.kafka import admin_client
from tests.support.process import clean_environment
from tests.support.waiting import eventually
from tests.support.world import simulated

READING = {"device": "d", "body": {"t": 1}}


class Operator:
    def __init__(self, settings):
        self._admin, self._prefix = admin_client(settings.kafka), settings.topic_prefix

    async def create(self, name, **config):
        topic = NewTopic(f"{self._prefix}.{name}", 1, 1, config={"retention.ms": "-1"} | config)
        await self._done(self._admin.create_topics([topic]))

    async def delete(self, name):
        await self._done(self._admin.delete_topics([f"{self._prefix}.{name}"]))

    async def retain(self, name, ms):
        entry = ConfigEntry("retention.ms", str(ms), incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", f"{self._prefix}.{name}", incremental_configs=[entry])
        await self._done(self._admin.incremental_alter_configs([change]))

    async def widen(self, name):
        await self._done(
            self._admin.create_partitions([NewPartitions(f"{self._prefix}.{name}", 2)])
        )

    async def _done(self, futures):
        await asyncio.gather(*map(asyncio.wrap_future, futures.values()))


@pytest.fixture
def operator(kafka_settings, monkeypatch):
    monkeypatch.setattr(topics, "WATCH_S", 0.2)
    monkeypatch.setattr(housekeeping, "TOPIC_CHECK_S", 0.2)
    return Operator(kafka_settings)


async def reported(admin, words):
    async def found():
        problems = (await admin.get("/v1/cluster"))["problems"]
        return any(words in (problem["trouble"] or "") for problem in problems)

    await eventually(found, 60, 0.1)


async def counted(tenant, count):
    async def reached():
        return await tenant.counters("d") == {"count": count}

    await eventually(reached, 60, 0.05)


async def test_a_topic_created_again_stops_its_tenant_until_it_is_accepted(
    kafka_settings, operator
):
    async with running(kafka_settings) as server, admin_of(server) as admin:
        tenant = await TenantClient.create(admin, "acme", partitions=1)
        await tenant.push(chain())
        await tenant.send(*[READING] * 3, READING | {"priority": 1})
        await counted(tenant, 4)
        assert await tenant.admin.post("/log/accept") == {"moved": []}

        await operator.delete("acme.normal")
        await reported(admin, "is missing")
        await operator.create("acme.normal")
        await reported(admin, "created again")
        await persist(tenant, "POST", "/messages", [READING | {"id": str(n)} for n in range(5)])
        assert await tenant.counters("d") == {"count": 4}
        await tenant.refused(403, "POST", "/log/accept")

        command = [sys.executable, "-m", "headway", "cluster", "accept-log", "acme", "--yes"]
        environment = clean_environment(HEADWAY_URL=server.url, HEADWAY_TOKEN=server.admin_token)
        shown = await asyncio.to_thread(
            subprocess.check_output, command, env=environment, text=True
        )
        assert (await tenant.items("/audit"))[0]["action"] == "log.accept"
        assert shown.splitlines()[1].split() == ["normal", "0", "3", "0"]
        await counted(tenant, 9)


async def test_unsafe_retention_refuses_new_messages_but_lets_the_backlog_drain(
    kafka_settings, operator, caplog
):
    async with running(kafka_settings) as server, admin_of(server) as admin:
        tenant = await TenantClient.create(admin, "acme", partitions=1)
        await tenant.push(chain())
        await tenant.pause("normal")
        await tenant.send(READING)
        await operator.retain("acme.normal", 86_400_000)
        await reported(admin, "retention.ms=86400000")
        refusal = await tenant.admin.refused(503, "POST", "/messages", [READING])
        assert "could lose unread" in refusal
        await tenant.resume("normal")
        await counted(tenant, 1)
    caplog.clear()
    async with running(kafka_settings) as server, admin_of(server) as admin:
        tenant = TenantClient(admin, "acme", tenant.token)
        assert "is unavailable" in await tenant.refused(503, "POST", "/messages", [READING])
        assert any(r.levelname == "ERROR" and "retention.ms" in r.message for r in caplog.records)
        await operator.retain("acme.normal", -1)
        await persist(tenant, "POST", "/messages", [READING])
        await counted(tenant, 2)

        await operator.widen("acme.high")
        await reported(admin, "has 2 partitions, not 1")
        await tenant.send(READING | {"priority": 1})
        await counted(tenant, 3)


async def test_a_new_tenant_on_an_operators_used_topics_has_lost_nothing(kafka_settings, operator):
    for name in ("control", "members", "acme.high", "acme.normal"):
        await operator.create(name)
    settings = replace(kafka_settings, create_topics=False)
    async with running(settings) as server, admin_of(server) as admin:
        for count in (3, 2):
            tenant = await TenantClient.create(admin, "acme", partitions=1)
            await tenant.send(*[READING] * count)
            lane = (await tenant.drained())["normal"]
            assert (lane["accepted"], lane["done"], lane["lost"]) == (count, count, 0)
            await tenant.admin.delete()


@simulated
async def test_a_truncated_log_that_grows_again_is_not_skipped(world):
    alarming = chain().replace("save_telemetry}", "save_telemetry, next: raise}")
    tenant = await world.tenant(alarming + "  raise: {type: create_alarm, alarm: Hot}\n")
    await tenant.send("old", {"n": 0}, count=2)
    await tenant.drained()
    await world.kill_engines()
    # The embedded log cannot be cut short, so a new one passes for the old.
    await world.transport.delete_topics(tenant.name)
    created = await world.transport.create_topics(tenant.name, 1)
    ids = {int(lane): topic.id for lane, topic in created.items()}
    await tenant._change(topics=json.dumps(ids))
    await asyncio.sleep(1)
    await tenant.send("new", {"n": 1})
    await world.start_engine()
    await asyncio.sleep(1)
    await tenant.append([tenant.message("new", {"n": n}) for n in (2, 3, 4)])
    await asyncio.sleep(60)
    [row] = await world.store.read(ownership.read_partitions)
    assert "was truncated" in row.trouble
    assert len(await tenant.readings()) == 2

    assert await accept_log(world.context, tenant.tenant) == [Moved("normal", 0, 2, 0)]
    await asyncio.sleep(1)
    assert [body["n"] for body in await tenant.readings()] == [0, 0, 1, 2, 3, 4]
    # Both were raised at offset 0, from which an alarm's id is made.
    assert len(await tenant.alarms()) == 2
