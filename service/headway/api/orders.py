"""Asking a device's engine to change something."""

from typing import Any

from headway.api.call import Call
from headway.model.entities import describe
from headway.model.errors import NotFound
from headway.model.signals import built_in

ORDER_STATUSES = (200, 202)


async def require_device(call: Call, device: str) -> None:
    if device not in call.tenant.devices:
        await call.context.directory.refresh()
    if device not in call.tenant.devices:
        raise NotFound(f"there is no {describe(device)}")


async def order(call: Call, entity: str, type: str, body: Any) -> None:
    """Once this returns, the change will happen."""
    admission = call.services.admission
    await admission.admit(call.tenant, built_in(entity, type, body, admission.now()))
