"""Values on which writers tend to go wrong, for every column type of format v2."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

LONG = "a" * 70
MOMENTS = [
    datetime(1900, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(1970, 1, 1),
    datetime(2024, 2, 29, 12, 30, 0, 120000),
    datetime(9999, 12, 31, 23, 59, 59),
]


def decimals(precision, scale):
    widest = 10**precision - 1
    return pa.decimal128(precision, scale), [Decimal(f"{n}e-{scale}") for n in (-widest, -129, -1, 0, 128, widest)]


PRIMITIVES = {
    "flag": (pa.bool_(), [False, True]),
    "int32": (pa.int32(), [-(2**31) + 100, -1, 0, 2**31 - 1]),
    "int64": (pa.int64(), [-(2**63) + 100, -1, 0, 2**63 - 1]),
    "float32": (pa.float32(), [-(2.0**127), -1.5, -0.0, 0.0, 2.25, math.nan]),
    "float64": (pa.float64(), [-1e300, -0.0, 0.0, 0.1, math.inf, math.nan]),
    "decimal9": decimals(9, 2),
    "decimal18": decimals(18, 4),
    "decimal21": decimals(21, 3),
    "decimal38": decimals(38, 10),
    "day": (pa.date32(), [moment.date() for moment in MOMENTS] + [date(1969, 1, 1)]),
    "clock": (pa.time64("us"), [time(), time(12, 0, 1, 5), time(23, 59, 59, 999999)]),
    "local": (pa.timestamp("us"), MOMENTS),
    "instant": (pa.timestamp("us", "UTC"), [moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "text": (
        pa.string(),
        # Bounds are cut at 16 characters and statistics at 64 bytes; the last character kept is then raised by one.
        ["", LONG + "a", LONG + "z", "a/b c=%'+", "é" * 40, "b" * 15 + "\ud7ffx", "日本語" * 30, "\U0010ffff" * 20],
    ),
    "uid": (pa.uuid(), [UUID(int=n) for n in (0, 2**100 + 7, 2**127 + 5, 2**128 - 1)]),
    "fixed": (pa.binary(3), [b"\0\0\0", b"\x7fab", b"\x80\0\1", b"\xff\xff\xff"]),
    "blob": (pa.binary(), [b"", b"\0", b"\x01" + b"\xff" * 70, b"\x80", b"\xff" * 70]),
}
# DuckDB probes the bloom filters of these wrongly, in files from pyarrow too.
BINARY_COLUMNS = ["fixed", "blob"]
POINT = pa.struct([("x", pa.float64()), ("label", pa.string())])
NESTED = {
    "point": (POINT, [{"x": 1.5, "label": LONG}, {"x": None, "label": None}, {"x": math.nan, "label": "é"}]),
    "numbers": (pa.list_(pa.int64()), [[], [None], [1, None, 3]]),
    "tags": (pa.map_(pa.string(), pa.int32()), [{}, {"a": None}, {"a": 1, "b": 2}]),
    "points": (pa.list_(POINT), [[], [None, {"x": 2.0, "label": None}]]),
    "deep": (
        pa.struct([("path", pa.list_(POINT)), ("prices", pa.map_(pa.int32(), pa.list_(pa.decimal128(20, 2))))]),
        [
            {"path": [], "prices": None},
            {"path": [None, {"x": -0.0, "label": ""}], "prices": {1: [Decimal("-1.50"), None], 2: None}},
        ],
    ),
}
COLUMNS = PRIMITIVES | NESTED | {"nothing": (pa.string(), [])}


def column(kind, values):
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, pa.array([v and v.bytes for v in values], pa.binary(16)))
    return pa.array(values, kind)


def sample(names, ids, shift=0):
    """Rows with these ids, in which each named column cycles through its values and NULL."""
    columns = {"id": pa.array(ids, pa.int64())}
    for name in names:
        kind, values = COLUMNS[name]
        columns[name] = column(kind, [[*values, None][(n + shift) % (len(values) + 1)] for n in ids])
    return pa.table(columns)


def orders(ids, version=0):
    """Plain rows, for tests that are not about types. A new version may move a row to another region."""
    schema = pa.schema({"id": pa.int64(), "region": pa.string(), "amount": pa.int64(), "version": pa.int64()})
    rows = [(n, ("north", "south", "west")[(n + version) % 3], n * 10 + version, version) for n in ids]
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
