"""Seeded random tables, to judge keyberg's own Parquet pages, page indexes and bloom filters."""

import random
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from support.audit import audit, live_files, open_parquet
from support.readers import Where, duck, duckdb_rows
from support.rows import assert_same_rows, dicts
from support.samples import BINARY_COLUMNS, PRIMITIVES, column
from support.spark import collect
from support.warehouse import properties


def draw(rng, kind):
    """Any value of an Arrow type."""
    if kind == pa.uuid():
        return UUID(int=rng.getrandbits(128))
    if pa.types.is_integer(kind):
        return rng.choice([1, -1]) * rng.getrandbits(rng.randrange(kind.bit_width))
    if pa.types.is_floating(kind):
        return struct.unpack("f", rng.randbytes(4))[0]
    if pa.types.is_decimal(kind):
        return Decimal(f"{rng.choice('+-')}{rng.randrange(10 ** rng.randint(1, kind.precision)) or 1}e-{kind.scale}")
    if pa.types.is_timestamp(kind):
        return datetime(1950, 1, 1, tzinfo=UTC if kind.tz else None) + timedelta(microseconds=rng.getrandbits(52))
    return {
        pa.bool_(): lambda: rng.random() < 0.5,
        pa.date32(): lambda: date(1950, 1, 1) + timedelta(rng.randrange(40_000)),
        pa.time64("us"): lambda: time(rng.randrange(24), microsecond=rng.randrange(10**6)),
        pa.string(): lambda: rng.choice(["", "p" * 62]) + "".join(rng.choices("abé日😀", k=rng.randrange(12))),
        pa.binary(): lambda: rng.choice([b"", b"\xff" * 63]) + rng.randbytes(rng.randrange(12)),
        pa.binary(3): lambda: rng.randbytes(3),
    }[kind]()


def random_values(rng, name, count):
    """Stretches of runs, noise and NULLs, from a pool whose size is at the edge of a bit width."""
    kind, awkward = PRIMITIVES[name]
    size = rng.choice([1, 2, 3, 4, 5, 16, 17, 255, 256, 257, 1025, count])
    pool = [rng.choice(awkward) if rng.random() < 0.05 else draw(rng, kind) for _ in range(size)]
    nulls, values = rng.choice([0, 0, 0.01, 0.5, 0.99]), []

    def pick():
        return None if rng.random() < nulls else rng.choice(pool)

    while len(values) < count:
        length = rng.choice([1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65, 503, 504, 505, 513])
        values += [pick()] * length if rng.random() < 0.3 else [pick() for _ in range(length)]
    if rng.random() < 0.2 and not pa.types.is_floating(kind):
        return sorted(values[:count], key=lambda value: (value is None, value), reverse=rng.random() < 0.5)
    return values[:count]


def random_table(warehouse, seed, names, without_bloom=()):
    """Merge random rows under random page settings, and return the rows."""
    rng = random.Random(seed)
    count = rng.choice([1, 9, 700, 3000, 6000])
    columns = {name: column(PRIMITIVES[name][0], random_values(rng, name, count)) for name in names}
    rows = pa.table({"id": range(count), **columns})
    settings = {
        "write.parquet.page-row-limit": rng.choice([7, 100, 1000, 20_000]),
        "write.parquet.page-size-bytes": rng.choice([256, 4096, 1 << 20]),
        "write.parquet.dict-size-bytes": rng.choice([64, 2048, 2 << 20]),
        "write.parquet.row-group-size-bytes": rng.choice([100_000, 128 << 20]),
        "write.parquet.compression-codec": rng.choice(["zstd", "uncompressed"]),
    }
    settings |= {
        f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in names if name not in without_bloom
    }
    warehouse.merge("db.t", rows, "--key", "id", *properties(settings))
    return rows


def probes(rows, seed, names):
    """Filters that each match a stored value."""
    rng = random.Random(seed)
    for name in names:
        value = rows[name][rng.randrange(len(rows))].as_py()
        # Engines disagree on whether the two zeros are equal, and on where NaN sorts.
        if not isinstance(value, float):
            yield Where(name, "=" if value is None else rng.choice(["=", "=", "<=", ">="]), value)
        elif abs(value) > 0:
            yield Where(name, "=", value)


def paths(warehouse):
    return [file.file_path.removeprefix("file://") for file in live_files(warehouse.iceberg("db.t"))]


@pytest.mark.parametrize("seed", range(30))
def test_pyarrow_and_duckdb_read_random_tables(warehouse, seed):
    rows = random_table(warehouse, seed, PRIMITIVES, without_bloom=BINARY_COLUMNS)
    table, expected = warehouse.iceberg("db.t"), dicts(rows)
    audit(table)
    stored = pa.concat_tables(open_parquet(table, file).read() for file in live_files(table))
    assert_same_rows(stored.select(rows.column_names).cast(rows.schema), expected, "pyarrow")
    assert_same_rows(duckdb_rows(f"read_parquet({paths(warehouse)})"), expected, "DuckDB")
    for where in probes(rows, seed, PRIMITIVES):
        found = duckdb_rows(f"(SELECT id, {where.column} FROM read_parquet({paths(warehouse)}))", where)
        assert sorted(row["id"] for row in found) == [row["id"] for row in expected if where.holds(row)], where


@pytest.mark.parametrize("seed", range(100, 106))
def test_parquet_java_finds_rows_through_page_indexes_and_blooms(warehouse, spark, seed):
    """Spark's plain Parquet reader skips pages by their index. It knows neither times nor UUIDs."""
    names = [name for name in PRIMITIVES if name not in ("clock", "uid")]
    rows = random_table(warehouse, seed, names)
    frame, expected = spark.read.parquet(*paths(warehouse)), dicts(rows)
    assert_same_rows(collect(frame), expected)
    for where in probes(rows, seed, names):
        found = collect(frame.where(where.for_spark(frame)).select("id", where.column))
        matching = [{"id": row["id"], where.column: row[where.column]} for row in expected if where.holds(row)]
        assert_same_rows(found, matching, where)


def test_blooms_hold_every_hash_and_exclude_most_others(warehouse):
    warehouse.merge("db.t", pa.table({"id": range(5000)}), "--key", "id")
    (path,) = paths(warehouse)

    def excluded(value):
        query = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, 'hash_id', ?::BIGINT)"
        return duck().execute(query, [path, value]).fetchone()[0]

    assert not any(excluded(row["hash_id"]) for row in duckdb_rows(f"'{path}'")[::20])
    assert sum(map(excluded, range(300))) >= 290
