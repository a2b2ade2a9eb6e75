"""Every column type reaches other engines unchanged, and no bound hides a row from a filter."""

import math

import pytest

from support.audit import audit, live_files
from support.readers import Where, assert_reads, by_each_engine
from support.rows import assert_same_rows, upserted
from support.samples import BINARY_COLUMNS, COLUMNS, PRIMITIVES, sample
from support.warehouse import outcomes, properties

# Spark has no time type. PyIceberg reads a NULL list of structs as an empty one, in its own tables too.
UNREADABLE = {("spark", "clock"), ("pyiceberg", "points")}
# Spark compares UUID bounds as signed numbers, and so loses rows of its own files too.
UNFILTERABLE = UNREADABLE | {("spark", "uid")}


@pytest.mark.parametrize("version", [2, 3])
def test_every_type_is_read_after_updates(warehouse, engine, read, version):
    names = [name for name in COLUMNS if (engine, name) not in UNREADABLE]
    batches = [sample(names, range(40)), sample(names, range(25, 60), shift=1)]
    warehouse.merge("db.t", batches[0], "--key", "id", *properties({"format-version": version}))
    assert outcomes(warehouse.merge("db.t", batches[1])) == {"inserted": 20, "updated": 15}
    assert_reads(read, warehouse, "db.t", upserted(*batches))


def test_every_type_has_true_metrics_and_reads_back(warehouse):
    rows = sample(COLUMNS, range(40))
    warehouse.merge("db.t", rows, "--key", "id")
    audit(warehouse.iceberg("db.t"))
    assert_same_rows(warehouse.scan("db.t"), rows)
    assert outcomes(warehouse.merge("db.t", rows)) == {"unchanged": 40}


def test_columns_get_the_iceberg_type_of_their_input(warehouse):
    warehouse.merge("db.t", sample(PRIMITIVES, range(3)), "--key", "id")
    schema = warehouse.iceberg("db.t").schema()
    assert [str(schema.find_type(name)) for name in PRIMITIVES] == [
        *("boolean", "int", "long", "float", "double"),
        *("decimal(9, 2)", "decimal(18, 4)", "decimal(21, 3)", "decimal(38, 10)"),
        *("date", "time", "timestamp", "timestamptz", "string", "uuid", "fixed[3]", "binary"),
    ]


def filters_on(name):
    values = COLUMNS[name][1]
    # Engines disagree on whether the two zeros are equal, and on where NaN sorts.
    equal = [Where(name, "=", value) for value in [*values, None] if not (isinstance(value, float) and value == 0)]
    if values and isinstance(values[-1], float) and math.isnan(values[-1]):
        return [*equal, Where(name, "<=", 0.0)]
    return equal + [Where(name, op, values[len(values) // 2]) for op in ("<=", ">=") if values]


@pytest.mark.parametrize(("engine", "name"), by_each_engine([*PRIMITIVES, "nothing"], but=UNFILTERABLE))
def test_filters_find_rows_at_the_bounds_of_their_files(warehouse, engine, read, name):
    """Each value is alone in a file, so it is both bounds there."""
    rows = sample([name], range(len(COLUMNS[name][1]) + 1))
    has_bloom = engine != "duckdb" or name not in BINARY_COLUMNS
    blooms = properties({f"write.parquet.bloom-filter-enabled.column.{name}": has_bloom})
    warehouse.merge("db.t", rows, "--key", "id", "--partition-by", "id", *blooms)
    table = warehouse.iceberg("db.t")
    assert len(live_files(table)) == len(rows)
    audit(table)
    assert_reads(read, warehouse, "db.t", rows, filters_on(name))


def test_bounds_let_readers_skip_files(warehouse):
    warehouse.merge("db.t", sample(PRIMITIVES, [0, 1]), "--key", "id", "--partition-by", "id")
    table = warehouse.iceberg("db.t")
    for name, (_, values) in PRIMITIVES.items():
        assert len(list(table.scan(Where(name, "=", values[1]).for_pyiceberg()).plan_files())) == 1, name


@pytest.mark.parametrize("name", [name for name in PRIMITIVES if not name.startswith("float")])
def test_every_exact_type_can_be_a_key(warehouse, name):
    count = len(COLUMNS[name][1])
    rows = sample([name], range(count))
    warehouse.merge("db.t", rows, "--key", name)
    renumbered = rows.set_column(0, "id", [range(100, 100 + count)])
    assert outcomes(warehouse.merge("db.t", renumbered)) == {"updated": count}
    assert_same_rows(warehouse.scan("db.t"), renumbered)
