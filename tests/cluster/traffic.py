"""The ledger test's senders: one through HTTP with ids, and one straight to Kafka with none."""

import asyncio
import logging
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
from confluent_kafka import Producer

from headway.model.envelope import Envelopes
from headway.model.lanes import Lane
from headway.model.message import new_message

# Enough names that every partition has devices of both senders.
DEVICES = 30
PRIORITIES = (0, 0, 0, 1, 7)
BURST = 6000
"""Enough for commits that use COPY."""
PATIENCE_S = 180


async def persist(client, method, path, body=None):
    """Repeat a request until it is answered with anything but a 503."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                reply = await client.request(method, path, body)
                if reply.status != 503:
                    assert reply.status < 300, f"{method} {path}: {reply.status} {reply.text}"
                    return reply.json
                assert "Retry-After" in reply.headers
            await asyncio.sleep(0.2)


class Traffic:
    pause_s = 0.1

    def __init__(self, ledger, tenant, bootstrap):
        self._ledger, self._tenant = ledger, tenant
        self._encode = Envelopes(b"an outside producer has no secret").encode
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "partitioner": "murmur2",
                "message.timeout.ms": 0,
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 500,
                "logger": logging.Logger("quiet", logging.CRITICAL + 1),
            }
        )
        self._errors, self._tasks, self._stopping = [], [], False

    @asynccontextmanager
    async def flowing(self):
        """On leaving, every numbered message has been accepted."""
        self._tasks = [asyncio.create_task(each) for each in self._senders()]
        try:
            yield
            self._stopping = True
            await asyncio.gather(*self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
        assert await self.flush() == 0
        assert not self._errors, self._errors[0]

    def _senders(self):
        return [self._post(), self._trickle()]

    async def flush(self):
        return await asyncio.to_thread(self._producer.flush, PATIENCE_S)

    def require_flowing(self):
        for task in self._tasks:
            if task.done():
                task.result()

    def burst(self):
        for number in range(BURST):
            self._produce(f"kafka-{number % DEVICES}", 0)

    def _round(self, number, sender):
        priorities = (PRIORITIES[(number + n) % len(PRIORITIES)] for n in range(DEVICES))
        return [(f"{sender}-{n}", priority) for n, priority in enumerate(priorities)]

    async def _post(self):
        number = 0
        while not self._stopping:
            number += 1
            messages = []
            # Now and then a request that ingress writes in several slices.
            for device, priority in self._round(number, "http") * (1 if number % 20 else 15):
                body = self._ledger.next_body(device, priority)
                id = f"{priority}-{body['n']}"
                messages.append({"device": device, "priority": priority, "body": body, "id": id})
            await persist(self._tenant, "POST", "/messages", messages)
            await asyncio.sleep(self.pause_s)

    async def _trickle(self):
        number = 0
        while not self._stopping:
            number += 1
            for device, priority in self._round(number, "kafka"):
                self._produce(device, priority)
            self._producer.poll(0)
            await asyncio.sleep(self.pause_s)

    def _produce(self, device, priority):
        body = self._ledger.next_body(device, priority)
        message = new_message(device, "telemetry", body, time.time_ns() // 10**6, priority)
        topic = f"headway.{self._tenant.name}.{Lane.of(priority).label}"
        self._producer.produce(topic, self._encode(message), device, on_delivery=self._delivered)

    def _delivered(self, error, _):
        if error is not None:
            self._errors.append(error)
