"""Time `keyberg skew` against DuckDB's GROUP BY, and merges of skewed batches against even ones."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from duck import connect
from engines.base import TABLE
from engines.keyberg import Keyberg
from measure import Result, seconds
from workload import FILE_ROWS, REPEATS, ROW_GROUP_ROWS
from workloads import retail

HOT_SHARE = 0.9
SPREADS = {"few": "hash(i) % 1000", "unique": "hash(i) >> 1", "one-key": "if(hash(i) % 10 = 0, hash(i) >> 1, 0)"}


def timed(engine: Keyberg, *words: str | Path) -> tuple[float, int, Result]:
    """A command's seconds, peak megabytes and report."""
    (engine.home / "peak-kb").unlink(missing_ok=True)
    reports = []
    took = seconds(lambda: reports.append(json.loads(engine.run(*words, "--json"))))
    return took, engine.peak_kb() >> 10, reports[0]


def compare_counts(engine: Keyberg, path: Path, by: str, options: argparse.Namespace) -> Result:
    """The same figures from both engines, the best of several runs."""
    figures = "count(*), min(n), quantile_disc(n, 0.5), quantile_disc(n, 0.99), max(n)"
    query = f"SELECT {figures} FROM (SELECT count(*) n FROM '{path}/*.parquet' GROUP BY {by})"
    duck, answers = connect(), []
    duck.sql(f"SET temp_directory = '{engine.home}/duck'")
    flags = ["--memory-limit", options.memory_limit] if options.memory_limit else []
    runs = [timed(engine, "skew", path, "--by", by, *flags) for _ in range(options.repeats)]
    peer = min(seconds(lambda: answers.extend(duck.sql(query).fetchall())) for _ in range(options.repeats))
    took, peak, report = min(runs, key=lambda run: run[0])
    is_right = (report["distinct_keys"], *report["rows_per_key"].values()) == answers[0]
    return {"seconds": took, "peak_mb": peak, "duckdb_seconds": peer, "result": "right" if is_right else "WRONG"}


def count_retail(engine: Keyberg, options: argparse.Namespace) -> Iterator[Result]:
    """The retail rows by few keys, by many, and by their whole key."""
    base = options.data or engine.workload.generate(Path(tempfile.gettempdir()), options.rows, 1)
    for by in ("store_id", "product_sku", "transaction_id", ",".join(retail.KEY)):
        yield {"by": by} | compare_counts(engine, base / "base", by, options)


def count_longs(engine: Keyberg, options: argparse.Namespace) -> Iterator[Result]:
    """One column of integers."""
    for name in options.spreads or SPREADS:
        rows = f"SELECT ({SPREADS[name]})::BIGINT k FROM range({options.rows}) t(i)"
        connect().sql(f"COPY ({rows}) TO '{engine.home}/keys' (FORMAT parquet, PER_THREAD_OUTPUT, OVERWRITE)")
        yield {"keys": name} | compare_counts(engine, engine.home / "keys", "k", options)


def write_batch(path: Path, shape: str, rows: int, base_rows: int) -> None:
    """Newer versions of stored rows, and new rows where there are too few of those."""
    random = np.random.default_rng(1)
    ids = random.permutation(max(rows, base_rows))[:rows]
    is_hot, versions = random.random(rows) < HOT_SHARE, random.integers(1, 9, rows)
    ids = np.where(is_hot, 0, ids) if shape == "one key" else ids
    days = np.where(is_hot & (shape == "one partition"), 0, ids % retail.DAYS).astype(np.int32) + retail.FIRST_DAY
    writer = None
    for start in range(0, rows, FILE_ROWS):
        part = slice(start, start + FILE_ROWS)
        batch = retail.make_rows(ids[part], versions[part], base_rows, 1)
        at = batch.schema.get_field_index("transaction_date")
        batch = batch.set_column(at, "transaction_date", pa.array(days[part], pa.date32()))
        writer = writer or pq.ParquetWriter(path, batch.schema)
        writer.write_table(batch, row_group_size=ROW_GROUP_ROWS)
    if writer:
        writer.close()


def merge(engine: Keyberg, options: argparse.Namespace) -> Iterator[Result]:
    """Each batch goes into a fresh copy of the same table."""
    base = options.data or engine.workload.generate(Path(tempfile.gettempdir()), options.rows, 1)
    engine.load(base / "base")
    saved, batch = engine.home / "saved", engine.home / "batch.parquet"
    shutil.copytree(engine.location, saved)
    flags = ["--memory-limit", options.memory_limit] if options.memory_limit else []
    for shape in ("even", "one key", "one partition"):
        write_batch(batch, shape, options.batch_rows, options.rows)
        runs = []
        for _ in range(options.repeats):
            shutil.rmtree(engine.location)
            shutil.copytree(saved, engine.location)
            runs.append(timed(engine, "merge", TABLE, batch, *flags)[:2])
        yield {"batch": shape, "seconds": min(took for took, _ in runs), "peak_mb": max(peak for _, peak in runs)}


def main() -> None:
    """Print a JSON line for each case."""
    jobs = {"count-retail": count_retail, "count-longs": count_longs, "merge": merge}
    parser = argparse.ArgumentParser(prog="tools/bench hot_keys", description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--batch-rows", type=int, default=1_000_000, help="for merge")
    parser.add_argument("--spreads", nargs="+", choices=SPREADS, help="for count-longs")
    parser.add_argument("--data", type=Path, help="a folder with retail rows in base/; default: generated")
    parser.add_argument("--memory-limit", help="for keyberg alone")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for result in jobs[options.job](Keyberg(retail.workload(), "", Path(home), None), options):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
