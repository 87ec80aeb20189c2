"""docs/limits.md states the numbers that the code holds."""

import re
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import pytest

from headway.api.routes import all_routes

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
UNITS = {"": 1, " KiB": 1 << 10, " Mi": 1 << 20}

# By how a row starts: constants, the bounds and default of a `Struct/field`, or a route's body.
ROWS = {
    "A request's body, also": "model.limits:REQUEST_BYTES_MAX",
    "Items in an array": "model.limits:REQUEST_MESSAGES_MAX",
    "One message's JSON": "model.limits:BODY_BYTES_MAX",
    "One message's `metadata`": "model.limits:METADATA_BYTES_MAX",
    "A body that is JSON5": "model.limits:RELAXED_JSON_BYTES_MAX",
    "Keys in one": "model.limits:KEYS_MAX",
    "Nesting of objects": "model.limits:NESTING_MAX",
    "A key, device name": "model.names:NAME_LENGTH_MAX",
    "`Idempotency-Key`": "model.limits:IDEMPOTENCY_KEY_LENGTH_MAX",
    "A number": "model.limits:NUMBER_LENGTH_MAX",
    "`ts`": "model.limits:TS_AHEAD_DAYS_MAX",
    "HTTP connections": "server.listener:CONNECTIONS_MAX server.listener:RESERVED_FILES",
    "A request line": "server.listener:HEADER_BYTES_MAX",
    "Headers in": "server.listener:HEADERS_MAX",
    "Time until a request": "server.listener:IDLE_S",
    "Silence while": "model.limits:REQUEST_SILENCE_S",
    "A body's pace": "model.limits:REQUEST_BYTES_PER_S_MIN",
    "Time in which": "server.listener:IDLE_S",
    "A device's open HTTP polls": "ingress.polls:POLLS_PER_DEVICE_MAX",
    "A packet": "ingress.mqtt.connection:PACKET_BYTES_MAX "
    "ingress.mqtt.connection:ANONYMOUS_PACKET_BYTES_MAX",
    "Properties or topic filters": "ingress.mqtt.decode:ENTRIES_MAX",
    "Time to finish CONNECT": "ingress.mqtt.connection:CONNECT_WAIT_S",
    "MQTT connections": "server.parts.mqtt:CONNECTIONS_MAX",
    "Devices connected through": "ingress.mqtt.gateway:CHILDREN_MAX",
    "A [command]": "model.limits:RPC_BYTES_MAX",
    "A device's open commands": "model.limits:OPEN_COMMANDS_MAX",
    "A device's RPCs": "ingress.rpc:CALLS_PER_DEVICE_MAX",
    "A command's `wait_s`": "api.routes.commands:NewCommand/wait_s/le",
    "A provisioning request": "ingress.provisioning:REQUEST_BYTES_MAX",
    "Partitions": "model.tenant:TenantSettings/partitions/le",
    "API keys, profiles": "store.admin:KEYS_MAX api.routes.profiles:PROFILES_MAX "
    "store.secrets:SECRETS_MAX",
    "A secret": "api.routes.secrets:VALUE_LENGTH_MAX",
    "Its own attributes": "store.tenant_attributes:KEYS_MAX store.tenant_attributes:CHARACTERS_MAX",
    "An entity's telemetry keys": "rules.nodes.storage:KEYS_PER_DEVICE_MAX",
    "An entity's `details`": "model.entities:DETAILS_MAX",
    "A chain's file": "rules.document:SOURCE_BYTES_MAX",
    "Nodes in a chain": "rules.chain_file:NODES_MAX",
    "Nesting of lists": "rules.document:NESTING_MAX",
    "Keys and values in a file": "rules.document:VALUES_MAX rules.document:CHARACTERS_MAX",
    "A tenant's chains": "rules.graph:CHAINS_MAX rules.graph:REVISION_NODES_MAX "
    "rules.graph:REVISION_CHARACTERS_MAX",
    "The name of a chain": "model.names:NAME_LENGTH_MAX",
    "Promotion rules": "rules.chain_file:PROMOTION_RULES_MAX rules.promotion:CONDITIONS_MAX",
    "A script's source": "rules.scripts.source:SOURCE_LENGTH_MAX",
    "A `math` expression": "rules.nodes.arithmetic:Math/expression/max_length",
    "A [script]": "model.tenant:TenantSettings/script_time_limit_ms/default/ge/le",
    "A script's memory": "model.tenant:TenantSettings/script_memory_limit_mb/default/ge/le",
    "A script's result": "rules.scripts.realm:RESULT_LENGTH_MAX",
    "Branches of one run": "rules.program:BRANCHES_MAX",
    "Times that a run stops": "rules.program:HOPS_MAX",
    "Messages from one": "rules.nodes.scripted:RESULTS_MAX rules.nodes.reshape:ITEMS_MAX",
    "Entries in a body": "rules.nodes.uploads:ENTRIES_MAX",
    "Readings that `history`": "rules.recent:ROWS_MAX",
    "Values that a `json_path`": "rules.nodes.reshape:VISITS_MAX",
    "Relations that one search": "rules.relations:WALK_STEPS_MAX rules.nodes.relations:DEPTH_MAX",
    "A message that changes": "engine.delivery.hops:HOP_BYTES_MAX",
    "Corners of a geofence": "rules.fences:CORNERS_MAX",
    "`timeout_s`": "rules.call_builder:CallConfig/timeout_s/default/le",
    "`attempts`": "rules.call_builder:CallConfig/attempts/default/le",
    "`concurrency`": "rules.call_builder:CallConfig/concurrency/default/le",
    "An HTTP answer": "rules.nodes.calls:CallHttp/answer_bytes_max/default/le",
    "Redirects": "engine.delivery.senders.http:REDIRECTS_MAX",
    "A mail": "engine.delivery.senders.email:RECIPIENTS_MAX "
    "engine.delivery.senders.email:HEADER_CHARACTERS_MAX",
    "Calls that wait": "model.tenant:TenantSettings/outbox_max/default",
    "Such queues": "engine.services.outbox:QUEUES_MAX",
    "A request's body, unless": "api.routing:BODY_BYTES_MAX",
    "A push of all chains": "put_chains",
    "`POST /devices`": "import_devices",
    "`POST /load`": "ingress.loading:ITEMS_MAX load",
    "A page of a list": "api.paging:Paging/limit/le",
    "A page of [telemetry]": "api.routes.telemetry:Range/limit/le "
    "api.routes.telemetry:ANSWER_BYTES_MAX",
    "A tenant's open streams": "api.routes.alarms:STREAMS_MAX",
    "Top senders": "engine.senders:SENDERS_MAX",
    "A [dry run]": "api.routes.reprocess:SampleFilter/limit/le",
    "A [SQL reader]": "store.reporting:CONNECTIONS_MAX",
    "A line of a file": "cli.readings.source:LINE_CHARACTERS_MAX",
    "An export for": "thingsboard.exports:FILE_BYTES_MAX",
}


def held_by(reference):
    if ":" not in reference:
        return {r.body_bytes_max for r in all_routes() if r.handler.__name__ == reference}
    name, *parts = reference.split("/")
    found = resolve_name(f"headway.{name}")
    if not parts:
        return {found}
    [field] = (each for each in msgspec.inspect.type_info(found).fields if each.name == parts[0])
    type = getattr(field.type, "type", field.type)
    return {getattr(field if part == "default" else type, part) for part in parts[1:]}


@pytest.mark.parametrize("row", ROWS)
def test_a_row_states_the_codes_numbers(row):
    [cells] = re.findall(rf"^\| {re.escape(row)}[^|]*\|(.*)", PAGE, re.MULTILINE)
    numbers = re.findall(r"(\d+(?:,\d{3})*)( KiB| Mi|)", cells)
    stated = {int(digits.replace(",", "")) * UNITS[unit] for digits, unit in numbers}
    for reference in ROWS[row].split():
        assert held_by(reference) and held_by(reference) <= stated, reference
