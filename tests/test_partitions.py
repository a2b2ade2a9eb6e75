"""Every partition transform puts rows where other engines look for them."""

import pyarrow as pa
import pytest

from support.audit import audit, live_files
from support.readers import Where, assert_reads, by_each_engine, read_duckdb
from support.rows import upserted
from support.samples import COLUMNS, orders, sample
from support.warehouse import outcomes

MOMENTS = ["local", "instant"]
NUMBERS = ["int32", "int64", "decimal9", "decimal38"]
# Each partitioning, and the column that it reads.
PARTITIONS = {
    **{name: name for name in [*NUMBERS, *MOMENTS, "flag", "float32", "day", "clock", "text", "uid", "fixed", "blob"]},
    **{f"{unit}({name})": name for name in [*MOMENTS, "day"] for unit in ("year", "month", "day")},
    **{f"hour({name})": name for name in MOMENTS},
    **{f"bucket(7, {name})": name for name in [*NUMBERS, *MOMENTS, "day", "clock", "text", "uid", "fixed", "blob"]},
    **{f"truncate(10, {name})": name for name in [*NUMBERS, "text", "blob"]},
}
# Spark has no time type, and cannot read a partition of fixed-length binary from any writer.
UNREADABLE = {("spark", "clock"), ("spark", "bucket(7, clock)"), ("spark", "fixed")}
# These engines lose rows under such a filter in tables that PyIceberg or Spark wrote, too.
UNFILTERABLE = {
    *(("duckdb", f"{unit}({name})") for name in MOMENTS for unit in ("month", "day")),  # just before 1970
    ("duckdb", "float32"),  # for NaN
    ("duckdb", "bucket(7, uid)"),
    ("duckdb", "truncate(10, decimal9)"),
    ("duckdb", "truncate(10, decimal38)"),
    ("pyiceberg", "uid"),
}


@pytest.mark.parametrize(("engine", "partition"), by_each_engine(PARTITIONS, but=UNREADABLE))
def test_rows_move_between_partitions(warehouse, engine, read, partition):
    name = PARTITIONS[partition]
    batches = [sample([name], range(20)), sample([name], range(10, 30), shift=1)]
    warehouse.merge("db.t", batches[0], "--key", "id", "--partition-by", partition)
    assert outcomes(warehouse.merge("db.t", batches[1])) == {"inserted": 10, "updated": 10}
    audit(warehouse.iceberg("db.t"))
    values = COLUMNS[name][1]
    filters = [Where(name, "=", values[1]), Where(name, "=", values[-1]), Where(name, "=", None)]
    assert_reads(read, warehouse, "db.t", upserted(*batches), [] if (engine, partition) in UNFILTERABLE else filters)


def test_several_partition_fields(warehouse, read):
    rows = sample(["instant", "flag"], range(60))
    warehouse.merge("db.t", rows, "--key", "id", "--partition-by", "month(instant),flag,bucket(2, id)")
    table = warehouse.iceberg("db.t")
    assert [str(part.transform) for part in table.spec().fields] == ["month", "identity", "bucket[2]"]
    audit(table)
    assert_reads(read, warehouse, "db.t", rows, [Where("id", "=", 7), Where("flag", "=", True)])


@pytest.mark.parametrize("name", ["Sales Region", "1st", "région-ü", "a/b=c", "select"])
def test_odd_column_names(warehouse, read, name):
    """Avro, in which manifests are written, allows none of the first four as a name."""
    batches = [orders(range(9)), orders(range(5, 12), version=1)]
    batches = [batch.rename_columns({"region": name}) for batch in batches]
    warehouse.merge("db.t", batches[0], "--key", "id", "--partition-by", name)
    warehouse.merge("db.t", batches[1])
    assert_reads(read, warehouse, "db.t", upserted(*batches), [Where(name, "=", "north")])


def test_partition_values_never_lead_out_of_the_table(warehouse):
    rows = pa.table({"id": range(6), "place": ["..", "../../x", "/", ".", "x" * 300, "a?b#c"]})
    warehouse.merge("db.t", rows, "--key", "id", "--partition-by", "place")
    table = warehouse.iceberg("db.t")
    assert all(file.file_path.startswith(f"{table.location()}/data/") for file in live_files(table))
    written = [path for path in warehouse.home.rglob("*.parquet") if path.parent != warehouse.home]
    assert [path.is_relative_to(f"{table.location().removeprefix('file://')}/data") for path in written] == [True] * 6
    assert_reads(read_duckdb, warehouse, "db.t", rows)
