"""Who may call a route."""

import hmac
from enum import StrEnum

from headway.api.call import Call
from headway.api.problems import BY_ADMIN
from headway.engine.directory import Key
from headway.model.device import hash_token
from headway.model.errors import Forbidden, NotFound, Unauthorized


class Access(StrEnum):
    OPEN = "open"
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


async def authorize(call: Call, access: Access) -> None:
    """Fill in the call's key and tenant, or refuse it.

    Under another tenant's path a key gets the answer that an unknown key gets, whether or not
    that tenant exists.
    """
    if access is Access.OPEN:
        return
    scheme, _, token = call.request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("send a key or the admin token as 'Authorization: Bearer ...'")
    shown, admin_token = hash_token(token.strip()), call.services.admin_token
    is_admin = bool(admin_token) and hmac.compare_digest(shown, hash_token(admin_token))
    call.request[BY_ADMIN] = is_admin
    name = call.request.match_info.get("tenant")
    if name is None and is_admin:
        return

    directory = call.context.directory

    def look_up() -> Key | None:
        if name is None:
            call.found = next((t for t in directory.tenants.values() if shown in t.keys), None)
        else:
            call.found = directory.tenants.get(name)
        return call.found.keys.get(shown) if call.found else None

    key = look_up()
    if call.found is None or not (key or is_admin):
        await directory.refresh()  # another node may have made it a moment ago
        key = look_up()
    if is_admin:
        if access is not Access.ADMIN and not call.found:
            raise NotFound(f"there is no tenant {name!r}")
        return
    if key is None:
        whose = "a tenant" if name is None else "this tenant"
        raise Unauthorized(f"the token is neither a key of {whose} nor the admin token")
    if access is Access.ADMIN:
        raise Forbidden("this route needs the admin token")
    if access is Access.WRITE and key.read_only:
        raise Forbidden(f"the key {key.name!r} is read-only")
    call.key = key
