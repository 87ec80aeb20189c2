"""The soak's traffic: the ledger's, with MQTT, timers, webhooks, dead letters and commands."""

import asyncio
import json
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from itertools import count

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from paho.mqtt import client as paho

from tests.cluster.ledger import chain as ledger_chain
from tests.cluster.traffic import PATIENCE_S, Traffic, persist

MQTT_DEVICES = 4
TYPES = ("timed", "postponed", "hooked", "broken")
REFUSES_ONE_IN = 50


def chain(hook_url, edition=0):
    """The ledger's for telemetry. Each of `TYPES` but `broken` ends in a counter of its name."""
    return (
        ledger_chain(edition).replace("start: count", "start: route")
        + f"""\
  route:
    type: type_switch
    next: {{telemetry: count, timed: wait, postponed: postponed, hooked: call, broken: fail}}
  wait: {{type: delay, seconds: 2, next: timed}}
  call: {{type: call_http, url: "{hook_url}", backoff_s: 0.2, next: hooked}}
  fail: {{type: filter, script: return msg.no.such > {edition}}}
  timed: {{type: counter}}
  postponed: {{type: counter}}
  hooked: {{type: counter}}
"""
    )


class Sink:
    """A webhook that now and then asks for another attempt."""

    def __init__(self):
        self.keys = defaultdict(set)
        """The idempotency keys under which each message has come."""
        self._attempts = count(1)

    @asynccontextmanager
    async def listening(self):
        async with RawTestServer(self._take, host="127.0.0.1") as server:
            yield str(server.make_url("/"))

    async def _take(self, request):
        if next(self._attempts) % REFUSES_ONE_IN == 0:
            return web.Response(status=503)
        self.keys[(await request.json())["n"]].add(request.headers["Idempotency-Key"])
        return web.Response()


class Device:
    """Paho, which reconnects and sends again by itself. It answers commands with their `params`."""

    def __init__(self, name, token, port):
        self.name = name
        self._client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5
        )
        client.username_pw_set(token)
        client.reconnect_delay_set(1, 1)
        client.on_connect = lambda *_: client.subscribe("v1/devices/me/rpc/request/+", qos=1)
        client.on_message = self._answer
        client.connect("127.0.0.1", port)
        client.loop_start()

    def _answer(self, client, _, command):
        params = json.dumps(json.loads(command.payload)["params"])
        client.publish(command.topic.replace("request", "response"), params, qos=1)

    async def report(self, body):
        options = paho.Properties(paho.PacketTypes.PUBLISH)
        options.UserProperty = [("id", "{priority}-{n}".format(**body))]
        options.UserProperty = [("priority", str(body["priority"]))]
        sent = self._client.publish("v1/devices/me/telemetry", json.dumps(body), 1, False, options)
        # One that is queued while Paho reconnects is sent too.
        sent.rc = paho.MQTT_ERR_SUCCESS
        await asyncio.to_thread(sent.wait_for_publish, PATIENCE_S)
        assert sent.is_published(), f"{self.name} got no PUBACK"

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()


class Mixture(Traffic):
    pause_s = 0.4

    def __init__(self, ledger, tenant, bootstrap, devices):
        super().__init__(ledger, tenant, bootstrap)
        self.sent = Counter()
        """Beside the ledger's: the messages of each of `TYPES`, and the commands."""
        self._devices = devices

    def _senders(self):
        return [*super()._senders(), self._report(), self._post_others(), self._command()]

    async def _rounds(self):
        for number in count(1):
            if self._stopping:
                return
            yield number
            await asyncio.sleep(self.pause_s)

    async def _report(self):
        async for number in self._rounds():
            priority, next_body = number % 2 * 3, self._ledger.next_body
            await asyncio.gather(*(d.report(next_body(d.name, priority)) for d in self._devices))

    async def _post_others(self):
        async for n in self._rounds():
            usual = {"device": f"other-{n % 20}", "body": {"n": n}, "priority": n % 3}
            messages = [usual | {"type": type, "id": f"{type}-{n}"} for type in TYPES]
            messages[TYPES.index("postponed")]["delay_s"] = 2
            await persist(self._tenant, "POST", "/messages", messages)
            self.sent.update(TYPES)

    async def _command(self):
        async for n in self._rounds():
            device = self._devices[n % len(self._devices)].name
            command = {"id": str(n), "method": "echo", "params": n, "two_way": True, "ttl_s": 3600}
            await persist(self._tenant, "POST", f"/devices/{device}/commands", command)
            self.sent["commands"] += 1
