"""One destination of one tenant, as all of an engine's partitions share it."""

import asyncio
import logging
from itertools import count
from typing import TYPE_CHECKING

from headway.engine.delivery.breaker import Breaker
from headway.engine.delivery.failure import AttemptFailed, CallFailed
from headway.engine.delivery.filling import Filled, fill
from headway.engine.delivery.senders import Sender, client_for, connection_of
from headway.engine.delivery.tracing import calling
from headway.engine.delivery.vault import Vault
from headway.engine.directory import Tenant
from headway.engine.letters import storable
from headway.model.errors import TryLater
from headway.model.lanes import Lane
from headway.rules.calls import Answer, Request

if TYPE_CHECKING:
    from headway.engine.delivery.backlog import Backlog
    from headway.engine.delivery.hub import Hub

SENDERS_MAX = 16
STARTS_PER_SLICE = 8  # About a millisecond of the loop.

log = logging.getLogger(__name__)


class Destination:
    def __init__(self, hub: "Hub", tenant: Tenant, name: str) -> None:
        self.tenant = tenant
        self.name = name
        self.backlogs: list[Backlog] = []
        self.breaker = Breaker()
        self.error = ""
        """Of the last attempt that is to be made again."""
        self.tickets = count()
        self._hub = hub
        self._vault = Vault(hub.context, tenant)
        self._loop = asyncio.get_running_loop()
        self._senders: dict[tuple[object, ...], Sender] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._normal_credit = 0.0
        self._pump_is_due = False

    def is_down(self) -> bool:
        return self.breaker.is_down(self._loop.time())

    def pump_soon(self) -> None:
        if not self._pump_is_due:
            self._pump_is_due = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        """Start every call that may start."""
        self._pump_is_due = False
        for _ in range(STARTS_PER_SLICE):
            ready = [backlog for backlog in self.backlogs if backlog.is_ready()]
            if not ready:
                return
            backlog = min(ready, key=lambda each: each.ready[0])
            normal = [each for each in ready if each.lane is Lane.NORMAL]
            contested = backlog.lane is Lane.HIGH and bool(normal)
            if contested and self._normal_credit >= 1:
                backlog = min(normal, key=lambda each: each.ready[0])
            if backlog.expire_first():
                continue
            if not self._has_room(backlog.ready[0].request.policy.concurrency):
                return
            if contested:
                share = self.tenant.settings.normal_share
                self._normal_credit += share - (backlog.lane is Lane.NORMAL)
            backlog.start_first()
        self.pump_soon()

    async def attempt(self, id: str, entity: str, request: Request) -> Answer:
        probe = self.breaker.is_open
        try:
            with calling(self._hub.tracer, self.tenant.name, self.name, request) as traced:
                answer = await self._send(id, traced)
        except AttemptFailed as failure:
            if not (self.breaker.is_open or any(each.retrying for each in self.backlogs)):
                log.warning("%s: calls to %s fail: %s", self.tenant.name, self.name, failure.cause)
            was_open, self.error = self.breaker.is_open, failure.cause
            probe = probe and was_open
            self.breaker.failed(entity, probe, failure.retry_after_s, self._loop.time())
            if self.breaker.is_open and not was_open:
                for backlog in self.backlogs:
                    backlog.trouble_changed()
            raise
        except CallFailed:
            self._answered()
            raise
        self._answered()
        return answer

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        while self._senders:
            self._hub.dispose(self._senders.popitem()[1].close())

    def _answered(self) -> None:
        recovered = self.breaker.is_open
        self.breaker.answered(self._loop.time())
        if recovered:
            for backlog in self.backlogs:
                backlog.retry_now()
                backlog.trouble_changed()

    def _has_room(self, concurrency: int) -> bool:
        if self._loop.time() < self.breaker.not_before:
            if self._timer is None:
                self._timer = self._loop.call_at(self.breaker.not_before + 0.001, self._wake)
            return False
        under_way = sum(backlog.under_way for backlog in self.backlogs)
        return under_way < (1 if self.breaker.is_open else concurrency)

    def _wake(self) -> None:
        self._timer = None
        self._pump()

    async def _send(self, id: str, request: Request) -> Answer:
        client, call = await client_for(request.kind), await fill(id, request, self._vault)
        try:
            async with asyncio.timeout(call.timeout_s):
                return await self._sender(client, call).send(call)
        except CallFailed as error:
            failure = error
        except TimeoutError:
            failure = AttemptFailed(f"there was no answer within {call.timeout_s:g} s")
        except OSError as error:
            failure = AttemptFailed(f"the connection failed: {error}")
        except TryLater:
            raise
        except Exception as error:
            failure = CallFailed(f"{type(error).__name__}: {error}")
            # No traceback: its text could hold a secret.
            log.error("a %s call met a bug: %s", request.kind, call.redacted_cause(failure.cause))
        failure.cause = storable(call.redacted_cause(failure.cause))
        raise failure from None

    def _sender(self, client: type[Sender], call: Filled) -> Sender:
        key = (client, *connection_of(call))
        sender = self._senders.pop(key, None) or client(self._hub.guard, self._hub.context.settings)
        self._senders[key] = sender
        if len(self._senders) > SENDERS_MAX:
            self._hub.dispose(self._senders.pop(next(iter(self._senders))).close())
        return sender
