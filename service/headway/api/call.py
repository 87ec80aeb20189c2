"""What a handler is given: the node, the caller and the tenant."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

from aiohttp import web
from sqlalchemy import Connection

from headway.engine.context import Context
from headway.engine.directory import Key, Tenant
from headway.ingress.admission import Admission
from headway.model.errors import NotFound
from headway.store import audit

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Services:
    context: Context
    admission: Admission
    admin_token: str = field(repr=False)
    is_ready: Callable[[], bool]
    edit_locks: WeakValueDictionary[int, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    streams: Counter[int] = field(default_factory=Counter)
    """Open event streams, by tenant."""


@dataclass(slots=True)
class Call:
    request: web.Request
    services: Services
    key: Key | None = None
    """The tenant's key that was shown; None for the admin, and on an open route."""
    found: Tenant | None = None
    status: int = 200
    """A handler may set another of its route's `statuses`."""

    @property
    def context(self) -> Context:
        return self.services.context

    @property
    def tenant(self) -> Tenant:
        if self.found is None:
            raise NotFound(f"there is no tenant {self.request.match_info['tenant']!r}")
        return self.found

    @property
    def actor(self) -> str:
        return "admin" if self.key is None else f"key:{self.key.name}"

    def now_ms(self) -> int:
        return self.context.clock.now_ms()

    def audit_entry(self, action: str, target: str = "", detail: str = "") -> audit.Change:
        return audit.Change(self.now_ms(), self.actor, action, target, detail)

    async def change(
        self, action: str, target: str, query: Callable[[Connection], T], detail: str = ""
    ) -> T:
        """Change the registry, audit that in the same transaction, and tell every node."""
        tenant, entry = self.tenant.id, self.audit_entry(action, target, detail)

        def audited(connection: Connection) -> T:
            result = query(connection)
            audit.record(connection, tenant, entry)
            return result

        result = await self.context.store.write(audited)
        await self.context.directory.changed()
        return result

    async def audit(self, action: str, target: str = "", detail: str = "") -> None:
        """Record something that was done outside the registry."""
        entry = self.audit_entry(action, target, detail)
        await self.context.store.reserved.write(audit.record, self.tenant.id, entry)
