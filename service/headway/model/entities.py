"""The kinds of entity, and the relations between entities."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from headway.model.errors import Invalid
from headway.model.names import NAME_LENGTH_MAX, check_name, entity_key, split_entity_key

CUSTOMER, TENANT = "customer", "tenant"
EntityKind = Literal["device", "asset", "customer", "tenant"]
Scope = Literal["client", "shared", "server"]
# Every node holds every entity's details.
DETAILS_MAX = 2000


class Entity(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: EntityKind = "device"
    name: str

    def __post_init__(self) -> None:
        check_name(self.name, "name")

    @classmethod
    def of(cls, key: str) -> "Entity":
        kind, name = split_entity_key(key)
        return cls(kind=kind, name=name)  # type: ignore[arg-type]

    @property
    def key(self) -> str:
        return entity_key(self.kind, self.name)


class Link(NamedTuple):
    """A relation, by the keys of its ends."""

    source: str
    type: str
    target: str


class Relation(Struct, frozen=True, forbid_unknown_fields=True):
    source: Entity = field(name="from")
    type: str
    target: Entity = field(name="to")

    @classmethod
    def of(cls, source: str, type: str, target: str) -> "Relation":
        return cls(Entity.of(source), type, Entity.of(target))

    def link(self) -> Link:
        if self.source == self.target:
            raise Invalid(f"the {describe(self.source.key)} cannot be related to itself")
        return Link(self.source.key, check_name(self.type, "type"), self.target.key)


class EntityChange(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is; a null customer is none."""

    profile: str | None = None
    label: Annotated[str, Meta(max_length=NAME_LENGTH_MAX)] | None = None
    details: Annotated[dict[str, str], Meta(description="Such as an address.")] | None = None
    customer: str | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.profile is not None:
            check_name(self.profile, "profile")
        if isinstance(self.customer, str):
            check_name(self.customer, "customer")
        if self.details and sum(map(len, [*self.details, *self.details.values()])) > DETAILS_MAX:
            raise Invalid(f"details may have {DETAILS_MAX:,} characters; use attributes for more")

    def columns(self) -> dict[str, Any]:
        """As `store.devices.import_devices` takes them."""
        details = {"label": self.label, "more": self.details}
        given = {name: value for name, value in details.items() if value is not None}
        return {"details": given} | ({"profile": self.profile} if self.profile else {})


def check_kind(key: str, tenant: str) -> str:
    """A tenant is an entity too, and the only one of its kind."""
    kind, name = split_entity_key(key)
    if kind == TENANT and name != tenant:
        raise Invalid(f"the only entity of the kind tenant is {tenant!r}, not {name!r}")
    return key


def assignment_of(entity: str) -> Link:
    """An entity has one customer at most, so the link's key leaves the customer out."""
    return Link(entity, "", "")


def describe(key: str) -> str:
    kind, name = split_entity_key(key)
    return f"{kind} {name!r}"


class Loaded(Struct, array_like=True, gc=False):
    """An item in the body of a `load` record: telemetry, or with a scope attributes."""

    ts: int
    scope: Scope | None
    values: Raw
