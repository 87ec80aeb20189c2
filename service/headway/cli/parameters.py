"""Kinds of argument that several commands take."""

import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

_MS_PER_UNIT = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"([0-9]{1,9})(ms|[smhd])")
_COMMA_NUMBER = re.compile(r"-?[0-9]+,[0-9]+")

priority_option = click.option(
    "--priority", metavar="LEVEL", help="0 to 9, or a level that the tenant has named."
)


class ListByDefault(click.Group):
    """`headway alarms --active` is `headway alarms list --active`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


def duration_ms(text: str) -> int:
    if not (parts := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a span such as 500ms, 30s, 15m, 2h or 7d")
    return int(parts[1]) * _MS_PER_UNIT[parts[2]]


def moment(text: str) -> int:
    """Unix milliseconds from themselves, from ISO 8601 (UTC by default) or from an age."""
    if _DURATION.fullmatch(text):
        return max(0, int(time.time() * 1000) - duration_ms(text))
    if re.fullmatch(r"0|[0-9]{11,15}", text):
        return int(text)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time such as 2024-03-01T10:00, Unix milliseconds, "
            "or an age such as 15m, 2h or 7d"
        ) from None
    return round(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * 1000)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ValueError(f"{text!r} must look like NAME=VALUE")
    return name.strip(), value.strip()


def typed_values(assignments: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A value that is JSON is kept digit for digit; any other is a string."""
    values: dict[str, Any] = {}
    for name, text in assignments:
        if _COMMA_NUMBER.fullmatch(text):
            raise click.UsageError(
                f"{name}={text} would be text: write a number with a decimal point and no comma, "
                f"or text as {name}='\"{text}\"'"
            )
        try:
            values[name] = msgspec.json.decode(text, type=msgspec.Raw)
        except msgspec.DecodeError:
            values[name] = text
    return values


def confirm(question: str, yes: bool) -> None:
    if not yes:
        click.confirm(question, abort=True, err=True)


yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
