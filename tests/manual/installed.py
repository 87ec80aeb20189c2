"""Checks an installed Headway against its source tree, which is the one argument."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import headway

package, source = Path(headway.__file__).parent, Path(sys.argv[1], "service/headway")
assert package.is_relative_to(sys.prefix), f"{package} is not the installed package"

# Migrations, scripts, the console and the schemas behind the symbolic links are all files here.
files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
assert Path("model/envelope.avsc") in files
for file in files:
    assert (package / file).read_bytes() == (source / file).read_bytes(), f"{file} differs"

demo = [Path(sys.prefix, "bin/headway"), "demo", "--backlog", "5000", "--keep"]
with subprocess.Popen(demo, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
    try:
        shown = ""
        while "/#key=" not in (line := process.stdout.readline()):
            assert line, f"the demo ended early:\n{shown}"
            shown += line
        assert "6 alarms are active" in shown, shown
        url = line.strip().partition("/#")[0]
        for path, text in ("/", "<title>"), ("/console/main.js", "PAGES"), ("/openapi.json", "/v1"):
            answer = subprocess.check_output(["curl", "-fsS", "--noproxy", "*", url + path])
            assert text.encode() in answer, path
    finally:
        process.terminate()

print(f"Headway {version('headway')} runs on Python {sys.version.split()[0]}: {len(files)} files.")
