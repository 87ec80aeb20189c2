"""Schemathesis on every operation of the OpenAPI document, against a tenant that holds data."""

import asyncio
import json
from collections import Counter

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from headway.api.openapi import document
from tests.fuzz.seeds import AWKWARD_NUMBERS, AWKWARD_TEXTS, SCALE, SEED
from tests.support.harness import OVERHEAT_CHAIN, SETUPS, segment
from tests.support.waiting import eventually

CHECKS = (
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
)
METHODS = ("GET", "PUT", "POST", "PATCH", "DELETE")
# What makes a request wait, or makes many topics.
KEPT_SMALL = {"timeout": 1, "wait_s": 0, "partitions": 1}


async def furnish(tenant):
    """Real values for the paths' parameters."""
    await tenant.push(OVERHEAT_CHAIN.replace("> 100", "> 100 || msg.no.such"))
    token = (await tenant.put("/devices/d", {}))["token"]
    await tenant.put("/entities/asset/d", {})
    await tenant.post("/traces", {"device": "d"})
    await tenant.put("/profiles/main", {})
    await tenant.send(*({"device": "d", "body": {"temperature": value}} for value in (120, 20)))
    await tenant.drained()
    [alarm], [letter] = await tenant.alarms(), await tenant.dead_letters()
    command = await tenant.post("/devices/d/commands", {"method": "m"})
    ids = {"alarms": alarm["id"], "dead-letters": letter["id"], "commands": command["id"]}
    return ids | {"token": token, "devices": "d", "revisions": 1, "traces": 1, "rpc": 1}


def seasoned(value, chance):
    """Generated values seldom name something that exists, or lie at an edge."""
    if isinstance(value, dict):
        return {key: KEPT_SMALL.get(key, seasoned(item, chance)) for key, item in value.items()}
    if isinstance(value, list):
        return [seasoned(item, chance) for item in value]
    if type(value) is str:
        return chance.choice([value, value, "d", "main", chance.choice(AWKWARD_TEXTS)])
    if type(value) in (int, float) and chance.random() < 0.2:
        return chance.choice(AWKWARD_NUMBERS)
    return value


def aim(case, tenant, real, chance):
    segments = case.path.split("/")
    for name in case.path_parameters:
        if name == "tenant":
            replaces_it = segments[-1] == "{tenant}" and case.method in ("PUT", "DELETE")
            case.path_parameters[name] = tenant + "-other" * replaces_it
        elif name == "token" or (name not in ("kind", "scope", "lane") and chance.random() < 0.8):
            owner = segments[segments.index(f"{{{name}}}") - 1]
            usual = real.get(name) or real.get(owner) or ("d" if name == "entity" else "main")
            case.path_parameters[name] = segment(str(usual))
    query = json.dumps(seasoned(dict(case.query or {}), chance), ensure_ascii=False)
    query = json.loads(query.encode(errors="ignore"))  # A URL cannot hold a lone surrogate.
    case.query = query | ({"timeout": 1} if "token" in case.path_parameters else {})
    case.body = seasoned(case.body, chance)
    if case.media_type == "application/yaml":
        case.body = ascii(case.body).encode()


def cases_of(operation):
    cases = []

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=3 * SCALE,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)
    )
    def collect(case):
        cases.append(case)

    collect()
    return cases


def rank(operation):
    """What removes data or stops a lane comes late, so that the rest has something to work on."""
    return "/lanes/" in operation.path, METHODS.index(operation.method.upper())


def send_all(tenant, real, chance):
    spec = json.loads(document())
    for methods in spec["paths"].values():
        for operation in methods.values():
            del operation["security"]  # Or most invalid cases would only lack the token.
    schema = schemathesis.openapi.from_dict(spec)
    operations = [each.ok() for each in schema.get_all_operations()]
    headers = {"Authorization": f"Bearer {tenant.admin.token}"}
    statuses, faults = Counter(), []
    for operation in sorted(operations, key=rank):
        if "text/event-stream" in json.dumps(operation.definition.raw["responses"]):
            continue  # It has no end.
        for case in cases_of(operation):
            aim(case, tenant.name, real, chance)
            response = case.call(tenant.url, headers=headers, timeout=60, allow_redirects=False)
            statuses[response.status_code // 100] += 1
            try:
                case.validate_response(response, checks=CHECKS)
            except schemathesis.errors.FailureGroup as failures:
                faults.append(f"{operation.label}: {failures.message[:1500]}")
    return statuses, faults


@pytest.mark.parametrize("server", SETUPS if SCALE > 1 else ["kafka"], indirect=True)
async def test_no_request_gets_a_server_error_or_an_undocumented_answer(admin, tenant, chance):
    real = await furnish(tenant)

    async def is_drained():
        return not any(lane["depth"] for lane in (await tenant.admin.get("/lanes")).values())

    try:
        statuses, faults = await asyncio.to_thread(send_all, tenant, real, chance)
        assert not faults, "\n".join(faults)
        assert min(statuses[2], statuses[4]) > statuses.total() / 10, statuses
        for lane in ("high", "normal"):
            await tenant.admin.post(f"/lanes/{lane}/resume")
        await eventually(is_drained)
    finally:
        for name in (tenant.name, f"{tenant.name}-other"):
            await admin.delete(f"/v1/tenants/{name}")
