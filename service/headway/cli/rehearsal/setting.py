"""What a rehearsal's tenant has at its start, and how the outside answers."""

from http import HTTPStatus
from typing import Annotated, Any

from msgspec import Meta, Struct, json

from headway.model.device import DEFAULT_PROFILE, Profile
from headway.model.entities import Scope
from headway.model.tenant import TenantSettings


class Device(Struct, frozen=True):
    profile: str = DEFAULT_PROFILE
    attributes: dict[Scope, dict[str, Any]] = {}


class Setting(Struct, frozen=True, kw_only=True):
    start_ms: int
    settings: TenantSettings
    profiles: dict[str, Profile]
    devices: dict[str, Device]
    tenant_attributes: dict[str, Any]


class Answer(Struct, frozen=True):
    """The outcome of a call, once its retries are over."""

    status: Annotated[int, Meta(ge=100, le=599)] = 200
    body: Any = {}
    headers: dict[str, str] = {}
    error: str | None = None

    def failure(self) -> str | None:
        return self.error or (None if self.status // 100 == 2 else f"answered {self.status}")

    def metadata(self, is_http: bool) -> dict[str, str]:
        if self.error or not is_http:
            return {}
        known = next((status for status in HTTPStatus if status == self.status), None)
        name, reason = (known.name, known.phrase) if known else (str(self.status), "")
        metadata = {"status": name, "statusCode": str(self.status), "statusReason": reason}
        if self.failure():
            text = self.body if isinstance(self.body, str) else json.encode(self.body).decode()
            metadata["error_body"] = text
        return self.headers | metadata
