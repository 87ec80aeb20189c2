"""Ten of 10,000 devices go silent behind a backlog: exactly ten offline alarms, and on time.

Two ingress nodes take a reading from each device every two seconds. One engine runs a slow script,
so that it has over a minute of work waiting.
"""

import asyncio
from contextlib import ExitStack

import aiohttp

from bench import workload
from bench.deployment import PATIENCE_S, deploy
from bench.latency import COMMIT_MS_SQL, now_ms, repeating
from bench.report import Figure, note, require
from headway.model.lanes import Lane
from tests.support.waiting import eventually

TIMEOUT_S = 5
PERIOD_MS, POSTS_PER_PERIOD = 2000, 20
SILENT = 10
BACKLOG = 1_000_000
SLOW_SCRIPT = "for (let left = 5000; left > 0; left--);"
CASES = ("backlog", "engine stopped", "ingress killed")


def with_offline_alarm(chain):
    routes = "attributes: keep, inactivity: offline, activity: online"
    return chain.replace("attributes: keep", routes) + (
        "  offline: {type: create_alarm, alarm: Offline}\n"
        "  online: {type: clear_alarm, alarm: Offline}\n"
    )


async def run(rig):
    return [figure for case in CASES for figure in await measure(rig, case)]


class Fleet:
    def __init__(self, tenant, devices, urls):
        self.urls = urls
        self.silent = set()
        self.last_sent_ms = {}
        self._tenant = tenant
        self._devices = devices

    async def post(self, number, _):
        """A post that fails is sent to the other node, as by a load balancer."""
        some = self._devices[number % POSTS_PER_PERIOD :: POSTS_PER_PERIOD]
        some = [device for device in some if device not in self.silent]
        messages = [{"device": device, "body": workload.COOL} for device in some]
        self.last_sent_ms |= dict.fromkeys(some, now_ms())
        path = f"/v1/tenants/{self._tenant.name}/messages"
        headers = {"Authorization": f"Bearer {self._tenant.key}"}
        url = self.urls[number % len(self.urls)] + path
        try:
            async with aiohttp.request("POST", url, json=messages, headers=headers) as response:
                response.raise_for_status()
        except aiohttp.ClientConnectionError:
            await self._tenant.post(messages)


async def measure(rig, case):
    devices = workload.DEVICES[: rig.size(len(workload.DEVICES))]
    async with deploy(rig, roles="ingress") as deployment:
        with ExitStack() as nodes:

            async def start(role):
                node = await asyncio.to_thread(nodes.enter_context, deployment.beside(role))
                return node.server

            engine, ingress = await start("engine"), await start("ingress")
            slow = with_offline_alarm(workload.chain_running(SLOW_SCRIPT))
            tenant = await deployment.add_tenant("fleet", slow)
            await tenant.request("POST", "/lanes/normal/pause")
            workload.produce(rig.kafka, tenant.topic(Lane.NORMAL), _backlog(devices))
            fleet = Fleet(tenant, devices, [deployment.server.url, ingress.url])
            async with repeating(fleet.post, PERIOD_MS // POSTS_PER_PERIOD):
                await asyncio.sleep(1.5 * PERIOD_MS / 1000)
                profile = {"offline_timeout_s": TIMEOUT_S}
                await tenant.request("PUT", "/profiles/default", json=profile)
                await tenant.resume(Lane.NORMAL)
                await asyncio.sleep(2 * TIMEOUT_S)
                backlog_s = await _backlog_s(tenant)
                fleet.silent = set(devices[:: len(devices) // SILENT + 1])
                possible_ms = 0
                if case == "engine stopped":
                    await asyncio.to_thread(engine.terminate)
                    await asyncio.sleep(3 * TIMEOUT_S)
                    await start("engine")
                    possible_ms = now_ms()
                elif case == "ingress killed":
                    ingress.kill()
                    fleet.urls.pop()
                    # Verdicts now wait for the backlog, so it is allowed to drain.
                    await asyncio.sleep(3 * TIMEOUT_S)
                    quick = with_offline_alarm(workload.CHAIN)
                    await tenant.request("PUT", "/chains/main", data=quick)

                async def all_raised():
                    return fleet.silent <= dict(await _alarms(tenant)).keys()

                await eventually(all_raised, PATIENCE_S, 0.5)
                await asyncio.sleep(2 * TIMEOUT_S)
                alarms = await _alarms(tenant)
    raised = sorted(device for device, _ in alarms)
    require(raised == sorted(fleet.silent), f"{case}: {len(raised)} alarms, not {SILENT}")
    deadlines = {device: fleet.last_sent_ms[device] + TIMEOUT_S * 1000 for device in raised}
    require(all(at >= deadlines[device] - 1 for device, at in alarms), "an alarm came early")
    note(f"{case}: the alarms are right")
    late_ms = max(at - max(deadlines[device], possible_ms) for device, at in alarms)
    after = "the engine is back" if possible_ms else "its deadline"
    bound = None if case == "ingress killed" else 1500
    return [
        Figure(f"Night shift, {case}: work waiting", backlog_s, "s", at_least=60),
        Figure(f"Night shift, {case}: offline alarms", len(raised), "", SILENT, SILENT),
        Figure(f"Night shift, {case}: latest alarm after {after}", late_ms, "ms", at_most=bound),
    ]


def _backlog(devices):
    """Only the fleet's own records, since any other device would be silent too."""
    whole, keys = workload.backlog(BACKLOG), {device.encode() for device in devices}
    pairs = [pair for pair in zip(whole.keys, whole.values, strict=True) if pair[0] in keys]
    return workload.Backlog(keys=[key for key, _ in pairs], values=[value for _, value in pairs])


async def _backlog_s(tenant):
    before = await tenant.finished(Lane.NORMAL)
    await asyncio.sleep(2)
    per_s = (await tenant.finished(Lane.NORMAL) - before) / 2
    require(per_s, "the normal lane is not moving")
    return (await tenant.lanes())["normal"]["depth"] / per_s


async def _alarms(tenant):
    rows = await tenant.deployment.database.fetch(
        f"SELECT entity, {COMMIT_MS_SQL} FROM alarm_records WHERE tenant = $1 AND type = 'Offline'",
        tenant.id,
    )
    return [tuple(row) for row in rows]
