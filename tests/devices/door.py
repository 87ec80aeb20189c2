"""An ingress node for the simulated world, and a device on it."""

import asyncio
import json

import msgspec

from headway.engine.context import Context
from headway.engine.directory import Directory
from headway.engine.heartbeat import Heartbeat
from headway.ingress.admission import Admission
from headway.ingress.sweep import sweep
from headway.ingress.uploads import Upload
from headway.model.errors import Unavailable
from headway.model.lanes import COMMAND
from headway.model.signals import CommandRequest, built_in
from headway.store import profiles, registry
from headway.store.tables.devices import command_states
from headway.store.tables.registry import profiles as profile_table


class Ingress:
    @classmethod
    async def start(cls, world, name="ingress-1"):
        self, transport = cls(), world.transport.for_node()
        await transport.start()
        directory = Directory(world.store, transport)
        self.context = Context(name, world.settings, world.clock, world.store, transport, directory)
        await directory.refresh()
        self.admission = Admission(self.context)
        sessions = self.sessions = self.admission.sessions
        work = (directory.watch(), sessions.drop_revoked(), sessions.downlink.poll())
        work += (sessions.downlink.read_behind(), sweep(self.context, sessions))
        self.heartbeat = asyncio.create_task(Heartbeat(self.context).run())
        self.tasks = [*map(asyncio.create_task, work), self.heartbeat]
        await self.admission.arrivals.start()
        return self

    @property
    def tenant(self):
        return self.context.directory.tenants["acme"]

    async def upload(self, device, values):
        upload = Upload(self.tenant, device, "telemetry")
        await self.admission.accept(self.tenant, json.dumps(values).encode(), upload.read_item)

    def connect(self, name, subscribe=True):
        device = Device()
        device.link = self.sessions.open(self.tenant, self.tenant.devices[name], device)
        self.sessions.subscribe(device.link, commands=subscribe, attributes=subscribe)
        return device

    async def kill(self):
        """It says no farewell: the log is gone before its reporters are."""
        for task in self.tasks:
            task.cancel()
        self.context.transport.append = _unreachable
        await self.admission.arrivals.stop()
        await self.sessions.courier.close(0)
        await self.context.transport.close()


async def _unreachable(*_):
    raise Unavailable("the node is dead")


class Device:
    def __init__(self):
        self.commands, self.attributes, self.dropped = [], [], None

    def send_command(self, link, command):
        self.commands.append(command)

    def send_attributes(self, link, payload):
        self.attributes.append(json.loads(payload))

    def drop(self, link, reason):
        self.dropped = reason


async def register(tenant, names, **profile):
    world, id = tenant.world, tenant.tenant.id
    await world.store.write(registry.register_devices, id, list(names), world.now())
    row = {"tenant": id, "name": "default", "settings": json.dumps(profile)}
    await world.store.write(profiles.put_named, profile_table, row)
    await tenant.configure()


async def command(tenant, device, id, ttl_s=60, two_way=False, params=None):
    now, raw = tenant.world.now(), msgspec.Raw(json.dumps(params))
    request = CommandRequest(id, "set", raw, two_way, now + ttl_s * 1000, may_repeat=True)
    await tenant.append([built_in(device, COMMAND, request, now)])


async def states(tenant):
    return {row.id: row.state for row in await tenant.rows(command_states)}
