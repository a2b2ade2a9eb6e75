"""keyberg.spark on a standalone cluster of two workers and MinIO, against the same writes in one process."""

import functools
import multiprocessing
import os
import random
import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark import cloudpickle

import spark_cluster
from support.needs import ROOT, need
from support.package import connect, keyberg
from support.readers import read_duckdb
from support.rows import assert_same_rows
from support.warehouse import Warehouse, outcomes

# isort: split
from support import driver

TASKS = 3
DAYS = 4
ORDERS = {"key": ["shop", "id"], "order_by": ["seen"], "partition_by": ["day"]}


def orders(seed, count=3000, keys=2000):
    """A key and its time settle the other values, so that no rows conflict."""
    draw = random.Random(seed).randrange

    def row(key, age):
        return {
            "shop": None if key % 50 == 0 else f"S{key % 7}",
            "id": key,
            "day": date(2024, 1, 1 + (key + age) % DAYS),
            "seen": datetime(2024, 2, 1, tzinfo=UTC) + timedelta(hours=age),
            "amount": Decimal(1000 + key * age % 9000) / 100,
            "tags": [f"t{age}"] * (key % 3),
        }

    types = [
        pa.string(),
        pa.int64(),
        pa.date32(),
        pa.timestamp("us", "UTC"),
        pa.decimal128(9, 2),
        pa.list_(pa.string()),
    ]
    schema = pa.schema(zip(row(0, 0), types, strict=True))
    return pa.Table.from_pylist([row(draw(keys), draw(9)) for _ in range(count)], schema)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, minio):
    """The driver's process. The executors have the store's keys in their environment."""
    need(shutil.which("java"), "Java 17")
    folder = tmp_path_factory.mktemp("cluster")
    variables = minio.variables() | {"AWS_EC2_METADATA_DISABLED": "true", "KEYBERG_CACHE_DIR": str(folder / "cache")}
    with (
        spark_cluster.standalone(folder, variables) as settings,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        settings["spark.executorEnv.PYTHONPATH"] += os.pathsep + str(ROOT / "tests")
        quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        settings |= {f"spark.{role}.extraJavaOptions": quick_start for role in ("driver", "executor")}
        process.submit(driver.start, settings | {"spark.sql.session.timeZone": "America/Lima"}).result()
        yield process
        process.submit(driver.stop).result()


class Twins:
    """Table `t` on MinIO, which the cluster writes, and the same table in a folder, which this process writes."""

    def __init__(self, cluster, warehouse):
        self.cluster, self.warehouse = cluster, warehouse
        self.spread, self.single = connect(warehouse), connect(Warehouse(warehouse.home))

    def distribute(self, form, rows, **keywords):
        arguments = (
            self.warehouse.location,
            self.spread._options,
            self.warehouse.file(rows),
            {"tasks": TASKS} | keywords,
        )
        return self.cluster.submit(driver.write, form, *arguments).result(timeout=600)

    def write(self, form, rows, task_connection=None, **keywords):
        report = self.distribute(form, rows, task_connection=task_connection, **keywords)
        assert outcomes(report) == outcomes(getattr(self.single, form)("t", rows, **keywords))
        assert report["warnings"] == []
        return report

    def load(self, rows):
        for connection in (self.spread, self.single):
            connection.merge("t", rows, **ORDERS)

    def assert_same(self):
        assert_same_rows(read_duckdb(self.warehouse, "t"), self.single.scan("t").to_arrow())
        assert self.spread.check("t", full=True)["ok"]


@pytest.fixture
def twins(cluster, s3_warehouse):
    return Twins(cluster, s3_warehouse)


def test_the_cluster_and_one_process_take_turns(twins):
    created = twins.write("merge", orders(1), **ORDERS)
    assert (created["created"], created["data_files_added"]) == (True, DAYS)
    merged = twins.write("merge", orders(2, keys=2500), batch_id="feed:1")
    assert set(outcomes(merged)) == {"inserted", "updated", "unchanged", "stale", "duplicates"}
    assert (merged["data_files_added"], merged["delete_files_added"]) == (DAYS, DAYS)
    assert twins.distribute("merge", orders(3), batch_id="feed:1")["already_loaded"]
    assert len(twins.spread.history("t")) == 2

    alone = twins.spread.merge("t", orders(3))
    assert outcomes(alone) == outcomes(twins.single.merge("t", orders(3)))
    assert alone["pruning"]["files_indexed"] == alone["pruning"]["files"]
    twins.assert_same()


def test_an_executor_is_killed_among_the_writers(twins):
    twins.load(orders(1))
    undisturbed = driver.PIECES + 2 * TASKS
    killer = driver.AtTask(twins.warehouse, undisturbed, driver.kill_own_executor)
    twins.write("merge", orders(2, keys=2500), task_connection=killer)
    assert killer.tasks_started() > undisturbed
    twins.assert_same()


def test_another_writer_commits_first(twins):
    twins.load(orders(1))
    other = twins.warehouse.file(orders(3, keys=2500))
    twins.single.merge("t", other)
    rival = driver.AtTask(twins.warehouse, 1, functools.partial(driver.merge_file, other))
    assert twins.write("merge", orders(2, keys=2500), task_connection=rival)["attempts"] == 2
    twins.assert_same()
    assert twins.spread.vacuum("t", older_than="0s", force=True, dry_run=True)["files"] == []


def test_conflicting_rows_are_refused_and_leave_nothing(twins):
    twins.load(orders(1))
    rows = orders(2).to_pylist()
    tied = [rows[0] | {"id": 1, "shop": "new", "amount": Decimal(amount)} for amount in (1, 2)]
    with pytest.raises(keyberg.InputError, match="key shop='new', id=1 has conflicting rows"):
        twins.distribute("merge", pa.Table.from_pylist(rows + tied, orders(2).schema))
    with pytest.raises(keyberg.InputError, match="whole key is NULL"):
        twins.distribute("merge", pa.Table.from_pylist([*rows, rows[0] | {"id": None, "shop": None}], orders(2).schema))
    with pytest.raises(keyberg.InputError, match="rank a key's rows with order_by"):
        twins.distribute("merge", orders(2), keep="last")
    with pytest.raises(keyberg.UnsupportedError, match="use delete_missing=True"):
        twins.distribute("merge", orders(2), delete_missing="partitions")
    with pytest.raises(keyberg.InputError, match="filter the frame"):
        twins.distribute("merge", orders(2), rejects="rejects.jsonl")
    twins.assert_same()
    assert twins.spread.vacuum("t", older_than="0s", force=True, dry_run=True)["files"] == []


def test_dedup_into_an_unpartitioned_table(twins):
    twins.write("dedup", orders(1), key=["shop", "id"], order_by="seen")
    assert set(outcomes(twins.write("dedup", orders(2, keys=2500)))) == {"inserted", "duplicates"}
    twins.assert_same()


def test_tasks_index_and_copy_the_files_of_a_copy_on_write_table(twins):
    layout = {"property": {"write.merge.mode": "copy-on-write", "keyberg.index.enabled": False}}
    for connection in (twins.spread, twins.single):
        connection.merge("t", orders(1), **ORDERS, **layout)
        connection.alter("t", property={"keyberg.index.enabled": True})
    report = twins.write("merge", orders(2), delete_missing=True)
    assert (report["files_removed"], report["delete_files_added"], report["pruning"]["files_searched"]) == (DAYS, 0, 0)
    twins.assert_same()


def test_scd2(twins):
    twins.write("scd2", orders(1, 600, 300), key=["shop", "id"], valid_from="seen")
    assert twins.write("scd2", orders(2, 600, 400), valid_from="seen")["updated"] > 0
    twins.assert_same()


def test_hub(twins):
    loading = {"key": "id", "record_source": "shop", "load_date": "2024-03-01", "ghost": True}
    twins.write("hub", orders(1), **loading)
    assert set(outcomes(twins.write("hub", orders(2), **loading))) == {"inserted", "unchanged", "duplicates"}
    twins.assert_same()


def test_tasks_are_sent_no_secret(spark, s3_warehouse, monkeypatch):
    sent = []

    def capture(_frame, stage, _schema):
        sent.append(cloudpickle.dumps(stage))
        raise LookupError

    frame = spark.range(1)
    monkeypatch.setattr(type(frame), "mapInArrow", capture)
    with pytest.raises(LookupError):
        keyberg.spark.merge(connect(s3_warehouse), "t", frame, key="id")
    assert s3_warehouse.store.endpoint.encode() in sent[0]
    assert s3_warehouse.store.secret_key.encode() not in sent[0]
