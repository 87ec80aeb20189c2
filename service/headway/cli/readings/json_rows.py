"""The rows of a JSON Lines file: `{"ts": ..., "a": 1}` or `{"ts": ..., "values": {"a": 1}}`."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec import Raw

from headway.cli.readings import columns
from headway.cli.readings.options import BadLine, ReadOptions
from headway.cli.readings.source import Row, Source
from headway.ingress.faults import explain
from headway.model.errors import Invalid

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_NULL = Raw(b"null")


class JsonRows:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source = source
        self._options = options
        self._named: set[str] = set()
        self._time_names = lru_cache(1024)(lambda names: columns.time_columns(names, options))
        self._keys = lru_cache(1024)(self._keys_by_name)

    def __iter__(self) -> Iterator[Row]:
        missing = [_NULL, *(Raw(msgspec.json.encode(word)) for word in self._options.missing)]
        for line, time, fields in self._records():
            try:
                keys = self._keys(tuple(fields))
            except Invalid as error:
                raise BadLine(line, error) from error
            values = {key: fields[name] for name, key in keys if fields[name] not in missing}
            yield line, time, values
        columns.check_named_columns(sorted(self._named), self._options)

    def times(self) -> Iterator[str]:
        return (time or "" for _, time, _ in self._records())

    def _keys_by_name(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        self._named.update(names)
        return list(columns.keys_by_column(names, (), self._options, lower=False).items())

    def _records(self) -> Iterator[tuple[int, str | None, dict[str, Raw]]]:
        for line, text in enumerate(self._source, 1):
            if text.isspace():
                continue
            fields = fields_of(line, text)
            time_names = self._time_names(tuple(fields))
            time = " ".join([_as_text(fields.pop(name)) for name in time_names])
            if fields.keys() == {"values"} and bytes(fields["values"]).startswith(b"{"):
                fields = _decode_fields(fields["values"])
            if not time_names and not self._options.no_time:
                raise BadLine(line, columns.no_time_column(self._options))
            yield line, time if time_names else None, fields


def fields_of(line: int, text: str) -> dict[str, Raw]:
    try:
        return _decode_fields(text)
    except (msgspec.DecodeError, RecursionError) as error:
        if text.lstrip().startswith("[") or text.strip() == "{":
            advice = "jq -c '.[]' converts an array, and jq -c . indented objects"
            raise BadLine(line, f"each line must be one JSON object; {advice}") from error
        raise BadLine(line, explain(text.encode(), error, "the line")) from error


def _as_text(value: Raw) -> str:
    text = bytes(value).decode()
    return msgspec.json.decode(text, type=str).strip() if text.startswith('"') else text
