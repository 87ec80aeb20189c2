"""Whatever is wrong with an export, there is a report, and what is written can be pushed."""

import copy
import json
import random

from headway.thingsboard.importer import import_exports
from tests.migration.exports import chain, imported, node, numeric, profile, rule, stock_root
from tests.migration.test_node_types import CASES
from tests.migration.test_nodes import CALLS

NODES = [shape for case in CASES for shape in case.shapes] + [each[0] for each in CALLS]
ODD = [None, "", " ", "x", "\0\n", "\ud800", "${secret:", "$[", "failure", "x" * 300, "1e999"]
ODD += [-1, 0, 2, 1.5, 1e99, 10**400, float("nan"), True, [], [{}], ["a"], {}, {"a": []}]

_LIMIT = {"sourceType": "CURRENT_CUSTOMER", "sourceAttribute": "max", "inherit": True}
_DAY = {"enabled": True, "dayOfWeek": 1, "startsOn": 0, "endsOn": 3_600_000}
_TEXT = {"type": "STRING", "operation": "IN", "value": {"defaultValue": "a, b"}}
PROFILE = profile(
    createRules={
        "MAJOR": rule(
            numeric("GREATER", 9, dynamicValue=_LIMIT),
            spec={"type": "DURATION", "unit": "SECONDS", "predicate": {"defaultValue": 5}},
            schedule={"type": "CUSTOM", "timezone": "Europe/Oslo", "items": [_DAY]},
            alarmDetails="at ${t}",
        )
    },
    clearRule=rule(
        {
            "key": {"type": "ATTRIBUTE", "key": "mode"},
            "predicate": {"type": "COMPLEX", "operation": "OR", "predicates": [_TEXT]},
        }
    ),
    propagate=True,
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def damaged(draw):
    nodes = [node("TbDeviceProfileNode"), *draw.sample(NODES, 3)]
    links = [(0, "Success", 1), (1, "Failure", 2), (2, "Success", 3), (3, "True", 1)]
    exports = copy.deepcopy([chain(nodes, links), PROFILE])
    configurations = [each["configuration"] for each in exports[0]["metadata"]["nodes"]]
    for part in (*draw.choices([configurations, exports[1]], k=3), exports):
        owner, key = draw.choice(list(_places(part)))
        owner[key] = copy.deepcopy(draw.choice(ODD))
    return exports


def test_odd_values():
    draw, statuses = random.Random(1), set()
    for _ in range(120):
        result = imported(*damaged(draw))
        assert len(result.reports) + len(result.skipped) == 2
        assert all(text.encode() for text in result.files().values())
        statuses |= {report.status for report in result.reports}
    assert statuses == {"exact", "differs", "unsupported"}


def test_odd_bytes(tmp_path):
    draw, whole, file = random.Random(1), json.dumps(stock_root()).encode(), tmp_path / "a.json"
    for _ in range(60):
        at = draw.randrange(len(whole))
        file.write_bytes(whole[:at] + draw.randbytes(draw.randrange(3)) + whole[at + 1 :])
        result = import_exports([file])
        assert result.refusal is None
        assert result.chains or "not imported: " in result.reports[0].notes[0]


def test_nesting_without_end_is_refused(tmp_path):
    predicate = json.dumps(_TEXT)
    for depth in range(1, 2001):
        predicate = f'{{"type": "COMPLEX", "operation": "OR", "predicates": [{predicate}]}}'
        if depth in (40, 300, 2000):
            file = tmp_path / "a.json"
            file.write_text(json.dumps(PROFILE).replace(json.dumps(_TEXT), predicate))
            (report,) = import_exports([file]).reports
            assert report.status == "unsupported"
