"""The rows of a CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import clevercsv
from msgspec import Raw

from headway.cli.readings import columns
from headway.cli.readings.cells import CellReader, is_identifier
from headway.cli.readings.options import BadLine, BadValue, ReadOptions
from headway.cli.readings.source import LINE_CHARACTERS_MAX, Row, Source
from headway.model.errors import Invalid

_TITLE_ROWS_MAX = 50
_SAMPLE_CHARACTERS = 20_000
# Tells the note "Date,2024-03-01" above a table from the table's header.
_DATE_OR_CLOCK = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d:\d\d")


@dataclass(slots=True)
class _Column:
    index: int
    name: str
    key: str
    as_text: bool
    has_number: bool = False
    first_word: tuple[int, str] | None = None

    def refuse_word(self) -> BadLine:
        assert self.first_word
        line, word = self.first_word
        return BadLine(
            line,
            f"{word[:80]!r} is not a number, unlike other cells of {self.name!r}; skip such "
            f"cells with --missing {word[:80]!r}, or send the column with --text {self.name!r}",
        )


class CsvRows:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        csv.field_size_limit(LINE_CHARACTERS_MAX)
        self._source = source
        self._options = options
        self._delimiter = options.delimiter or delimiter_of(source)
        self._header_line, names = self._find_header()
        self._width = len(names)
        self._unnamed = [index for index, name in enumerate(names) if not name]
        named = [name for name in names if name]
        columns.check_named_columns(named, options)
        times = columns.time_columns(named, options)
        indexes = {name: index for index, name in enumerate(names)}
        self._time_indexes = [indexes[name] for name in times]
        capitalised = all(not name[0].islower() for name in named) and not options.keep_case
        as_text = {columns.find(named, name) for name in options.text}
        self._columns = [
            _Column(indexes[name], name, key, name in as_text)
            for name, key in columns.keys_by_column(named, times, options, capitalised).items()
        ]

    def __iter__(self) -> Iterator[Row]:
        read = CellReader(self._options.decimal, self._delimiter, self._all_cells).read
        missing = {"", *self._options.missing}
        for line, cells in self._data():
            values = {}
            for column in self._columns:
                if (cell := cells[column.index]) in missing:
                    continue
                try:
                    values[column.key] = value = cell if column.as_text else read(cell)
                except BadValue as error:
                    raise BadLine(line, error) from error
                if type(value) is Raw:
                    column.has_number = True
                elif not column.first_word and not is_identifier(cell):
                    column.first_word = (line, cell)
                # "n/a" sent as a temperature would compare as cool, and clear an alarm.
                if column.first_word and column.has_number:
                    raise column.refuse_word()
            yield line, self._time(cells), values

    def times(self) -> Iterator[str]:
        return (self._time(cells) or "" for _, cells in self._data())

    def _time(self, cells: list[str]) -> str | None:
        if not self._time_indexes:
            return None
        parts = [cells[index] for index in self._time_indexes]
        return " ".join(parts) if all(parts) else ""

    def _all_cells(self) -> Iterator[str]:
        indexes = [column.index for column in self._columns if not column.as_text]
        return (cells[index] for _, cells in self._data() for index in indexes)

    def _find_header(self) -> tuple[int, list[str]]:
        for line, cells in islice(self._records(), _TITLE_ROWS_MAX):
            is_names = not any(map(_DATE_OR_CLOCK.search, cells)) and sum(map(bool, cells)) > 1
            if self._options.no_time or (is_names and columns.time_columns(cells, self._options)):
                if twice := next(
                    (n for n, times in Counter(cells).items() if n and times > 1), None
                ):
                    raise BadLine(line, f"two columns are called {twice!r}")
                return line, cells
        raise Invalid(columns.no_time_column(self._options))

    def _data(self) -> Iterator[tuple[int, list[str]]]:
        width = self._width
        for line, cells in self._records():
            if line <= self._header_line:
                continue
            if len(cells) != width or self._unnamed:
                cells += [""] * (width - len(cells))
                strays = [*(cells[index] for index in self._unnamed), *cells[width:]]
                if stray := next(filter(None, strays), None):
                    header = f"the header (line {self._header_line})"
                    raise BadLine(line, f"{stray[:80]!r} is in a column with no name in {header}")
            yield line, cells

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        return records_of(self._source, self._delimiter)


def records_of(source: Source, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadLine(line, f"this is not valid CSV ({error}); check its quotes") from error


def delimiter_of(source: Source) -> str:
    sample = ""
    for line in islice(source, 2 * _TITLE_ROWS_MAX):
        sample += line.replace("\0", "")
        if len(sample) > _SAMPLE_CHARACTERS:
            break
    dialect = clevercsv.Sniffer().sniff(sample[:_SAMPLE_CHARACTERS], [",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","
