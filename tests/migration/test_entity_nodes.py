"""The imported nodes that work with originators, relations and customers."""

import pytest

from headway.store.tables.entities import propagated_alarms
from tests.migration.exports import (
    DETAILS,
    chain,
    imported,
    node,
    numeric,
    profile,
    retyping,
    rule,
    running,
    script,
)
from tests.migration.test_nodes import OUTCOMES, SAVE, VERDICTS
from tests.support.waiting import eventually
from tests.support.world import simulated

SITE = {"entityType": "ASSET", "entityNamePattern": "$[site]", "relationType": "Contains"}
MAKE = SITE | {"createEntityIfNotExists": True, "entityTypePattern": "plant"}
TOP = {"entityNamePattern": "top", "relationType": "Above"}
JOIN = node("TbCreateRelationNode", version=1, direction="TO", **MAKE)
ASSIGN = node("TbAssignToCustomerNode", customerNamePattern="c", createCustomerIfNotExists=True)
KEEP = [retyping("POST_ATTRIBUTES_REQUEST"), node("TbMsgAttributesNode", scope="SERVER_SCOPE")]
BODY = {"site": "north", "limit": 4}


def query(direction, *kinds):
    filters = [{"relationType": "Contains", "entityTypes": list(kinds)}]
    return {"direction": direction, "maxLevel": "1", "filters": filters}


def change(source, **fields):
    return node("TbChangeOriginatorNode", originatorSource=source, **fields)


UP = change("RELATED", relationsQuery=query("TO", "ASSET"))
DOWN = change("RELATED", relationsQuery=query("FROM"))
DEVICE = {"entityType": "DEVICE", "entityNamePattern": "${deviceName}"}
REGISTER = node("TbCreateRelationNode", direction="FROM", **MAKE | DEVICE)
BACK = change("ENTITY", **DEVICE)
WHO = node("TbGetOriginatorFieldsNode", fieldsMapping={"name": "who"})


async def through(world, *nodes, labels=OUTCOMES, **options):
    probe = await running(world, list(nodes), labels, **options)
    (left,) = await probe.send(BODY) + await probe.wait(5)
    return left


@pytest.mark.parametrize(("levels", "by"), [({}, "Failure"), ({"maxLevel": None}, "Success")])
@simulated
async def test_a_search_with_a_null_for_its_depth_has_no_limit(world, levels, by):
    top = node("TbCreateRelationNode", version=1, direction="TO", **MAKE | TOP)
    filters = [{"relationType": "Above", "negate": False}]
    search = change("RELATED", relationsQuery={"direction": "TO", "filters": filters} | levels)
    assert (await through(world, JOIN, UP, top, DOWN, search)).by == by


@simulated
async def test_other_originators(world):
    moving = node(
        "TbCreateRelationNode", direction="TO", changeOriginatorToRelatedEntity=True, **MAKE
    )
    for nodes, kind in (
        ([moving], "Asset"),
        ([JOIN, UP, DOWN], "Device"),
        ([ASSIGN, change("CUSTOMER")], "Customer"),
        ([change("TENANT")], "Tenant"),
        ([change("ALARM_ORIGINATOR")], "Device"),
    ):
        left = await through(world, *nodes, node("TbOriginatorTypeSwitchNode"), labels=[kind])
        assert left.by == kind
    assert (await through(world, UP)).by == "Failure"
    unassign = node("TbUnassignFromCustomerNode", customerNamePattern="c")
    assert (await through(world, ASSIGN, unassign, change("CUSTOMER"))).by == "Failure"


@simulated
async def test_relations_are_checked_and_deleted(world):
    def check(version, direction, **fields):
        fields |= {"direction": direction, "relationType": "Contains"}
        return node("TbCheckRelationNode", version=version, **fields)

    single = {"checkForSingleEntity": True, "entityType": "ASSET", "entityId": "id-1"}
    old = node("TbDeleteRelationNode", direction="FROM", entityCacheExpiration=1, **SITE)
    new = node(
        "TbDeleteRelationNode", version=1, direction="TO", deleteForSingleEntity=True, **SITE
    )
    for nodes, label in (
        ([check(None, "FROM")], "True"),
        ([check(1, "FROM")], "False"),
        ([check(1, "TO", **single)], "True"),
        ([old, check(1, "TO")], "False"),
        ([new, check(1, "TO")], "False"),
    ):
        left = await through(world, JOIN, *nodes, labels=VERDICTS, mapping={"id-1": "north"})
        assert left.by == label, nodes


@simulated
async def test_another_entitys_latest_values(world):
    fields, store = {"attrMapping": {"limit": "found"}, "telemetry": True}, [SAVE]
    related = node("TbGetRelatedAttributeNode", relationsQuery=query("TO"), **fields)
    routes = (
        [JOIN, UP, *store, DOWN, related],
        [
            ASSIGN,
            change("CUSTOMER"),
            *store,
            REGISTER,
            BACK,
            node("TbGetCustomerAttributeNode", **fields),
        ],
        [change("TENANT"), *store, REGISTER, BACK, node("TbGetTenantAttributeNode", **fields)],
    )
    for nodes in routes:
        assert (await through(world, *nodes)).metadata.get("found") == "4", nodes[-1]


@simulated
async def test_an_alarm_propagates(world):
    create = node("TbCreateAlarmNode", alarmType="Hot", propagate="true", **DETAILS)
    probe = await running(world, [JOIN, create], ["Created"])
    (left,) = await probe.send(BODY) + await probe.wait(5)
    (row,) = await probe.tenant.rows(propagated_alarms)
    assert left.body["id"]["id"] in row
    assert row.entity.endswith("north")


@pytest.mark.parametrize("mapping", ["attrMapping", "dataMapping"])
async def test_the_tenants_attributes(embedded_tenant, mapping):
    get = node("TbGetTenantAttributeNode", **{mapping: {"limit": "found"}}, fetchTo="DATA")
    await embedded_tenant.push(imported(chain([get, SAVE], [(0, "Success", 1)])).chains["main"])
    await embedded_tenant.post("/attributes", {"limit": 4})
    await embedded_tenant.send({"device": "d", "body": {"t": 1}})
    await embedded_tenant.drained()
    assert (await embedded_tenant.latest("d"))["found"]["value"] == 4

    own = {"kind": "tenant", "name": embedded_tenant.name}
    await embedded_tenant.post("/load", [own | {"server": {"limit": 5}}])
    await embedded_tenant.post("/load", [own | {"server": {"limit": 3}, "ts": 5000}])
    await embedded_tenant.send({"device": "d", "body": {"t": 1}})
    await embedded_tenant.drained()
    assert (await embedded_tenant.latest("d"))["found"]["value"] == 5


async def test_an_alarms_limit_is_read_from_whom_the_rule_names(embedded_tenant):
    tenant, alarms = embedded_tenant, []
    for owner, inherit in (
        ("DEVICE", True),
        ("CUSTOMER", False),
        ("CUSTOMER", True),
        ("TENANT", 0),
    ):
        limit = {"sourceType": f"CURRENT_{owner}", "sourceAttribute": "max", "inherit": inherit}
        rules = {"MAJOR": rule(numeric("LESS", 40, dynamicValue=limit))}
        alarms.append({"alarmType": f"{owner}{'+' * inherit}", "createRules": rules})
    result = imported(
        chain([node("TbDeviceProfileNode")]), profile() | {"profileData": {"alarms": alarms}}
    )
    assert [report.status for report in result.reports] == ["exact", "exact"]
    await tenant.push(result.chains["main"])
    await tenant.post("/attributes", {"max": 10})
    entities = [
        {"kind": "customer", "name": "c", "server": {"max": 30}},
        {"name": "own", "customer": "c", "server": {"max": 5}},
        {"name": "assigned", "customer": "c"},
        {"name": "alone", "server": {"max": 50}},
    ]
    await tenant.post("/load", entities)
    await tenant.drained()
    await tenant.send(*({"device": each["name"], "body": {"t": 20}} for each in entities[1:]))
    await tenant.drained()
    assert {(alarm["device"], alarm["type"]) for alarm in await tenant.alarms()} == {
        *(("own", "CUSTOMER"), ("own", "CUSTOMER+")),
        *(("assigned", "DEVICE+"), ("assigned", "CUSTOMER"), ("assigned", "CUSTOMER+")),
        *(("alone", "DEVICE+"), ("alone", "CUSTOMER")),
    }


async def test_an_alarm_rule_reads_the_tenants_newest_attribute_whoever_set_it(embedded_tenant):
    tenant, limit = embedded_tenant, {"sourceType": "CURRENT_DEVICE", "sourceAttribute": "max"}
    above = numeric("GREATER", 90, dynamicValue=limit | {"inherit": True})
    constant = above | {"key": {"type": "CONSTANT", "key": "c"}, "value": 20}
    rules = {"Hot": rule(above), "Low limit": rule(constant, numeric("GREATER", 0))}
    alarms = [{"alarmType": name, "createRules": {"MAJOR": rules[name]}} for name in rules]
    setting = script("TbJsFilterNode", "return 'max' in msg;")
    nodes = [setting, change("TENANT"), *KEEP, node("TbDeviceProfileNode")]
    links = [(0, "True", 1), (1, "Success", 2), (2, "Success", 3), (0, "False", 4)]
    result = imported(chain(nodes, links), profile() | {"profileData": {"alarms": alarms}})
    assert [report.status for report in result.reports] == ["exact", "exact"]
    await tenant.push(result.chains["main"])

    async def saved():
        return "max" in str(await tenant.get(f"/entities/tenant/{tenant.name}/attributes"))

    async def raised(device):
        await tenant.send({"device": device, "body": {"t": 20}})
        await tenant.drained()
        return sorted(alarm["type"] for alarm in await tenant.alarms(device=device))

    await tenant.post("/load", [{"kind": "tenant", "name": tenant.name}])
    await tenant.post("/attributes", {"max": 30})
    assert await raised("a") == []
    await tenant.send({"device": "panel", "body": {"max": 10}})
    await eventually(saved)
    assert await raised("b") == ["Hot", "Low limit"]
    await tenant.post("/attributes", {"max": 30})
    assert await raised("c") == []


@simulated
async def test_a_dashboard_is_never_found(world):
    probe = await running(
        world, change("RELATED", relationsQuery=query("TO", "DASHBOARD")), OUTCOMES
    )
    assert (probe.report.status, await probe.relations({})) == ("differs", ["Failure"])
