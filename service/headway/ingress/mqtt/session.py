"""What is the same for every client that has been let in."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ClassVar, TypeVar

from headway.ingress.mqtt.connection import Connection
from headway.ingress.mqtt.decode import Properties
from headway.ingress.mqtt.downlink import Outgoing
from headway.ingress.mqtt.window import Ticket
from headway.ingress.mqtt.wire import V5, Reason
from headway.ingress.outages import told
from headway.model.errors import Forbidden, HeadwayError, NotFound, Throttled, TryLater

# What a request counts for in the window, which so holds 256 of them.
_REQUEST_BYTES = 64 << 10
_REASONS = {NotFound: Reason.BAD_TOPIC, Forbidden: Reason.NOT_AUTHORIZED}

T = TypeVar("T")


class Session(ABC):
    __slots__ = ("connection", "subscriptions")
    filters: ClassVar[frozenset[str]]

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.subscriptions: dict[str, int] = {}
        """The QoS of each filter, the newest last."""

    @abstractmethod
    def publish(
        self, ticket: Ticket, topic: bytes, properties: Properties | None, payload: bytes
    ) -> None:
        """The publish is acknowledged on return, unless its ticket has been given more waits."""

    @abstractmethod
    def refuse(self, ticket: Ticket, error: HeadwayError, payload: bytes) -> None: ...

    @abstractmethod
    def end(self) -> None: ...

    def heard(self) -> None:  # noqa: B027
        """Bytes have arrived."""

    def held(self) -> None:  # noqa: B027
        """The client is silent only because it is being held back."""

    def subscriptions_changed(self) -> None:  # noqa: B027
        """Called once the client has its answer."""

    def subscribe(self, filter: str, qos: int) -> int:
        if filter not in self.filters:
            return Reason.BAD_FILTER
        self.subscriptions.pop(filter, None)
        granted = self.subscriptions[sys.intern(filter)] = min(qos, 1)
        return granted

    def unsubscribe(self, filter: str) -> int:
        known = self.subscriptions.pop(filter, None) is not None
        return Reason.SUCCESS if known else Reason.NO_SUBSCRIPTION

    def answer(self, topic: str, payload: bytes, number: str | None = None) -> None:
        """An answer needs no subscription, but takes the QoS of one."""
        filter, topic = (f"{topic}/+", f"{topic}/{number}") if number else (topic, topic)
        self.connection.downlink.send(Outgoing(topic, payload, self.subscriptions.get(filter, 1)))

    def tell(self, ticket: Ticket, error: HeadwayError) -> bool:
        """Put an error in the publish's acknowledgement, if there is a place for it."""
        connection = self.connection
        if connection.version != V5 or not ticket.packet_id:
            return False
        other = Reason.FAILURE if isinstance(error, TryLater) else Reason.BAD_PAYLOAD
        cause = connection.downlink.fitted(told(error)) if connection.downlink.wants_causes else ""
        connection.window.fail(ticket, _REASONS.get(type(error), other), cause)
        return True

    def start(
        self, ticket: Ticket, payload: bytes, work: Coroutine[Any, Any, None], alone: bool = False
    ) -> None:
        """Acknowledge after `work`. If it runs `alone`, later packets wait for it."""
        connection = self.connection
        ticket.waits += 1
        if alone:
            connection.wait_for(self._finish(ticket, payload, work))
        else:
            connection.window.charge(ticket, _REQUEST_BYTES)
            connection.endpoint.spawn(connection, self._finish(ticket, payload, work))

    async def patiently(
        self, attempt: Callable[[], Awaitable[T]], upon: type[TryLater] = Throttled
    ) -> T:
        """Try until it works or the client has gone."""
        while True:
            try:
                return await attempt()
            except upon as error:
                if not self.connection.is_open:
                    raise
                await asyncio.sleep(min(error.retry_after_s, 1))

    async def _finish(self, ticket: Ticket, payload: bytes, work: Awaitable[None]) -> None:
        connection = self.connection
        try:
            await work
        except TryLater as error:
            connection.hang_up(Reason.UNAVAILABLE, told(error))
        except HeadwayError as error:
            self.refuse(ticket, error, payload)
        except BaseException:
            connection.hang_up(Reason.FAILURE, "the server failed")
            raise
        finally:
            connection.window.settle(ticket)
            connection.flush()
