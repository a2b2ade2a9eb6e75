"""PyIceberg writes to keyberg's tables, and keyberg adopts PyIceberg's."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, StringType

from support.readers import assert_reads, read_duckdb, read_pyiceberg
from support.rows import assert_same_rows, dicts, upserted
from support.samples import orders
from support.warehouse import outcomes

pytestmark = pytest.mark.filterwarnings(
    "ignore:Delete operation did not match", "ignore:Merge on read is not yet", "ignore:Parquet writer option"
)


def create(warehouse, schema):
    catalog = warehouse.sql_catalog()
    catalog.create_namespace("db")
    return catalog.create_table("db.t", schema)


def test_pyiceberg_opens_our_catalog(warehouse):
    warehouse.merge("db.t", orders(range(5)), "--key", "id")
    warehouse.merge("bare", orders(range(3)), "--key", "id")
    catalog = warehouse.sql_catalog()
    assert sorted(catalog.list_namespaces()) == [("db",), ("default",)]
    assert catalog.list_tables("db") == [("db", "t")]
    assert_same_rows(catalog.load_table("default.bare").scan().to_arrow(), orders(range(3)))


def with_wrong_hashes(table, rows):
    """keyberg may not trust the hashes in a file that it did not write."""
    hashes = {"hash_id": 0, "hash_diff": "wrong"}
    return pa.Table.from_pylist([row | hashes for row in dicts(rows)], table.schema().as_arrow())


@pytest.mark.parametrize("seed", range(6))
def test_merges_between_pyiceberg_writes_follow_the_model(warehouse, seed):
    rng, model = random.Random(seed), {row["id"]: row for row in dicts(orders(range(60)))}
    partition = rng.choice([[], ["--partition-by", "region"], ["--partition-by", "bucket(3, id)"]])
    warehouse.merge("db.t", list(model.values()), "--key", "id", "--order-by", "version", *partition)
    for step in range(1, 11):
        table, low = warehouse.sql_catalog().load_table("db.t"), rng.randrange(100)
        action, span = rng.choice(["append", "delete", "overwrite"]), range(low, low + rng.randint(1, 30))
        in_span = f"id >= {span.start} and id < {span.stop}"
        rows = orders([n for n in span if action == "overwrite" or (action == "append" and n not in model)], step)
        if action == "append":
            table.append(with_wrong_hashes(table, rows))
        else:
            model = {n: row for n, row in model.items() if n not in span}
            table.overwrite(with_wrong_hashes(table, rows), in_span) if len(rows) else table.delete(in_span)
        model |= {row["id"]: row for row in dicts(rows)}

        batch = dicts(orders(rng.sample(range(130), 25), rng.randint(0, step)))
        report = warehouse.merge("db.t", batch)
        assert report["inserted"] == sum(row["id"] not in model for row in batch), (step, action)
        model |= {row["id"]: row for row in batch if row["version"] >= model.get(row["id"], row)["version"]}
        assert_same_rows(read_duckdb(warehouse, "db.t"), model.values(), (step, action))
    assert_reads(read_pyiceberg, warehouse, "db.t", model.values())
    assert_same_rows(warehouse.scan("db.t"), model.values())


def test_adopting_a_table_with_spec_and_schema_history(warehouse, read):
    narrow = orders(range(10)).drop_columns("version").rename_columns({"id": "old_id"})
    narrow = narrow.cast(pa.schema({"old_id": pa.int32(), "region": pa.string(), "amount": pa.int32()}))
    narrow = narrow.append_column("junk", [["x"] * 10])
    table = create(warehouse, narrow.schema)
    table.append(narrow)
    with table.update_schema() as change:
        change.update_column("old_id", LongType()).update_column("amount", LongType()).delete_column("junk")
    table.update_schema().rename_column("old_id", "id").add_column("version", LongType()).commit()
    table.update_spec().add_identity("region").commit()
    table.append(orders(range(10, 20)))
    table.update_spec().remove_field("region").add_field("id", BucketTransform(2)).commit()
    table.append(orders(range(20, 30)))

    stored = [row | {"version": None} for row in dicts(orders(range(10)))] + dicts(orders(range(10, 30)))
    batch = stored[:2] + dicts(orders([5, 15, 25, 35], version=1))
    assert outcomes(warehouse.merge("db.t", batch, "--key", "id")) == {"unchanged": 2, "updated": 3, "inserted": 1}
    assert warehouse.iceberg("db.t").schema().column_names == ["id", "region", "amount", "version"]
    assert_reads(read, warehouse, "db.t", upserted(stored, batch))


def test_a_column_dropped_and_added_again_is_empty(warehouse):
    table = create(warehouse, orders([]).schema)
    table.append(orders(range(4)))
    table.update_schema().delete_column("region").commit()
    table.update_schema().add_column("region", StringType()).commit()
    assert outcomes(warehouse.merge("db.t", orders([1]), "--key", "id")) == {"updated": 1}
    assert {row["id"]: row["region"] for row in dicts(warehouse.scan("db.t"))} == {
        0: None,
        1: "south",
        2: None,
        3: None,
    }


def test_adopting_imported_files_without_field_ids(warehouse, read):
    table, imported = create(warehouse, orders([]).schema), warehouse.home / "imported.parquet"
    pq.write_table(orders(range(20)).select(["amount", "version", "region", "id"]), imported, row_group_size=6)
    table.add_files([str(imported)])
    batch = dicts(orders([7, 19, 20], version=1)) + dicts(orders([3]))
    assert outcomes(warehouse.merge("db.t", batch, "--key", "id")) == {"updated": 2, "inserted": 1, "unchanged": 1}
    assert_reads(read, warehouse, "db.t", upserted(orders(range(20)), batch))


def test_a_key_stored_twice_is_refused(warehouse):
    table = create(warehouse, orders([]).schema)
    table.append(orders([1, 2]))
    table.append(orders([2], version=1))
    refusal = warehouse.run("merge", "db.t", warehouse.file(orders([2], version=2)), "--key", "id", status=1)
    assert "check" in refusal.stderr
    assert warehouse.metadata_location("db.t") == table.metadata_location


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_state_outlives_pyicebergs_expiry(warehouse, keeps_metadata):
    def line(number, value):
        return pa.table({"id": [1], "line": [number], "v": [value]})

    warehouse.merge("db.t", line(1, "old"), "--key", "id", "--batch-id", "w:1")
    warehouse.run("rekey", "db.t", "--key", "id,line")
    warehouse.merge("db.t", line(1, "new"), "--batch-id", "w:2")
    table = warehouse.sql_catalog().load_table("db.t")
    table.append(with_wrong_hashes(table, line(5, "theirs")))
    table.maintenance.expire_snapshots().older_than(datetime.now(UTC) + timedelta(days=1)).commit()
    table.refresh()
    assert len(table.snapshots()) == 1
    for earlier in [] if keeps_metadata else table.metadata.metadata_log:
        table.io.delete(earlier.metadata_file)

    assert warehouse.json("merge", "db.t", warehouse.file(line(1, "old")), "--batch-id", "w:1")["already_loaded"]
    assert warehouse.merge("db.t", line(2, "second"))["inserted"] == 1
    assert sorted(table.refresh().scan().to_arrow()["v"].to_pylist()) == ["new", "second", "theirs"]
