"""Runs each page's commands as its reader would. `make manual` runs this; the suite does not."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.manual.pages import PAGES, ROOT, blocks
from tests.support.ports import free_port
from tests.support.process import clean_environment

PRELUDE = Path(__file__).with_name("reader.sh")


def _is_run(block):
    needs_checkout = re.search(r"^(make|python -m) ", block.text, re.MULTILINE)
    return block.language == "sh" and "not run" not in block.marks and not needs_checkout


def _steps(page, outputs):
    if page != "README.md":
        yield "set_up_acme"
    for block in blocks(page):
        if name := block.marks.get("file"):
            yield f"printf %s {shlex.quote(block.text)} > {shlex.quote(name)}"
        if _is_run(block):
            yield f"echo '-- {page}:{block.line}'"
            yield block.marks.get("given", "")
            typed = shlex.quote(block.marks.get("input", ""))
            yield f"{{\n{block.text}}} <<<{typed} > {shlex.quote(str(outputs / str(block.line)))}"


def _pattern(shown):
    lines = (" ".join(line.split()) for line in shown.strip().splitlines())
    return r"\n?".join(".*".join(map(re.escape, line.split("..."))) for line in lines)


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(_is_run, blocks(page)))])
def test_a_reader_can_follow(page, tmp_path):
    clone, outputs = tmp_path / "clone", tmp_path / "outputs"
    outputs.mkdir()
    for folder in ("examples", "schemas"):
        shutil.copytree(ROOT / folder, clone / folder)
    (clone / ".venv").symlink_to(sys.prefix)
    ports = {f"HEADWAY_{name}PORT": str(free_port()) for name in ("", "MQTT_", "METRICS_")}
    with subprocess.Popen(
        ["bash", "-c", "\n".join([PRELUDE.read_text(), *_steps(page, outputs)])],
        cwd=clone,
        env=clean_environment(**ports, BIN=f"{sys.prefix}/bin", ROOT=str(ROOT), no_proxy="*"),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as reader:
        try:
            status = reader.wait(200)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(reader.pid, signal.SIGKILL)
    printed = {int(file.name): file.read_text() for file in outputs.iterdir()}
    assert status == 0, printed and printed[max(printed)]

    for block in blocks(page):
        if "output" in block.marks:
            above = printed[max(line for line in printed if line < block.line)]
            plain = "\n".join(" ".join(line.split()) for line in above.splitlines())
            assert re.search(_pattern(block.text), plain), f"{page}:{block.line} got:\n{above}"
