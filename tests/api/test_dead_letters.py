"""Bad input is refused whole, and a message that fails harms no other."""

import base64

import pytest

from headway.model.lanes import Lane

FUSSY = """\
start: count
nodes:
  count: {type: counter, name: seen, next: mark}
  mark:
    type: transform
    script: "msg.marked = true; return {msg: msg}"
    next: check
  check:
    type: filter
    script: if (msg.bad) throw new Error('no good'); return true
    next: {true: save}
  save: {type: save_telemetry}
"""
MENDED = FUSSY.replace("if (msg.bad)", "if (false)")


def bad(device="d", priority=0, **more):
    return {"device": device, "priority": priority, "body": {"bad": 1} | more}


async def kill(tenant, *messages):
    await tenant.push(FUSSY)
    await tenant.send(*messages)
    await tenant.drained()
    return await tenant.dead_letters()


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"body": {}}, "device"),
        ({"device": "d", "body": {"t": 1}, "priority": 10}, "priority"),
        ({"device": "d", "body": {"t": 1}, "ts": "soon"}, "ts"),
        ({"device": "d", "body": {}, "type": "replay"}, "replay"),
    ],
)
async def test_a_bad_item_refuses_its_whole_batch(tenant, item, cause):
    batch = [{"device": "good", "body": {"t": 1}}, item]
    assert cause in await tenant.refused(400, "POST", "/messages", batch)
    assert [lane["accepted"] for lane in (await tenant.lanes()).values()] == [0, 0]
    assert await tenant.items("/devices") == []


async def test_a_bad_upload_or_token_stores_nothing(tenant):
    device = await tenant.device("d")
    assert "JSON" in await device.refused(400, "POST", "/telemetry", '{"t": ')
    assert "token" in await tenant.using(None, "").refused(
        401, "POST", "/api/v1/unknown/telemetry", {"t": 1}
    )
    assert (await tenant.lanes())["normal"]["accepted"] == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("throw new Error('no good')", "no good"),
        ("while (true) {}", "time"),
        ("for (var all = []; ; ) all.push(new Array(1e6).fill(1))", "memory"),
        (r"msg.n = 'a\u0000b'", ""),
    ],
)
async def test_a_fault_kills_its_own_message_only(tenant, fault, cause):
    await tenant.configure(script_time_limit_ms=200, script_memory_limit_mb=4)
    script = f"if (msg.n == 3) {{ {fault} }} return {{msg: msg}}"
    nodes = {
        "change": {"type": "transform", "script": script, "next": "save"},
        "save": {"type": "save_telemetry"},
    }
    await tenant.push({"start": "change", "nodes": nodes})
    await tenant.send(*({"device": "d", "body": {"n": n}, "ts": 10**12 + n} for n in range(6)))
    lane = (await tenant.drained())["normal"]
    assert (lane["accepted"], lane["done"], lane["dead"]) == (6, 5, 1)
    assert [value for _, value in (await tenant.series("d"))["n"]] == [0, 1, 2, 4, 5]
    (letter,) = await tenant.dead_letters()
    assert letter["message"]["body"] == {"n": 3}
    assert cause in letter["cause"]


async def test_a_letter_shows_the_message_before_and_at_the_node(tenant):
    (letter,) = await kill(tenant, bad(priority=5))
    assert (letter["reason"], letter["lane"], letter["revision"]) == ("failed", "high", 2)
    assert (letter["device"], letter["chain"], letter["node"]) == ("d", "main", "check")
    whole = await tenant.get(f"/dead-letters/{letter['id']}")
    assert whole["message"]["body"] == {"bad": 1}
    assert whole["at_node"]["body"] == {"bad": 1, "marked": True}


@pytest.mark.parametrize(("origin", "counted"), [("node", 1), ("start", 2)])
async def test_a_replay_runs_once_on_the_current_revision(tenant, origin, counted):
    (letter,) = await kill(tenant, bad(priority=5))
    await tenant.push(MENDED)
    await tenant.pause("high")
    for _ in range(2):
        await tenant.post(f"/dead-letters/{letter['id']}/replay", **{"from": origin})
    await tenant.resume("high")
    await tenant.drained()
    assert await tenant.dead_letters() == []
    assert await tenant.counters("d") == {"seen": counted}
    assert list(await tenant.latest("d")) == ["bad", "marked"]
    await tenant.refused(404, "POST", f"/dead-letters/{letter['id']}/replay")


async def test_a_bulk_replay_keeps_a_devices_order(tenant, monkeypatch):
    monkeypatch.setattr("headway.api.routes.dead_letters.LETTERS_PER_REPLAY", 7)
    await kill(tenant, *(bad(n=n, **{f"k{n}": n, f"k{n + 1}": n}) for n in range(20)), bad("other"))
    await tenant.push(MENDED)
    assert await tenant.post("/dead-letters/replay", device="d") == {"replayed": 20, "skipped": 0}
    await tenant.drained()
    latest = await tenant.latest("d")
    assert [latest[f"k{n}"]["value"] for n in range(20)] == list(range(20))
    assert [letter["device"] for letter in await tenant.dead_letters()] == ["other"]


async def test_a_large_letter_is_listed_without_its_message_and_can_be_replayed(tenant):
    (letter,) = await kill(tenant, bad(text="x" * 20_000))
    assert letter["message"] is None
    whole = await tenant.get(f"/dead-letters/{letter['id']}")
    assert len(whole["message"]["body"]["text"]) == 20_000
    assert (await tenant.post("/dead-letters/replay"))["replayed"] == 1
    await tenant.drained()
    assert len(await tenant.dead_letters()) == 1


async def test_an_undecodable_record_is_shown_but_not_replayed(server, tenant):
    records = [(b"d", b"\x00junk")]
    await server.run(server.context.transport.append(tenant.name, Lane.NORMAL, 2, records))
    await tenant.drained()
    (letter,) = await tenant.dead_letters(reason="undecodable")
    assert (letter["message"], letter["replayable"]) == (None, False)
    path = f"/dead-letters/{letter['id']}"
    assert base64.b64decode((await tenant.get(path))["record"]) == b"\x00junk"
    assert "undecodable" in await tenant.refused(409, "POST", f"{path}/replay")
    assert await tenant.post("/dead-letters/replay") == {"replayed": 0, "skipped": 1}


async def test_letters_are_filtered_and_purged(tenant, monkeypatch):
    monkeypatch.setattr("headway.store.dead_letters.LETTERS_PER_PURGE", 1)
    letters = await kill(tenant, bad("a"), bad("a", 3), bad("b"), bad("c"))
    assert await tenant.dead_letters(limit=1) == letters
    for query, count in (
        ({"device": "a"}, 2),
        ({"lane": "normal"}, 3),
        ({"node": "check", "reason": "failed"}, 4),
        ({"node": "save"}, 0),
        ({"start": letters[0]["time"] + 1}, 0),
        ({"end": letters[0]["time"] + 1}, 4),
    ):
        assert len(await tenant.dead_letters(**query)) == count, query
    await tenant.refused(400, "DELETE", "/dead-letters", devcie="a")
    await tenant.refused(400, "DELETE", "/dead-letters", device="")
    assert await tenant.delete("/dead-letters", device="a") == {"purged": 2}
    (letter,) = await tenant.dead_letters(device="b")
    await tenant.delete(f"/dead-letters/{letter['id']}")
    await tenant.refused(404, "DELETE", f"/dead-letters/{letter['id']}")
    assert await tenant.delete("/dead-letters") == {"purged": 1}
