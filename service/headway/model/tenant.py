"""A tenant's settings. All but `partitions` change live."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.lanes import PRIORITY_MAX, Lane

Seconds = Annotated[float, Meta(gt=0, le=10 * 366 * 86400)]
Rate = Annotated[float, Meta(gt=0)]


class LaneSettings(Struct, frozen=True, forbid_unknown_fields=True):
    backlog_max: Annotated[int, Meta(ge=1)] | None = None
    when_full: Literal["reject", "drop_oldest"] = "reject"
    ttl_s: Seconds | None = None
    tenant_rate_per_s: Rate | None = None
    device_rate_per_s: Rate | None = None


class TenantSettings(Struct, frozen=True, forbid_unknown_fields=True):
    partitions: Annotated[int, Meta(ge=1, le=256)] = 4
    weight: Annotated[float, Meta(ge=0.01, le=100)] = 1
    normal_share: Annotated[float, Meta(ge=0.01, le=0.99)] = 0.2
    levels: dict[str, Annotated[int, Meta(ge=0, le=PRIORITY_MAX)]] = {}
    high: LaneSettings = LaneSettings()
    normal: LaneSettings = LaneSettings()
    idempotency_window_s: Seconds = 86400
    dead_letter_retention_s: Seconds | None = None
    telemetry_retention_s: Seconds | None = None
    outbox_max: Annotated[int, Meta(ge=1)] = 100_000
    feed: bool = False
    shadow: bool = False
    script_time_limit_ms: Annotated[int, Meta(ge=10, le=5000)] = 500
    script_memory_limit_mb: Annotated[int, Meta(ge=2, le=256)] = 32
    isolate_scripts: bool = False

    def lane(self, lane: Lane) -> LaneSettings:
        return self.high if lane is Lane.HIGH else self.normal
