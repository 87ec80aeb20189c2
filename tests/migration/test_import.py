"""The command, the shapes that exports come in, the links between them, and the report."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from headway.cli.main import main
from headway.thingsboard.draft import MAPPERS
from tests.migration.exports import (
    chain,
    imported,
    node,
    numeric,
    profile,
    retyping,
    rule,
    running,
    save,
    script,
    steps,
    stock_root,
)
from tests.migration.test_nodes import SAVE
from tests.support.world import simulated, until

HOT = profile("boiler's", createRules={"MAJOR": rule(numeric("GREATER", 9))})


def headway(*arguments):
    return CliRunner().invoke(main, ["chain", *map(str, arguments)], catch_exceptions=False)


def call(name="call", id="id-1"):
    return node("TbRuleChainInputNode", name, ruleChainId=id)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_folder_is_imported_and_validates(tmp_path, encoding):
    folder, out = tmp_path / "exports", tmp_path / "out"
    folder.mkdir()
    named = chain([script("TbLogNode", "// größer\r\n\treturn '温度'; \r\n")], name="Журнал/1")
    (save(folder, stock_root(), HOT, {"title": "a dashboard"}, [1]) / "LOG.JSON").write_text(
        json.dumps(named, ensure_ascii=False), encoding
    )
    result = headway("import", folder, "--out", out, "--json")
    reports = json.loads(result.stdout)
    assert [each["status"] for each in reports] == ["exact"] * 3
    assert result.stderr.count("Skipped") == 2
    assert "|\n      // größer\n      \treturn '温度';\n" in (out / "журнал_1.yaml").read_text(
        "utf-8"
    )
    assert shlex.split((out / "profiles.sh").read_text().splitlines()[-1]) == [
        *("headway", "profile", "set", "--cast-numeric-strings", "--", "boiler's")
    ]
    assert headway("validate", out).exit_code == 0


def test_a_bad_file_is_named_and_edits_are_not_overwritten(tmp_path):
    (save(tmp_path, stock_root()) / "cut.json").write_text('{"ruleChain": ')
    out = tmp_path / "out"
    result = headway("import", tmp_path, "--out", out)
    assert result.exit_code != 0
    assert "cut.json: unsupported" in result.stdout
    (out / "main.yaml").write_text("mine")
    assert "--force" in headway("import", tmp_path / "0.json", "--out", out).stderr
    assert (out / "main.yaml").read_text() == "mine"
    assert headway("import", tmp_path / "0.json", "--out", out, "--force").exit_code == 0


def test_envelopes_and_odd_graphs():
    plain = chain([SAVE, SAVE, node("TbAckNode", "null")], [(0, "Success", 1), (1, "SUCCESS", 2)])
    header, graph = plain["ruleChain"], plain["metadata"]
    versioned = {"entityType": "RULE_CHAIN", "entity": header, "metaData": graph}
    id = {"id": "id-1"}
    bulk = {"ruleChains": [header | {"id": id}], "metadata": [graph | {"ruleChainId": id}]}
    assert steps(plain) == steps(versioned) == steps(bulk) == steps([plain])
    assert list(steps(plain)) == ["TbMsgTimeseriesNode", "TbMsgTimeseriesNode 2", "null"]
    assert steps(chain([], first=None)) == {"start": {"type": "pass"}}
    (report,) = imported(chain([SAVE, SAVE], [(0, "x", 7)])).reports
    assert "lacks an end" in str(report.notes)


@pytest.mark.parametrize("between", [node("TbAckNode"), node("TbMsgDelayNode", periodInSeconds=1)])
@simulated
async def test_a_link_may_lead_back_but_not_for_ever(world, between):
    count = script("TbTransformMsgNode", "msg.n++; return {msg: msg};")
    nodes = [between, count, script("TbJsFilterNode", "return msg.n === 3;")]
    links = [(0, "Success", 1), (1, "Success", 2), (2, "False", 0)]
    probe = await running(world, nodes, ["True"], links)
    assert probe.report.status == "differs"
    assert [each.body for each in await probe.send({"n": 0}) + await probe.wait(5)] == [{"n": 3}]

    tenant = await world.tenant(imported(chain([between], [(0, "Success", 0)])).chains, "endless")
    await tenant.send("d", {})
    (letter,) = await until(tenant.dead_letters, 300, 5)
    assert "over 100" in letter.cause


@simulated
async def test_a_commercial_root_chain_spares_devices_its_unsupported_branch(world):
    group = node("TbOriginatorTypeFilterNode", originatorTypes=["ENTITY_GROUP"])
    nodes = [group, node("TbDuplicateMsgToGroupNode"), node("TbMsgTypeSwitchNode")]
    nodes += [node("TbGenerateReportNode"), SAVE, node("TbLogNode", "unreachable", jsScript="1")]
    links = [(0, "True", 1), (0, "False", 2), (1, "Success", 2)]
    links += [(2, "Generate Report", 3), (2, "Post telemetry", 4)]
    result = imported(chain(nodes, links))
    tenant = await world.tenant(result.chains)
    await tenant.send("d", {"t": 1})
    await tenant.drained()
    assert result.reports[0].status == "unsupported"
    assert (await tenant.readings(), await tenant.dead_letters()) == ([{"t": 1}], [])


@pytest.mark.parametrize(
    "exported",
    [
        node("TbRestApiCallNode", restEndpointUrlPattern="YOUR_URL"),
        node("TbRestApiCallNode", restEndpointUrlPattern="http://<host>:<port>/api"),
        node("TbMqttNode", host="", topicPattern="t"),
        node("TbKafkaNode", bootstrapServers="xxx:yyy", topicPattern="t"),
        node("TbSendEmailNode", smtpHost=None),
    ],
)
def test_a_blanked_address_is_left_to_be_set(exported):
    result = imported(chain([exported]))
    assert result.reports[0].status == "differs"
    assert "_address}" in result.chains["main"]


def test_other_spellings_of_an_export_give_the_same_files():
    days = {"type": "SPECIFIC_TIME", "daysOfWeek": [1], "startsOn": 0}
    spec = {"type": "REPEATING", "count": 3}
    hot = profile(createRules={"MAJOR": rule(numeric("GREATER", 9), spec=spec, schedule=days)})
    text = json.dumps([stock_root(call("Kühl")), chain([SAVE], name="Kühl"), hot])
    plain = imported(json.loads(text)).files()
    for spelled in (
        json.loads(text, parse_int=float),
        json.loads(text, parse_int=str),
        json.loads(
            re.sub("REPEATING|SPECIFIC_TIME|TIME_SERIES|TBEL", lambda m: m[0].lower(), text)
        ),
    ):
        assert imported(spelled).files() == plain
    decomposed = imported(chain([call("Kühl")]), chain([SAVE], name="Ku\u0308hl"))
    assert "chain: kühl" in decomposed.chains["main"]


def test_the_root_is_found_or_named():
    one, other = chain([SAVE], name="one"), chain([SAVE], name="other")
    assert list(imported(one).chains) == ["one"]
    assert list(imported(one, other, root="other").chains) == ["one", "main"]
    assert list(imported(one, stock_root()).chains) == ["one", "main"]
    assert "main" not in imported(stock_root(), stock_root()).chains


def test_links_resolve_by_id_name_or_mapping():
    called = chain([SAVE], name="Save It")
    with_id = called | {"ruleChain": {"name": "Save It", "id": {"id": "ID-1"}}}
    old = [{"fromIndex": 0, "targetRuleChainId": {"id": "id-1"}, "type": "Success"}]
    for made in (
        steps(chain([call()]), with_id),
        steps(chain([call("saveIt")]), called),
        steps(chain([call()]), called, mapping={"id-1": "1.json"}),
        steps(chain([SAVE], ruleChainConnections=old), called, mapping={"id-1": "Save It"}),
    ):
        assert {"type": "chain", "chain": "save_it"} in made.values()
    (report,) = imported(chain([call(), SAVE], [(0, "Success", 1)])).reports
    assert report.status == "exact"
    assert "--map id-1=NAME" in str(report.notes)


@simulated
async def test_a_called_chain_returns_by_its_outputs_name(world):
    outputs = [node("TbRuleChainOutputNode", name) for name in ("Warm", "Failure")]
    warm = script("TbJsFilterNode", "return msg.t > 9;")
    called = chain([warm, *outputs], [(0, "True", 1), (0, "False", 2)], name="sub")
    probe = await running(world, call("sub"), ["Warm", "Failure", "Never"], others=[called])
    assert await probe.relations({"t": 10}, {"t": 1}) == ["Warm", "Failure"]


@simulated
async def test_a_chain_may_send_a_message_back_to_the_root_but_not_for_ever(world):
    nodes = [node("TbMsgTypeSwitchNode"), SAVE, call("sub")]
    root = chain(nodes, [(0, "Post telemetry", 1), (0, "Other", 2)])
    for type, stored, dead in (("POST_TELEMETRY_REQUEST", [{"t": 1}], 0), ("raw", [], 1)):
        back = [retyping(type), call("Root Rule Chain", "id-2")]
        chains = imported(root, chain(back, [(0, "Success", 1)], name="sub")).chains
        tenant = await world.tenant(chains, name=f"t{dead}")
        await tenant.send("d", {"t": 1}, type="raw")
        await tenant.drained()
        assert (await tenant.readings(), len(await tenant.dead_letters())) == (stored, dead)


@pytest.mark.parametrize(
    ("exported", "cause"),
    [
        (node("TbDuplicateMsgToGroupNode", password="hunter2"), "no such node"),
        (script("TbJsFilterNode", "return ("), "JavaScript is refused"),
        (script("TbJsFilterNode", "return nothing(1);", "TBEL"), "TBEL is refused"),
        (node("TbJsFilterNode", scriptLang="TBEL.", jsScript="return true;"), "scriptLang is"),
        (node("TbMsgDelayNode", periodInSeconds="soon"), "must be a number"),
        (node("TbJsonPathNode", jsonPath="$.["), "path"),
    ],
)
@simulated
async def test_an_unsupported_node_dead_letters_while_the_rest_runs(world, exported, cause):
    links = [(0, "Success", 1), (0, "Success", 2), (1, "Failure", 2)]
    result = imported(chain([node("TbAckNode"), exported, SAVE], links))
    assert result.reports[0].status == "unsupported"
    assert cause in result.reports[0].notes[-1]
    assert "hunter2" not in result.chains["main"]
    tenant = await world.tenant(result.chains)
    await tenant.send("d", {"t": 1})
    await tenant.drained()
    assert (await tenant.readings(), len(await tenant.dead_letters())) == ([{"t": 1}], 1)


def test_a_profile_alone_gets_a_chain_and_a_lost_rule_is_reported():
    result = imported(HOT)
    assert result.profiles == {"boiler's": ["--cast-numeric-strings", "--chain", "boiler_s"]}
    assert yaml.safe_load(result.chains["boiler_s"])["nodes"]["alarm rules"]["alarm"] == "Hot"
    for condition in (numeric("ROUGHLY", 9), numeric("GREATER", None)):
        reports = imported(stock_root(), profile(createRules={"MAJOR": rule(condition)})).reports
        assert [each.status for each in reports] == ["differs", "unsupported"]
    assert imported(stock_root()).reports[0].status == "differs"


def test_no_part_of_a_credential_is_left():
    def rest(url="http://localhost", **fields):
        return node("TbRestApiCallNode", restEndpointUrlPattern=url, **fields)

    token = {"type": "basic", "username": "hunter2"}
    for exported, left in (
        (rest("http://localhost/a?password=pa$$hunter2&city=Oslo"), "}&city=Oslo"),
        (rest("http://localhost/a?sig=hunter2&code=hunter2&appid=hunter2&key=${k}"), "&key=${k}"),
        (rest("http://hunter2@localhost/a"), "http://localhost/a"),
        (rest("http://${host}/api/v1/hunter2/telemetry"), "}/telemetry"),
        (rest("http://localhost/${to}/hunter2hunter2hunter2?a=b"), "}?a=b"),
        (rest(requestBodyTemplate=r'{"password": "a&#\"hunter2", "t": $[t]}'), '}", "t": $[t]}'),
        (rest(requestBodyTemplate="pass=hunter2&t=$[t]"), "}&t=$[t]"),
        (node("TbMqttNode", host="localhost", topicPattern="t", credentials=token), "user_name}"),
    ):
        (step,) = steps(chain([exported])).values()
        assert "hunter2" not in str(step)
        assert left in str(step)


@pytest.mark.parametrize(
    ("exported", "status", "said"),
    [
        (script("TbLogNode", "'is ' + msg.a", "TBEL"), "exact", 'shows as "3"'),
        (script("TbJsSwitchNode", "['is ' + msg.a]", "TBEL"), "differs", 'shows as "3"'),
        (script("TbJsFilterNode", "msg.a.b > 3 && !msg['c']", "TBEL"), "exact", "2^53"),
        (script("TbJsFilterNode", "toFixed(1.25, 1) > 1", "TBEL"), "differs", "a float's"),
        (script("TbJsFilterNode", "Math.max(1, 2.5) > 2", "TBEL"), "differs", "first value"),
        (
            script("TbJsFilterNode", "7 / (5L - 5L / msg.L) > 1", "TBEL"),
            "differs",
            "a fraction that",
        ),
        (script("TbJsFilterNode", "true || false && false", "TBEL"), "differs", "for false"),
        (script("TbJsSwitchNode", "metadata.keys()", "TBEL"), "differs", "another order"),
        (script("TbJsFilterNode", "Date.parse(metadata.at) > 0", "TBEL"), "differs", "UTC"),
        (script("TbLogNode", "var apiKey = 'hunter2'; return 'a';"), "exact", "a credential"),
        (script("TbLogNode", "return '' + new Date().setHours(0);"), "differs", "local time"),
        (script("TbLogNode", "return '' + new Date(2024, 1, 1);"), "differs", "local time"),
        (
            node("CalculateDeltaNode", inputValueKey="a", outputValueKey="d", useCache=True),
            "differs",
            "older",
        ),
        (
            script("TbMsgGeneratorNode", "return {};", msgCount=1, periodInSeconds=1),
            "differs",
            "count",
        ),
        (node("TbRestApiCallNode", restEndpointUrlPattern="http://localhost"), "differs", "10 s"),
        (node("TbMsgTimeseriesNode", skipLatestPersistence=True), "differs", "latest value"),
    ],
)
def test_the_report_says_what_is_not_the_same(exported, status, said):
    (report,) = imported(chain([exported])).reports
    assert report.status == status
    assert said in str(report.notes)


def test_commands_pass_through_a_called_chain_that_guards_them():
    nodes = [node("TbMsgTypeSwitchNode"), script("TbJsFilterNode", "return false;")]
    guard = chain(nodes, [(0, "RPC Request to Device", 1)], name="guard")
    options = imported(chain([call("guard")]), guard, profile()).profiles["default"]
    assert "--commands-through-chain" in options


def test_every_mapped_type_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/migration.md").read_text("utf-8")
    assert MAPPERS.keys() <= set(re.findall(r"\w+Node", manual))
