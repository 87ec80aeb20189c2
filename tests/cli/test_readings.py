"""Files as people save them give the readings of a clean file, or a message that settles them."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headway.cli.readings.file import read_file
from headway.cli.readings.options import ReadOptions
from headway.model.errors import Invalid

CLEAN = "time,temperature,room\n2024-03-01 10:00:00,-4.50,Küche\n2024-03-14 22:30:00,1200,Hall\n"
MARCH_1, MARCH_14 = 1709287200000, 1710455400000
READINGS = [
    (MARCH_1, '{"temperature":-4.50,"room":"Küche"}'),
    (MARCH_14, '{"temperature":1200,"room":"Hall"}'),
]
BERLIN = ZoneInfo("Europe/Berlin")
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "readings"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        readings = read_file(path, ReadOptions(**options))
        return [(ts, msgspec.json.encode(values).decode()) for _, ts, values in readings]

    return read


def dated(first, second):
    return CLEAN.replace("2024-03-01 10:00:00", first).replace("2024-03-14 22:30:00", second)


SEMICOLONS = CLEAN.replace(",", ";").replace("-4.50", "-4,50")
SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "minus sign": CLEAN.replace("-4.50", "\N{MINUS SIGN}4.50"),
    "title": "Boiler log\nDate,2024-03-20\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n \n,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace("time,temperature,room", "TIME (UTC),Temperature,ROOM"),
    "date and time": CLEAN.replace(" ", ",").replace("time", "date,time"),
    "day first": dated("01/03/2024 10:00", "14/03/2024 22:30"),
    "month first": dated("3/1/24 10:00 AM", "3/14/24 10:30 PM"),
    "dots": dated("1.3.2024 10:00:00", "14.3.2024 22:30:00"),
    "year first": dated("2024/03/01 10:00", "2024/03/14 22:30"),
    "month names": dated("1 Mar 2024 10:00", "Thu Mar 14 22:30:00 2024"),
    "zones": dated("2024-03-01T11:00+01:00", "2024-03-15 00:30 GMT+2"),
    "unix": dated("1709287200", "1710455400000000"),
    "json lines": (
        '{"Time": "2024-03-01T10:00Z", "temperature": -4.50, "room": "Küche", "gone": null}\n\n'
        '{"ts": 1710455400000, "values": {"temperature": 1200, "room": "Hall"}}'
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED_AS[form]) == READINGS


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (
            "time,t\n01/03/2024 10:00,5\n",
            "line 2: '01/03/2024 10:00' is ambiguous; add --date-order dmy",
            {"date_order": "dmy"},
        ),
        ("time,t\n24/03/01 10:00,5\n", "line 2: .*--date-order", {"date_order": "ymd"}),
        ("time,t\n202403011000,5\n", "line 2: .*--time-format", {"time_format": "%Y%m%d%H%M"}),
        ("time,t\n45352.4166666667,5\n", "line 2: .*--time-format", {"time_format": "excel"}),
        (
            "time,t\n2024-03-01 11:00 CET,5\n",
            "line 2: .*--time-format.*--timezone",
            {"time_format": "%Y-%m-%d %H:%M CET", "timezone": BERLIN},
        ),
        ("when,t\n1709287200,5\n", "--time-column", {"time_column": ("WHEN",)}),
        (
            "time,t\n1709287100,n/a\n1709287200,5\n",
            "line 2: 'n/a' .*--missing",
            {"missing": ("n/a",)},
        ),
        (
            "°C\ntime,t\n1709287200,5\n".encode("cp1252"),
            "line 1.*--encoding",
            {"encoding": "cp1252"},
        ),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(read, content, message, option):
    with pytest.raises(Invalid, match=message):
        read(content)
    assert read(content, **option) == [(MARCH_1, '{"t":5}')]


def test_a_lone_mark_before_three_digits_is_ambiguous_except_between_commas(read):
    content = "time;t\n1709287200;1.234\n"
    with pytest.raises(Invalid, match=r"line 2: '1\.234' is ambiguous; add --decimal"):
        read(content)
    assert read(content, decimal="point") == read(content.replace(";", ","))
    assert read(content, decimal="point") == [(MARCH_1, '{"t":1.234}')]
    assert read(content, decimal="comma") == [(MARCH_1, '{"t":1234}')]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("time,t\n13/01/2024,1\n01/13/2024,2\n", "line 3: .*does not fit the order"),
        ("time;a;b\n1709287200;1,5;2.5\n", "line 2: '2.5' lacks the decimal comma"),
        ("time,t\n10:00,1\n", "line 2: '10:00' is not a date"),
        ("time,t\nMarch 2024,1\n", "line 2: 'March 2024' is not a date"),
        ("time,t\n,1\n", "line 2: the time is empty"),
        (CLEAN + "2024-03-15 10:00:00;5;Hall\n", "line 4: "),
        (CLEAN + "2024-03-15 10:00:00,5,5,Hall\n", "line 4: 'Hall' is in a column with no name"),
        (CLEAN + '2024-03-15 10:00:00,5,"Hall\n', "line 4: this is not valid CSV"),
        ("time,t\n1709287200,1e999\n", "line 2: '1e999' is too large"),
        ("time,t,t\n1709287200,1,2\n", "line 1: two columns are called 't'"),
        ("time,t\n" + "9" * 2_000_000, "line 2: is longer than"),
        ('{"ts": 1709287200, "t": 1}\n{"t": 2}', "line 2: no column is called ts"),
        ('{"ts": 1709287200, "t": NaN}', 'line 1: field "t" is NaN'),
        ('[\n  {"ts": 1709287200, "t": 1}\n]', "line 1: each line must be one JSON object; jq"),
        ('{"ts": 1709287200, "t": 1,}', "line 1: the line is not valid JSON near .*trailing comma"),
        (CLEAN + "Total,1195.5,\n", "line 4: 'Total' is not a date"),
        ("time," + ",".join(f"c{n}" for n in range(100_000)) + ",c9\n", "called 'c9'"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(Invalid, match=message):
        read(content)


def test_cells_keep_their_digits_and_their_kind(read):
    cells = {
        "0123": '"0123"',
        "+4930123": '"+4930123"',
        "9007199254740993": "9007199254740993",
        "0.10000000000000000001": "0.10000000000000000001",
        "1.5E-7": "1.5E-7",
        ".5": "0.5",
        "TRUE": "true",
        "192.168.100.200": '"192.168.100.200"',
        "10²": '"10²"',
        "1 2": '"1 2"',
    }
    for cell, sent in cells.items():
        assert read(f"ts,v\n{MARCH_1},{cell}\n") == [(MARCH_1, f'{{"v":{sent}}}')]


def test_columns_are_renamed_ignored_kept_as_text_and_skipped_when_empty(read):
    content = f"ts,Value,note,code,CO2\n{MARCH_1},1,x,17,\n{MARCH_14},,y,,\n"
    options = {"rename": {"value": "temperature"}, "ignore": ("note",), "text": ("code",)}
    assert read(content, **options) == [(MARCH_1, '{"temperature":1,"code":"17"}')]
    with pytest.raises(Invalid, match="--rename: there is no column 'valeu'"):
        read(content, rename={"valeu": "t"})
    with pytest.raises(Invalid, match="would both be sent as 'code'"):
        read(content, rename={"value": "code"})


def test_only_a_wholly_capitalised_header_is_lowered(read):
    row = f"\n{MARCH_1},1,2\n"
    assert read("time,CO2,pH" + row)[0][1] == '{"CO2":1,"pH":2}'
    assert read("Time,CO2,BatteryLevel" + row)[0][1] == '{"co2":1,"BatteryLevel":2}'
    assert read("Time,CO2,Flow" + row, keep_case=True)[0][1] == '{"CO2":1,"Flow":2}'


def test_local_times_across_a_clock_change(read):
    hours = ("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")
    content = "time,t\n" + "".join(f"2024-10-27 {hour},1\n" for hour in hours)
    with pytest.raises(Invalid, match=r"line 3: .*came twice.*--repeated-hour"):
        read(content, timezone=BERLIN)
    times = [ts for ts, _ in read(content, timezone=BERLIN, repeated_hour="in-order")]
    assert times == [1729985400000 + step * 1_800_000 for step in range(6)]
    with pytest.raises(Invalid, match="was skipped"):
        read("time,t\n2024-03-31 02:30,1\n", timezone=BERLIN)


@seeded
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 10**9), st.decimals(-(10**7), 10**7, places=3)),
        min_size=1,
        max_size=4,
    ),
    pattern=st.sampled_from(["%d/%m/%Y %X", "%m/%d/%y %I:%M:%S %p", "%d.%m.%y %X", "%d %b %Y %X"]),
    number=st.sampled_from(["{:f}", "{:,f}"]),
    marks=st.sampled_from([".,", ",."]),
)
def test_a_regional_file_is_read_right_or_called_ambiguous(read, rows, pattern, number, marks):
    rows = [(datetime(2000, 1, 1, tzinfo=UTC) + timedelta(seconds=s), n) for s, n in rows]
    swap = str.maketrans(".,", marks)
    lines = [f"{at.strftime(pattern)};{number.format(n).translate(swap)}\n" for at, n in rows]
    try:
        readings = read("time;v\n" + "".join(lines))
    except Invalid as error:
        assert "is ambiguous" in str(error)
    else:
        found = [(ts, json.loads(body, parse_float=Decimal)["v"]) for ts, body in readings]
        assert found == [(at.timestamp() * 1000, n) for at, n in rows]


@seeded
@given(st.text('0123456789.,;:-/+ eE"\n\0TZ', max_size=40))
def test_any_rows_give_valid_json_or_a_refusal(read, rows):
    try:
        readings = read(f"time,v\n{MARCH_1},1\n{MARCH_1},{rows}")
    except Invalid as error:
        assert str(error).startswith(("line ", "no column"))
    else:
        assert all(json.loads(body) for _, body in readings)
