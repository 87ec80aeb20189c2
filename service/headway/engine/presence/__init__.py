"""Judging which devices are offline: late if need be, but never false."""

from headway.engine.directory import Tenant
from headway.model.device import DEFAULT_PROFILE, NO_PROFILE, Profile
from headway.model.names import DEVICE, split_entity_key

STALL_MS = 3000
"""A node whose reports pause for this long was not reachable meanwhile."""


def profile_of(tenant: Tenant, name: str) -> Profile:
    """A device that is not yet known is about to be made, with the default profile."""
    if split_entity_key(name)[0] != DEVICE:  # An asset is never offline.
        return NO_PROFILE
    device = tenant.devices.get(name)
    return tenant.profiles.get(device.profile if device else DEFAULT_PROFILE, NO_PROFILE)


def timeout_ms_of(tenant: Tenant, name: str) -> int:
    """The silence after which a device is offline, or 0 if it never is."""
    if name in tenant.own_timeouts and split_entity_key(name)[0] == DEVICE:
        return tenant.own_timeouts[name]
    return round((profile_of(tenant, name).offline_timeout_s or 0) * 1000)
