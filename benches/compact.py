"""Times compaction of the same rows in the same number of files. See benches/README.md."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from duck import Totals
from engines.base import TABLE
from engines.keyberg import Keyberg
from engines.libraries import DeltaRs
from engines.spark import Spark
from measure import seconds
from workload import Step
from workloads import retail

WORKLOAD = retail.workload()


def fragment(table: Keyberg, options: argparse.Namespace) -> None:
    """Load the rows in batches that each reach every partition, then update some."""
    batch = table.home / "batch/rows.parquet"
    batch.parent.mkdir(parents=True)
    for number in range(options.batches):
        ids = np.arange(options.rows // 4)[number :: options.batches].repeat(4)
        ids = ids * 4 + np.arange(len(ids)) % 4
        pq.write_table(retail.make_rows(ids, ids * 0, options.rows, 1), batch)
        if number:
            table.apply(batch, Step("", 0))
        else:
            table.load(batch.parent)
            table.run("alter", TABLE, "--property", "keyberg.upkeep.enabled=false")
    ids = np.random.default_rng(1).choice(options.rows, options.rows * options.updated // 100, replace=False)
    pq.write_table(retail.make_rows(ids, ids * 0 + 1, options.rows, 1), batch)
    table.apply(batch, Step("", 0))
    table.run("tag", TABLE, "fragmented")


def by_keyberg(table: Keyberg, options: argparse.Namespace) -> tuple[float, Totals]:
    """The whole process, index and bloom filters included."""
    (table.home / "peak-kb").unlink()
    taken = seconds(lambda: table.run("compact", TABLE, "--memory-limit", options.memory_limit))
    table.prepare()
    totals = table.totals()
    table.run("rollback", TABLE, "fragmented")
    return taken, totals


def by_spark(table: Keyberg, options: argparse.Namespace) -> tuple[float, Totals]:
    """On keyberg's own files, registered in a catalog of Spark's. A first call on one partition warms the JVM."""
    peer = Spark(WORKLOAD, "", table.home / "spark", None)
    peer.prepare()
    metadata = json.loads(table.run("info", TABLE, "--json"))["metadata_location"]
    folder = Path(peer.location, *TABLE.split("."), "metadata")
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    document = json.loads(Path(metadata.removeprefix("file://")).read_text())
    document |= {"location": str(folder.parent), "metadata-log": []}
    (folder / "v1.metadata.json").write_text(json.dumps(document))
    call = f"""CALL lake.system.rewrite_data_files(
        table => '{TABLE}', options => map('rewrite-all', 'true'), where => "%s")"""
    peer.spark.sql(call % f"{WORKLOAD.partition} = DATE '2024-01-01'").collect()
    peer.spark.sql(f"CALL lake.system.rollback_to_snapshot('{TABLE}', {document['current-snapshot-id']})")
    return seconds(lambda: peer.spark.sql(call % "true").collect()), peer.totals()


def by_delta(table: Keyberg, options: argparse.Namespace) -> tuple[float, Totals]:
    """Delta has no deletes to fold in, so it gets the live rows, hash columns included."""
    from deltalake import DeltaTable, WriterProperties, write_deltalake

    peer = DeltaRs(WORKLOAD, "", table.home / "delta", None)
    if not os.path.exists(peer.location):
        metadata = json.loads(table.run("info", TABLE, "--json"))["metadata_location"]
        table.duck.sql(f"CREATE TABLE live AS FROM iceberg_scan('{metadata}')")
        for number in range(options.batches):
            rows = table.duck.sql(f"FROM live WHERE receipt_number[2:]::BIGINT % {options.batches} = {number}")
            codec = WriterProperties(compression="ZSTD")
            write_deltalake(
                peer.location,
                rows.to_arrow_table(),
                partition_by=WORKLOAD.partition,
                mode="append",
                writer_properties=codec,
            )
        table.duck.sql("DROP TABLE live")
    peer.table = DeltaTable(peer.location)
    version = peer.table.version()
    taken, totals = seconds(peer.table.optimize.compact), peer.totals()
    peer.table.restore(version)
    return taken, totals


def main() -> None:
    """Print a JSON line for each engine."""
    engines = {"keyberg": by_keyberg, "delta-rs": by_delta, "spark": by_spark}
    parser = argparse.ArgumentParser(prog="tools/bench compact", description=__doc__)
    parser.add_argument("--engines", nargs="*", choices=engines, default=list(engines))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--batches", type=int, default=20, help="the files in each of 30 partitions")
    parser.add_argument("--updated", type=int, default=0, help="the percentage of rows that are updated afterwards")
    parser.add_argument("--memory-limit", default="4GB", help="keyberg's")
    parser.add_argument("--home", type=Path, help="keep the tables here for later runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = Keyberg(WORKLOAD, "", options.home or Path(scratch), None)
        if not os.path.exists(table.location):
            fragment(table, options)
        expected = table.totals()
        for name in options.engines:
            taken, totals = engines[name](table, options)
            assert totals == expected, f"{name} changed the table's rows"
            memory = {"peak_mb": table.peak_kb() >> 10} if name == "keyberg" else {}
            print(json.dumps({"engine": name, "seconds": taken} | memory), flush=True)


if __name__ == "__main__":
    main()
