"""The server's CPU time and memory for a backlog that goes through one chain after another."""

import json
from itertools import count

from bench import workload
from bench.deployment import until_none
from bench.report import require
from headway.model.lanes import Lane

DEVICES = 200
# Each device reads this often, and each backlog goes on where the one before it ended.
STEP_MS = 1000
BODY = {"temperature": 20.5, "latitude": 59.91, "longitude": 10.75}


def body_of(keys):
    return BODY | {f"value{number}": number + 0.5 for number in range(keys - len(BODY))}


def chain_text(nodes):
    return json.dumps({"start": next(iter(nodes)), "nodes": nodes}, indent=1)


def in_a_row(nodes, last="end"):
    """Each of a list leads to the next by its default relation."""
    names = [f"step{number}" for number in range(len(nodes))]
    links = zip(names, nodes, [*names[1:], last], strict=True)
    return {name: node | {"next": following} for name, node, following in links}


class Trial:
    """One tenant, whose chain is replaced for each measurement."""

    def __init__(self, tenant):
        self.tenant = tenant
        self._times = count(workload.BACKLOG_START_MS, STEP_MS)
        self._numbers = count()

    @classmethod
    async def start(cls, deployment):
        tenant = await deployment.add_tenant("fleet")
        await tenant.add_devices(DEVICES)
        return cls(tenant)

    async def cpu_us(self, name, nodes, size, body=BODY, ends=1):
        """Per message. Each must reach the node `end`, which is added here, `ends` times."""
        tenant, deployment = self.tenant, self.tenant.deployment
        # A node's calls are counted under its name, across revisions.
        end = f"end{next(self._numbers)}"
        chain = chain_text(nodes | {"end": {"type": "pass"}}).replace('"end"', f'"{end}"')
        await tenant.request("PUT", "/chains/main", data=chain)
        await tenant.request("POST", "/lanes/normal/pause")
        backlog, before = self._backlog(size, body), await tenant.finished(Lane.NORMAL)
        workload.produce(deployment.rig.kafka, tenant.topic(Lane.NORMAL), backlog)
        wanted = round(len(backlog) * ends)

        async def not_ended():
            calls = await deployment.metric("headway_node_calls_total")
            ended = sum(value for labels, value in calls if labels["node"] == end)
            require(ended <= wanted, f"{name}: {ended} messages ended, not {wanted}")
            return wanted - ended

        async def timers():
            return await deployment.database.fetchval("SELECT count(*) FROM timers")

        with deployment.profiled(name.replace(" ", "-")):
            cpu_before_s = deployment.cpu_s()
            await tenant.resume(Lane.NORMAL)
            await tenant.reached(Lane.NORMAL, before + len(backlog))
            await until_none(timers, name)
            cpu_s = deployment.cpu_s() - cpu_before_s
        await until_none(not_ended, name)
        dead = await deployment.database.fetchval("SELECT min(cause) FROM dead_letters")
        require(dead is None, f"{name}: a message died: {dead}")
        return cpu_s / len(backlog) * 1e6

    def _backlog(self, size, body):
        backlog, text = workload.Backlog(), json.dumps(body)
        for _ in range(max(1, size // DEVICES)):
            ts = next(self._times)
            for device in workload.DEVICES[:DEVICES]:
                backlog.keys.append(device.encode())
                backlog.values.append(workload.envelope(device, ts, 0, text))
        return backlog
