"""Writing to a tenant's own Kafka.

A broker tells its client where to connect next. librdkafka's binding has no say in that, so this
uses aiokafka, all of whose connections pass through one function.
"""

import asyncio
import logging
import re
import secrets
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import aiokafka  # type: ignore[import-untyped]
import aiokafka.client  # type: ignore[import-untyped]
from aiokafka.conn import create_conn  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError, KafkaTimeoutError, UnknownTopicOrPartitionError  # type: ignore[import-untyped]

from headway.engine.delivery.failure import AttemptFailed, Blocked, CallFailed
from headway.engine.delivery.filling import Filled
from headway.engine.delivery.guard import Guard, check_topic
from headway.engine.delivery.senders.tls import context_for
from headway.model.settings import Settings
from headway.rules.call_builder import host_and_port, server_url
from headway.rules.calls import Answer

STOP_S = 1

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_CLIENT_ID = "headway-call-"
_clients: WeakValueDictionary[str, "Client"] = WeakValueDictionary()

# It would fill the operator's log with tenants' troubles, and at debug level with passwords.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


async def _guarded_create_conn(host: str, port: int, **options: Any) -> Any:
    if not options["client_id"].startswith(_CLIENT_ID):
        return await create_conn(host, port, **options)
    return await _clients[options["client_id"]].connect(host, port, options)


aiokafka.client.create_conn = _guarded_create_conn


class Client:
    def __init__(self, guard: Guard, settings: Settings) -> None:
        self._guard = guard
        self._prefix = settings.topic_prefix
        self._id = _CLIENT_ID + secrets.token_hex(8)
        self._opening = asyncio.Lock()
        self._producer: Any = None
        self._texts: dict[str, str] = {}
        self._trouble: Exception | None = None
        """Why the last connection failed, which aiokafka only logs."""
        _clients[self._id] = self

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await _stop(producer)

    async def send(self, call: Filled) -> Answer:
        topic, shown = call.text("topic"), call.shown("topic")
        if not _TOPIC.fullmatch(topic):
            raise CallFailed(f"{shown[:80]!r} cannot be the name of a topic")
        check_topic(topic, self._prefix)
        headers = [
            (n, v.encode()) for n, v in (call.headers | {"idempotency-key": call.id}).items()
        ]
        producer = None
        try:
            async with self._opening:
                producer = self._producer = self._producer or await self._start(call)
            written = await producer.send_and_wait(
                topic,
                call.text("body").encode(),
                call.text("key").encode() or None,
                None,
                None,
                headers,
            )
        except UnknownTopicOrPartitionError:
            raise AttemptFailed(f"there is no topic {shown!r}") from None
        except KafkaError as error:
            cause = self._trouble or error
            if isinstance(cause, Blocked):
                raise cause from None
            transient = error.retriable or isinstance(error, KafkaTimeoutError)
            if not transient and producer is self._producer:
                await self.close()  # Some errors leave an idempotent producer useless.
            kind = AttemptFailed if transient else CallFailed
            raise kind(f"Kafka did not take the record: {cause}") from None
        return Answer(
            {"topic": shown, "partition": str(written.partition), "offset": str(written.offset)}
        )

    async def connect(self, host: str, port: int, options: dict[str, Any]) -> Any:
        try:
            if options["ssl_context"] is not None:
                options["ssl_context"] = await context_for(self._texts, host)
            connection = await self._guard.reach(
                host, port, partial(create_conn, port=port, **options)
            )
        except (CallFailed, OSError, KafkaError) as error:
            self._trouble = error
            raise OSError(str(error)) from None
        self._trouble = None
        return connection

    async def _start(self, call: Filled) -> Any:
        try:
            servers = [
                host_and_port(f"kafka://{s.strip()}") for s in call.text("servers").split(",")
            ]
        except ValueError as error:
            raise CallFailed(f"servers: {error}") from None
        self._texts, tls, login = call.texts, call.options["tls"], "username" in call.texts
        producer = aiokafka.AIOKafkaProducer(
            bootstrap_servers=[server_url("", *server).removeprefix("://") for server in servers],
            client_id=self._id,
            enable_idempotence=True,
            # Under the call's own limit, so that the error names its cause.
            request_timeout_ms=max(1, int(call.timeout_s * 800)),
            security_protocol=("SASL_" if login else "") + ("SSL" if tls else "PLAINTEXT"),
            ssl_context=await context_for(call.texts) if tls else None,
            sasl_mechanism=call.options["sasl"],
            sasl_plain_username=call.text("username"),
            sasl_plain_password=call.text("password"),
        )
        try:
            await self._check_brokers(producer.client)
            await producer.start()
        except BaseException:
            await _stop(producer)
            raise
        return producer

    async def _check_brokers(self, client: Any) -> None:
        """Name a blocked broker at once; aiokafka would keep trying it until its time is up."""
        await client.bootstrap()
        for broker in client.cluster.brokers():
            with suppress(AttemptFailed):
                await self._guard.resolve(broker.host, broker.port)


async def _stop(producer: Any) -> None:
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(STOP_S):
            await producer.stop()
    await producer.client.close()
