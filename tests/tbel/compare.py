"""Compares the translator with TBEL itself. docs/tbel.md says how to run it."""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

from headway.thingsboard.tbel import Untranslatable, translate
from tests.tbel.generate import Scripts
from tests.tbel.running import ARROW, CASES, FAILS, METADATA, MSG, cases, run, spelled


def ask_tbel(classpath, scripts):
    jobs = (json.dumps({"script": script, "msg": MSG, "metadata": METADATA}) for script in scripts)
    program = Path(__file__).with_name("Reference.java")
    answers = subprocess.run(
        ["java", "-Dfile.encoding=UTF-8", "-Duser.timezone=UTC", "-cp", classpath, program],
        input="\n".join(jobs),
        capture_output=True,
        text=True,
        check=True,
    )
    return [spelled(json.loads(line).get("result", FAILS)) for line in answers.stdout.splitlines()]


def verdict(script, theirs):
    try:
        ours = spelled(run(script))
    except Untranslatable as error:
        return "refused at import", error
    if ours == theirs:
        return "same", ours
    if spelled(FAILS) in (ours, theirs):
        return ("only TBEL fails" if theirs == spelled(FAILS) else "only Headway fails"), ours
    said = []
    translate(script, differs=said.append)
    # MSG holds no 3.0 and no numbers as keys, so only these can explain a difference.
    named = any(word in how for how in said for word in ("toFixed", "Math.", "a sum"))
    return "another result, " + ("reported" if named else "in silence"), ours


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("classpath")
    options.add_argument("--count", type=int, default=5000)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--record", action="store_true", help="renew the results in cases.txt")
    given = options.parse_args()
    if given.record:
        scripts = [case[0] for case in cases()]
        pairs = zip(scripts, ask_tbel(given.classpath, scripts), strict=True)
        CASES.write_text("".join(ARROW.join(pair) + "\n" for pair in pairs), "utf-8")
        return
    source = Scripts(given.seed)
    scripts = [source.script() for _ in range(given.count)]
    counts = Counter()
    for script, theirs in zip(scripts, ask_tbel(given.classpath, scripts), strict=True):
        kind, ours = verdict(script, theirs)
        counts[kind] += 1
        if kind != "same":
            print(f"{kind}: {script}  TBEL {theirs}, Headway {ours}")
    print(dict(counts))


if __name__ == "__main__":
    main()
