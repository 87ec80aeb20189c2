"""Publishing to an MQTT broker, with Paho driven by the event loop."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from headway.engine.delivery.failure import AttemptFailed, CallFailed
from headway.engine.delivery.filling import Filled
from headway.engine.delivery.guard import Guard
from headway.engine.delivery.senders.tls import context_for
from headway.model.settings import Settings
from headway.rules.calls import Answer

KEEP_ALIVE_S = 30

_VERSIONS = {"5": paho.MQTTv5, "3.1.1": paho.MQTTv311, "3.1": paho.MQTTv31}
# Unspecified, unavailable, busy, over a quota, and connecting too often.
_TRANSIENT = {0x80, 0x88, 0x89, 0x97, 0x9F}
_connect_threads = ThreadPoolExecutor(32, "mqtt connect")


class Client:
    def __init__(self, guard: Guard, settings: Settings) -> None:
        self._guard = guard
        self._opening = asyncio.Lock()
        self._connection: _Connection | None = None

    async def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    async def send(self, call: Filled) -> Answer:
        async with self._opening:
            if self._connection is None or self._connection.closed:
                server = call.text("host"), call.options["port"]
                self._connection = await self._guard.reach(*server, partial(_connect, call))
            connection = self._connection
        try:
            await connection.publish(call)
        except asyncio.CancelledError:
            # Its time is up: the next attempt must not wait behind it on a dead connection.
            connection.close()
            raise
        return Answer()


async def _connect(call: Filled, address: str) -> "_Connection":
    options, suffix = call.options, secrets.token_hex(6)
    name = options["client_id"] or "headway"
    if options["client_id_suffix"] or not options["client_id"]:
        name = f"{name}-{suffix}"
    client = paho.Client(
        CallbackAPIVersion.VERSION2,
        name,
        protocol=_VERSIONS[options["version"]],
        reconnect_on_failure=False,
    )
    client.connect_timeout = call.timeout_s
    if "username" in call.texts:
        client.username_pw_set(call.text("username"), call.texts.get("password"))
    if options["tls"]:
        client.tls_set_context(await context_for(call.texts, call.text("host")))
    await asyncio.get_running_loop().run_in_executor(
        _connect_threads, client.connect, address, options["port"], KEEP_ALIVE_S
    )
    connection = _Connection(client)
    try:
        await connection.acknowledgement(_CONNECT, "the connection")
    except BaseException:
        connection.close()
        raise
    return connection


_CONNECT = 0
"""In place of a packet's id."""


class _Connection:
    def __init__(self, client: paho.Client) -> None:
        self.closed = False
        self._client = client
        self._loop = loop = asyncio.get_running_loop()
        self._waiting: dict[int, asyncio.Future[ReasonCode | None]] = {}
        self._socket: Any = client.socket()
        if self._socket is None:
            raise AttemptFailed("the broker closed the connection")
        self._number = number = self._socket.fileno()
        client.on_connect = lambda _, __, flags, reason, ___: self._answered(_CONNECT, reason)
        client.on_publish = lambda _, __, id, reason, ___: self._answered(id, reason)
        client.on_socket_register_write = lambda *_: loop.add_writer(number, self._write)
        client.on_socket_unregister_write = self._written
        client.on_socket_close = lambda *_: self._let_go()
        loop.add_reader(number, self._read)
        loop.add_writer(number, self._write)
        self._timer = loop.call_later(KEEP_ALIVE_S / 4, self._keep_alive)

    async def publish(self, call: Filled) -> None:
        options, properties = call.options, None
        if options["version"] == "5":
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.UserProperty = ("idempotency-key", call.id)
        payload = call.text("body").encode()
        try:
            sent = self._client.publish(
                call.text("topic"), payload, options["qos"], options["retain"], properties
            )
        except ValueError as error:
            raise CallFailed(f"topic: {error}") from None
        await self.acknowledgement(sent.mid, "the message")

    async def acknowledgement(self, id: int, what: str) -> None:
        reason = None
        if not self.closed:
            self._waiting[id] = self._loop.create_future()
            reason = await self._waiting[id]
        if reason is None:
            raise AttemptFailed("the broker closed the connection")
        if reason.is_failure:
            kind = AttemptFailed if reason.value in _TRANSIENT else CallFailed
            raise kind(f"the broker refused {what}: {reason}")

    def close(self) -> None:
        if not self.closed:
            self._client.disconnect()
            self._write()
            self._let_go()
            self._socket.close()

    def _read(self) -> None:
        try:
            self._client.loop_read()
            # TLS may hold decrypted bytes of which the selector knows nothing.
            while not self.closed and hasattr(self._socket, "pending") and self._socket.pending():
                self._client.loop_read()
        except Exception:  # Paho raises many types on a packet that is not MQTT.
            self.close()

    def _write(self) -> None:
        self._client.loop_write()
        if not self._client.want_write():
            self._written()

    def _written(self, *_: object) -> None:
        if not self.closed:
            self._loop.remove_writer(self._number)

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(KEEP_ALIVE_S / 4, self._keep_alive)
        self._client.loop_misc()

    def _answered(self, id: int, reason: ReasonCode | None) -> None:
        if (waiting := self._waiting.pop(id, None)) and not waiting.done():
            waiting.set_result(reason)

    def _let_go(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._timer.cancel()
        self._loop.remove_reader(self._number)
        self._loop.remove_writer(self._number)
        self._client.on_socket_register_write = lambda *_: None
        for id in list(self._waiting):
            self._answered(id, None)
