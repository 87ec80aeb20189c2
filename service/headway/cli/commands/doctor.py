"""Check that the log and the store are fit to run on."""

from dataclasses import asdict
from typing import Any

import click
import uvloop

from headway.cli.output import counted, json_option, print_items
from headway.cli.settings import settings_from, settings_options
from headway.model.errors import HeadwayError
from headway.server import diagnose


@click.command()
@settings_options
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Check the log and the store that `headway serve` would use with the same settings.

    The exit status is 1 if any check finds an error; warnings leave it 0. An embedded server
    must be stopped first; while it runs, 'headway cluster' shows its problems.
    """
    findings = uvloop.run(diagnose(settings_from(options)))
    print_items(map(asdict, findings), ("level", "check", "detail"), as_json)
    if errors := sum(finding.level == "error" for finding in findings):
        raise HeadwayError(f"{counted(errors, 'check')} failed")
