"""The entry point, and the one place where an error becomes a line of text."""

import os
from typing import Any

import click

from headway.cli.discovery import FolderGroup
from headway.cli.text import printable
from headway.model.errors import HeadwayError


class _Root(FolderGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("HEADWAY_TRACEBACK"):
                raise
            raise click.ClickException(printable(describe(error), keep="\n")) from error


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    if isinstance(error, HeadwayError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    cause = " ".join(str(error).split())
    return f"{type(error).__name__}: {cause} (HEADWAY_TRACEBACK=1 shows where)"


@click.group(
    "headway",
    cls=_Root,
    package="headway.cli.commands",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="headway")
def main() -> None:
    """An IoT rule engine in which urgent messages never wait behind a backlog.

    Begin with 'headway demo'. Or run 'headway serve', and then, in the same folder,
    'headway tenant create NAME'.
    """
