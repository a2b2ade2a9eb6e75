"""Maintenance through the command, on disk and on MinIO, on our tables and on other engines'."""

import json
import time
import uuid

import pyarrow as pa
import pytest

from support.readers import assert_reads, read_duckdb, read_pyiceberg, read_spark
from support.rows import assert_same_rows, upserted
from support.warehouse import properties

NOW = ("--older-than", "0s")


def rows(ids, value):
    return [{"id": key, "part": key % 3, "v": value} for key in ids]


def fragment(warehouse, table, merges=3, version=2):
    """Merge batches that overlap, and return the rows that the table then holds."""
    batches = [rows(range(300), 0)] + [rows(range(at, 330, 17), at) for at in range(1, merges + 1)]
    for batch in batches:
        warehouse.merge(table, batch, "--key", "id", "--partition-by", "part", *properties({"format-version": version}))
    return upserted(*batches)


def clean_up(warehouse, table):
    """Compact, expire and vacuum as far as they go."""
    assert warehouse.json("compact", table)["snapshot_id"]
    assert warehouse.json("expire", table, *NOW)["snapshots_kept"] == 1
    return warehouse.json("vacuum", table, *NOW, "--force")


@pytest.fixture(params=["warehouse", "s3_warehouse"])
def anywhere(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("version", [2, 3])
def test_engines_read_a_table_after_upkeep_and_after_maintenance(warehouse, read, version):
    expected = fragment(warehouse, "a.t", merges=12, version=version)
    assert "upkeep" in [snapshot["command"] for snapshot in warehouse.json("history", "a.t")]
    assert_reads(read, warehouse, "a.t", expected)
    assert clean_up(warehouse, "a.t")["files"] == []
    assert_reads(read, warehouse, "a.t", expected)


def test_a_session_of_every_command(anywhere):
    expected = fragment(anywhere, "a.t")
    anywhere.run("tag", "a.t", "good")
    anywhere.merge("a.t", rows(range(100), -1))
    assert "keyberg maintain a.t" in anywhere.run("info", "a.t").stdout
    assert "with deletes" in anywhere.run("maintain", "a.t", "--dry-run").stdout
    assert "would rewrite" in anywhere.run("compact", "a.t", "--partition", "part=1", "--dry-run").stdout
    assert anywhere.json("maintain", "a.t")["compact"]["data_files_added"] == 3
    assert "3 of 3 data files" in anywhere.run("files", "a.t").stdout
    assert anywhere.json("expire", "a.t", "--keep-last", "1")["snapshots_kept"] == 2
    assert "to undo" in anywhere.run("rollback", "a.t", "good").stdout
    anywhere.run("tag", "a.t", "good", "--drop")
    assert_reads(read_duckdb, anywhere, "a.t", expected)
    clean_up(anywhere, "a.t")
    assert_reads(read_pyiceberg, anywhere, "a.t", expected)
    assert anywhere.merge("a.t", rows(range(9), -2))["updated"] == 9


@pytest.mark.parametrize("version", [2, 3])
def test_engines_read_a_compaction_that_raced_merges(warehouse, read, version):
    batches = [rows(range(30_000), 0), rows(range(0, 30_000, 7), 1)]
    # The merges' upkeep could rewrite every file before a slow compaction has, and leave it nothing to commit.
    layout = properties({"format-version": version, "keyberg.upkeep.enabled": "false"})
    for batch in batches:
        warehouse.merge("a.t", batch, "--key", "id", "--partition-by", "part", *layout)
    compaction = warehouse.start("compact", "a.t")
    while compaction.poll() is None:
        batches.append(rows(range(len(batches), 30_000, 997), len(batches)))
        warehouse.merge("a.t", batches[-1])
    assert compaction.communicate()[0].startswith("a.t: rewrote")
    assert_reads(read, warehouse, "a.t", upserted(*batches))


def test_vacuum_on_s3_keeps_the_pointer_the_index_statistics_and_other_spellings(s3_warehouse, minio):
    store, folder = minio.filesystem(), f"{s3_warehouse.location.removeprefix('s3://')}/a/t"

    def put(name, text):
        with store.open_output_stream(f"{folder}/{name}") as file:
            file.write(text.encode())

    s3_warehouse.merge(
        "a.t", rows(range(9), 0), "--key", "id", *properties({"write.data.path": f"s3a://{folder}/data"})
    )
    with store.open_input_stream(s3_warehouse.metadata_location("a.t").removeprefix("s3://")) as file:
        metadata = json.loads(file.read())
    statistics = {"snapshot-id": metadata["current-snapshot-id"], "statistics-path": f"s3a://{folder}/metadata/1.stats"}
    metadata["statistics"] = [
        statistics | {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    ]
    metadata["metadata-log"] = [{"metadata-file": s3_warehouse.metadata_location("a.t"), "timestamp-ms": 1}]
    put(f"metadata/{(version := f'00001-{uuid.uuid4()}')}.metadata.json", json.dumps(metadata))
    put("metadata/version-hint.text", version)
    put("metadata/1.stats", "x")
    put("data/stray.parquet", "x")
    assert s3_warehouse.json("vacuum", "a.t")["files_too_young"] == 1
    # An object's time cannot be set, so every file counts as old instead.
    time.sleep(1)
    assert s3_warehouse.json("vacuum", "a.t", *NOW, "--force")["files"] == [f"s3://{folder}/data/stray.parquet"]
    report = s3_warehouse.merge("a.t", rows(range(9), 1))
    assert (report["updated"], s3_warehouse.json("info", "a.t")["health"]["files_indexed"]) == (9, 1)


def test_a_pyiceberg_table_gets_no_upkeep_and_can_be_maintained(warehouse):
    catalog, batches = warehouse.sql_catalog(), [rows(range(10 * at, 10 * at + 10), at) for at in range(10)]
    catalog.create_namespace("a")
    table = catalog.create_table("a.t", pa.Table.from_pylist(batches[0]).schema)
    for batch in batches:
        table.append(pa.Table.from_pylist(batch))
    table.update_spec().add_identity("part").commit()
    assert warehouse.json("compact", "a.t")["reasons"] == {"partitioned the old way": 10}
    for at in range(10, 20):
        batches.append(rows(range(10 * at, 10 * at + 10), at))
        warehouse.merge("a.t", batches[-1], "--key", "id")
    assert "upkeep" not in [snapshot["command"] for snapshot in warehouse.json("history", "a.t")]
    clean_up(warehouse, "a.t")
    assert warehouse.json("info", "a.t")["data_files"] == 3
    assert_same_rows(catalog.load_table("a.t").scan().to_arrow(), upserted(*batches))


def test_keep_last_counts_past_a_snapshot_that_pyiceberg_expired(warehouse):
    catalog, batch = warehouse.sql_catalog(), pa.Table.from_pylist(rows(range(1), 0))
    catalog.create_namespace("a")
    table = catalog.create_table("a.t", batch.schema)
    for _ in range(6):
        table.append(batch)
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    table.maintenance.expire_snapshots().by_id(ids[3]).commit()
    assert warehouse.json("expire", "a.t", "--keep-last", "100")["snapshots"] == []
    assert warehouse.json("expire", "a.t", "--keep-last", "4")["snapshots"] == ids[:1]
    assert warehouse.json("expire", "a.t", "--keep-last", "3")["snapshots"] == ids[1:2]


@pytest.mark.parametrize("version", [2, 3])
def test_a_spark_table_is_compacted_sorted_and_written_to_again(warehouse, spark_writer, version):
    sql, lineage = spark_writer.sql, ", _row_id, _last_updated_sequence_number" if version == 3 else ""
    sql(f"""CREATE TABLE a.t (id BIGINT, part BIGINT, nest STRUCT<x: INT, tags: ARRAY<STRING>>) USING iceberg
        PARTITIONED BY (part) TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read',
        'write.delete.granularity' = 'partition')""")
    for start in (0, 50):
        sql(f"INSERT INTO a.t SELECT id, id % 2, (id, array(string(id))) FROM range({start}, {start + 50})")
    sql("DELETE FROM a.t WHERE id % 7 = 0")
    sql("ALTER TABLE a.t WRITE ORDERED BY id DESC")
    sql("CALL system.compute_table_stats('a.t')")
    query = f"SELECT *{lineage} FROM a.t"
    expected, statistics = sql(query).collect(), next(warehouse.home.rglob("*.stats"))
    assert warehouse.json("vacuum", "a.t", *NOW, "--force", "--dry-run")["files"].count(str(statistics)) == 0
    clean_up(warehouse, "a.t")
    assert not statistics.exists()
    assert sorted(sql(query).collect()) == sorted(expected)
    assert [row.id for row in sql("SELECT id FROM a.t WHERE part = 1").collect()] == [
        key for key in range(99, 0, -2) if key % 7
    ]
    assert len(list(warehouse.home.rglob("data/**/*.parquet"))) == 2
    sql("DELETE FROM a.t WHERE id < 50")
    assert_same_rows(warehouse.scan("a.t"), read_spark(spark_writer, warehouse, "a.t"))
