"""Nodes about originators, relations and customers."""

from typing import Any

from headway.rules.nodes.relations import DEPTH_MAX
from headway.thingsboard.draft import AlwaysFails, Draft, kept, maps
from headway.thingsboard.exports import Fields
from headway.thingsboard.nodes.routing import verdicts

KINDS = {kind.upper(): kind for kind in ("device", "asset", "customer", "tenant")}

_DIRECTIONS = {"FROM": "from", "TO": "to"}
_REVERSED = {"FROM": "to", "TO": "from"}


def _never_found(kind: str) -> AlwaysFails:
    return AlwaysFails(f"Headway has no entities of the kind {kind[:40]}")


def _kind(config: Fields) -> str:
    if (kind := config.text("entityType")) and kind not in KINDS:
        raise _never_found(kind)
    return config.choice("entityType", KINDS)


def related(query: Fields) -> dict[str, Any]:
    """A filter's `negate` is left out, as ThingsBoard's nodes do not read it."""
    filters, unknown = [], list[str]()
    for each in query.parts("filters"):
        named = each.texts("entityTypes")
        kinds = [KINDS[kind] for kind in named if kind in KINDS]
        if named and not kinds:
            unknown += named
            continue
        given = {"type": each.text("relationType"), "kinds": kinds}
        filters.append({key: value for key, value in given.items() if value})
    if unknown and not filters:
        raise _never_found(unknown[0])
    depth = query.number("maxLevel", 0 if "maxLevel" in query.nulls else 1)
    return {
        "direction": query.choice("direction", _DIRECTIONS),
        "depth": depth if 0 < depth < DEPTH_MAX else DEPTH_MAX,
        "last_level_only": query.flag("fetchLastLevelOnly") or None,
        "filters": filters if filters and all(filters) else None,
    }


def _named(config: Fields) -> dict[str, Any]:
    kind = _kind(config)
    return {"kind": kind, "name": None if kind == "tenant" else config.text("entityNamePattern")}


@maps("TbChangeOriginatorNode")
def change_originator(node: Draft) -> None:
    config, source = node.config, node.config.text("originatorSource")
    if source == "ALARM_ORIGINATOR":
        node.differs("it does nothing, as a message about an alarm already has its originator")
        node.step("pass")
        return
    who: dict[str, Any] = {"entity": source.lower()}
    if source == "RELATED":
        who = related(config.part("relationsQuery"))
        node.note("of several related entities it takes the nearest, and then the first by name")
    elif source == "ENTITY":
        named = _named(config)
        who = {"entity": "named", **named} if named["name"] is not None else {"entity": "tenant"}
    node.step("change_originator", **who, keep_names=True)


def _direction(node: Draft, was_reversed: bool) -> str:
    return node.config.choice("direction", _REVERSED if was_reversed else _DIRECTIONS)


@maps("TbCheckRelationNode")
def check_relation(node: Draft) -> None:
    config, other = node.config, dict[str, str]()
    if config.flag("checkForSingleEntity"):
        if (kind := config.text("entityType")) and kind not in KINDS:
            node.differs(f"{_never_found(kind)}, so it always takes False")
            node.step("pass", {"success": node.to("False")})
            return
        id = config.id("entityId")
        other = {"kind": _kind(config), "name": node.named(id) or id}
        if not node.named(id):
            node.differs(f"it looks for an entity named {id}; name it with `--map {id}=NAME`")
    node.step(
        "check_relation",
        verdicts(node),
        direction=_direction(node, node.version == 0),
        relation=config.text("relationType"),
        **other,
    )


def _relation(node: Draft) -> dict[str, Any]:
    config = node.config
    type = config.text("relationType") or config.text("relationTypePattern")
    cached = "entityCacheExpiration" in config.values.keys() | config.nulls
    return {
        "direction": _direction(node, node.version == 0 and cached),
        "relation": type,
        "unresolved": kept(type, config.text("entityNamePattern")),
    }


@maps("TbCreateRelationNode")
def create_relation(node: Draft) -> None:
    config, following = node.config, node.to("Success")
    other, create = _named(config), config.flag("createEntityIfNotExists")
    if config.flag("changeOriginatorToRelatedEntity"):
        following = node.step(
            "change_originator", part="originator", entity="named", **other, keep_names=True
        )
    has_profile = create and other["kind"] in ("device", "asset")
    node.step(
        "create_relation",
        {"success": following},
        **_relation(node),
        **other,
        create=create or None,
        profile=config.text("entityTypePattern") or None if has_profile else None,
        replace=config.flag("removeCurrentRelations") or None,
    )


@maps("TbDeleteRelationNode")
def delete_relation(node: Draft) -> None:
    other = _named(node.config) if node.config.flag("deleteForSingleEntity") else {}
    if other:
        node.differs("it succeeds also where the other entity does not exist")
    node.step("delete_relation", **_relation(node), **other)


@maps("TbAssignToCustomerNode")
def assign(node: Draft) -> None:
    name = node.config.text("customerNamePattern")
    create = node.config.flag("createCustomerIfNotExists")
    node.step("assign", customer=name, create=create or None, unresolved=kept(name))


@maps("TbUnassignFromCustomerNode")
def unassign(node: Draft) -> None:
    node.step("unassign")


@maps("TbMsgCountNode")
def count(node: Draft) -> None:
    key = f"{node.config.text('telemetryPrefix', 'messageCount')}_headway"
    node.differs(
        f"it counts for all servers, as {key!r}; it gives no zeros and no metadata `delta`"
    )
    interval_s = node.config.number("interval") or 1
    counter = node.step(
        "count", part="count", key=key, interval_s=interval_s, message_type="telemetry"
    )
    node.step("change_originator", {"success": counter}, entity="tenant")
