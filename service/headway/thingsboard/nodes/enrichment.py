"""Nodes that add what is stored to a message."""

from typing import Any

from headway.thingsboard.draft import AlwaysFails, Draft, kept, maps
from headway.thingsboard.nodes.entities import related
from headway.thingsboard.nodes.shaping import PARTS
from headway.thingsboard.writing import Script

_LISTS = {
    "client": ("clientAttributeNames", "cs_"),
    "shared": ("sharedAttributeNames", "shared_"),
    "server": ("serverAttributeNames", "ss_"),
    "latest": ("latestTsKeyNames", ""),
}
_FIELDS = {"name": "name", "title": "name", "type": "profile", "label": "label"}
_FIELDS |= {"createdTime": "created", "id": "name", "id.id": "name"}

_FETCHED = "fetched:"
_HISTORY = """\
// %s
for (const key of Object.keys(metadata)) {
  if (!key.startsWith("fetched:")) continue;
  metadata[key.slice(8)] = JSON.stringify(%s);
  delete metadata[key];
}
return {metadata};
"""
_QUOTED = _HISTORY % ("ThingsBoard gives such a value in double quotes.", "metadata[key]")
_LISTED = _HISTORY % (
    "ThingsBoard gives an aggregate as a list.",
    "[{ts: Number(metadata.ts), value: Number(metadata[key])}]",
)


def _into(node: Draft) -> str | None:
    config = node.config
    in_body = config.flag("fetchToData") or not config.flag("addToMetadata", True)
    part = config.choice("fetchTo", PARTS, "DATA" if in_body else "METADATA")
    return "body" if part == "body" else None


def _fetch(node: Draft, type: str, wanted: dict[str, dict[str, str]], **fields: Any) -> None:
    wanted = {source: names for source, names in wanted.items() if names}
    if not wanted:
        node.step("pass")
        return
    texts = [text for names in wanted.values() for pair in names.items() for text in pair]
    fields = wanted | fields
    node.step(type, **fields, into=_into(node), unresolved=kept(*texts))


@maps("TbGetAttributesNode", "TbGetDeviceAttrNode")
def attributes(node: Draft) -> None:
    config, type = node.config, "enrich"
    wanted = {
        source: {key: prefix + key for key in config.texts(field)}
        for source, (field, prefix) in _LISTS.items()
    }
    fields: dict[str, Any] = {
        "required": config.flag("tellFailureIfAbsent") or None,
        "with_ts": config.flag("getLatestValueWithTs") or None,
    }
    if fields["with_ts"] and wanted["latest"] and not fields["required"]:
        node.differs("a key with no latest value is left out, not given as a null with a time")
    if node.type == "TbGetDeviceAttrNode":
        query, type = config.part("deviceRelationsQuery"), "enrich_related"
        only = {"type": query.text("relationType"), "profiles": query.texts("deviceTypes")}
        filter = {"kinds": ["device"]} | {key: value for key, value in only.items() if value}
        fields |= related(query) | {"filters": [filter]}
    _fetch(node, type, wanted, **fields)


def _mapping(node: Draft) -> dict[str, str]:
    config = node.config
    return (
        config.pairs("dataMapping") or config.pairs("attrMapping") or config.pairs("fieldsMapping")
    )


def _source(node: Draft) -> str:
    sources = {"ATTRIBUTES": "server", "LATEST_TELEMETRY": "latest", "FIELDS": "fields"}
    old = "LATEST_TELEMETRY" if node.config.flag("telemetry") else "ATTRIBUTES"
    return node.config.choice("dataToFetch", sources, old)


def _fields(node: Draft, names: dict[str, str], any_field: bool) -> list[dict[str, str]]:
    """Headway's fields with their new names, in as many maps as one field has names."""
    rounds: list[dict[str, str]] = [{}]
    for field, name in names.items():
        if field in ("id", "id.id"):
            node.differs(f"entities have no ids, so {name!r} holds the name")
        if not (own := _FIELDS.get(field, field if any_field else None)):
            node.differs(f"the field {field!r} is not fetched")
            continue
        if own in rounds[-1]:
            rounds.append({})
        rounds[-1][own] = name
    return rounds


def _fetch_fields(node: Draft, type: str, source: str, names: dict[str, str], **who: Any) -> None:
    first, *further = _fields(node, names, type == "enrich_related")
    following = node.to("Success")
    for fields in further:
        more = {source: fields, "into": _into(node), **who}
        following = node.step(type, {"success": following}, "more", **more)
    _fetch(node, type, {source: first}, routes={"success": following}, **who)


@maps("TbGetOriginatorFieldsNode")
def originator_fields(node: Draft) -> None:
    names = _mapping(node)
    if "label" in names and not node.config.flag("ignoreNullStrings"):
        node.differs('an empty label is left out, not given as "null"')
    if "createdTime" in names:
        node.differs("createdTime is the time of creation in Headway, and a number in a body")
    _fetch_fields(node, "enrich", "device", names)


@maps("TbGetTenantAttributeNode")
def tenant_attributes(node: Draft) -> None:
    if (source := _source(node)) == "server" and not node.chain.bundle.acts_as_tenant:
        _fetch(node, "enrich", {"tenant": _mapping(node)})  # This needs no query.
    else:
        _fetch(node, "enrich_related", {source: _mapping(node)}, entity="tenant")


@maps("TbGetCustomerAttributeNode", "TbGetRelatedAttributeNode")
def related_attributes(node: Draft) -> None:
    who: dict[str, Any] = {"entity": "customer"}
    if node.type == "TbGetRelatedAttributeNode":
        who = related(node.config.part("relationsQuery"))
    if (source := _source(node)) == "fields":
        _fetch_fields(node, "enrich_related", source, _mapping(node), **who)
    else:
        _fetch(node, "enrich_related", {source: _mapping(node)}, **who)


@maps("TbGetCustomerDetailsNode", "TbGetTenantDetailsNode")
def details(node: Draft) -> None:
    entity = "customer" if "Customer" in node.type else "tenant"
    names = {}
    for detail in map(str.lower, node.config.texts("detailsList")):
        if detail == "additional_info":
            names["description"] = f"{entity}_additionalInfo"
        else:
            names[detail] = f"{entity}_{detail}"
    _fetch_fields(node, "enrich_related", "fields", names, entity=entity)


@maps("TbGetTelemetryNode")
def history(node: Draft) -> None:
    config, keys = node.config, node.config.texts("latestTsKeyNames")
    fields: dict[str, Any] = {"keys": keys, "unresolved": kept(*keys), "ago": "now"}
    if config.flag("useMetadataIntervalPatterns"):
        fields |= {each: config.text(f"{each}IntervalPattern") for each in ("start", "end")}
    else:
        fields["from_s"] = config.seconds("startInterval", "startIntervalTimeUnit")
        fields["to_s"] = config.seconds("endInterval", "endIntervalTimeUnit")
        if fields["from_s"] < fields["to_s"]:
            raise AlwaysFails("its range ends before it starts")
    if not keys or fields.get("from_s", 1) == fields.get("to_s", 0):
        node.step("pass")
        return
    take = {"FIRST": "first", "ALL": "all"}.get(config.text("fetchMode"), "last")
    aggregate = config.text("aggregation", "NONE")
    if take == "all" and aggregate == "NONE":
        limit = config.number("limit")
        order = config.text("orderBy", "ASC").lower()
        node.step("history", **fields, order=order, limit=limit if 1 < limit < 1000 else None)
        return
    script = _QUOTED
    if take == "all":
        node.differs("the aggregate has the message's time, not the middle of the range")
        take, script = aggregate.lower(), _LISTED
    shaped = node.step("transform", part="shape", script=Script(script))
    node.step("history", {"success": shaped}, **fields, take=take, prefix=_FETCHED)
