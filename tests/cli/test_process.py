"""The command as a process of its own."""

import json
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from headway.cli.main import main
from headway.model.settings import Settings
from tests.support.process import ServerProcess, clean_environment


def run(*arguments, python=("-m", "headway"), **variables):
    command = [sys.executable, *python, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**variables), capture_output=True, text=True, timeout=120
    )


def test_help_lists_the_commands_without_importing_them():
    result = run("--help", python=("-X", "importtime", "-m", "headway"))
    assert "dead-letters  List, inspect, replay and purge" in result.stdout
    assert not re.search(r"\| +(rich|urllib3|msgspec)$", result.stderr, re.MULTILINE)


def test_a_client_command_loads_none_of_the_server():
    result = run("chain", "push", "--help", python=("-X", "importtime", "-m", "headway"))
    assert "--prune" in result.stdout
    assert not re.search(r"\| +(aiohttp|sqlalchemy|confluent_kafka)$", result.stderr, re.MULTILINE)


def test_every_command_has_help_and_is_in_the_manual(headway_with):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for name in main.list_commands(None):
        assert f"headway {name}" in headway_with()(name, "--help")
        assert f"`{name}" in manual


def test_a_misspelt_command_gets_a_suggestion(headway_with):
    assert "'alarms'" in headway_with().fails("alarm")
    assert "'push'" in headway_with().fails("chain", "psh")


def test_every_setting_is_a_flag_and_a_variable(headway_with):
    shown = headway_with()("serve", "--help")
    for name in Settings.__struct_fields__:
        assert f"--{name.replace('_', '-')} " in shown
        assert f"HEADWAY_{name.upper()}" in shown
    assert "--port (HEADWAY_PORT)" in headway_with().fails("serve", "--port", 70000)


def test_a_port_in_use_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ports = ServerProcess(tmp_path, port=port).settings
        result = run("serve", **{f"HEADWAY_{name.upper()}": str(v) for name, v in ports.items()})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert str(port) in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_cleanly(tmp_path, stop_signal):
    with ServerProcess(tmp_path, log_format="json") as server:
        assert server.terminate(stop_signal=stop_signal) == 0
    entries = [json.loads(line) for line in server.log.splitlines() if " ready at " not in line]
    assert f"stopping on {stop_signal.name}" in [entry["message"] for entry in entries]
    assert server.admin_token not in server.log


def test_client_commands_find_a_running_local_server_and_only_that(tmp_path, headway_with):
    with ServerProcess(tmp_path) as server:
        headway = headway_with(data_dir=server.settings["data_dir"])
        assert "no tenant yet" in headway.fails("lanes")
        headway("tenant", "create", "one")
        headway("message", "send", "d", "t=1")
        assert "decimal point" in headway.fails("message", "send", "d", "t=21,5")
        assert f"Headway is ready at {server.url}" in server.log

        with socket.create_server(("127.0.0.1", 0)) as other:
            url = f"http://127.0.0.1:{other.getsockname()[1]}"
            assert "HEADWAY_TOKEN" in headway.fails("lanes", "--url", url)
            other.setblocking(False)
            with pytest.raises(BlockingIOError):
                other.accept()

        server.kill()
        assert "no server is running" in headway.fails("lanes")
        assert "cannot connect" in headway.fails("lanes", "--url", server.url, "--token", "x")
        server.restart()
        assert headway.json("lanes")["normal"]["accepted"] == 1
        headway("tenant", "create", "two")
        assert "--tenant or HEADWAY_TENANT: one, two" in headway.fails("lanes")


def test_doctor_passes_an_embedded_set_up(tmp_path, headway_with):
    findings = headway_with().json("doctor", "--data-dir", tmp_path)
    assert findings and all(finding["level"] != "error" for finding in findings)


def test_the_demo_ignores_the_users_settings_and_leaves_nothing_behind(tmp_path):
    result = run("demo", "--backlog", 5000, TMPDIR=str(tmp_path), HEADWAY_ROLES="ingress")
    assert result.returncode == 0, result.stderr
    assert "sent 5,000 routine readings" in result.stdout
    assert "6 alarms are active" in result.stdout
    assert re.search(r"Urgent alarm .* high +[\d,]+ ms", result.stdout)
    assert not list(tmp_path.iterdir())
