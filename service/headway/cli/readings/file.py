"""A file's readings, in file order."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from headway.cli.readings.csv_rows import CsvRows
from headway.cli.readings.json_rows import JsonRows
from headway.cli.readings.options import BadLine, BadValue, ReadOptions
from headway.cli.readings.source import Source
from headway.cli.readings.times import TimeReader
from headway.model.errors import Invalid

_JSON_START = re.compile(r"\{|\[\s*(\{|$)")


class Reading(NamedTuple):
    line: int
    ts: int | None
    values: dict[str, Any]
    """Ready for msgspec to encode; numbers are `Raw`."""


def read_file(path: Path, options: ReadOptions) -> Iterator[Reading]:
    source = Source(path, options.encoding)
    first = next((line.strip() for line in source if line.strip()), None)
    if first is None:
        raise Invalid("the file is empty")
    is_json = bool(_JSON_START.match(first)) or path.suffix.lower() in (
        ".json",
        ".jsonl",
        ".ndjson",
    )
    rows = JsonRows(source, options) if is_json else CsvRows(source, options)
    read_time = TimeReader(options, rows.times).read
    for line, time, values in rows:
        if not (time or values):
            continue
        if time == "":
            raise BadLine(line, "the time is empty; fill it in or remove the row")
        try:
            ts = None if time is None else read_time(time)
        except BadValue as error:
            raise BadLine(line, error) from error
        if values:
            yield Reading(line, ts, values)
