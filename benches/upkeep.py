"""Does a table stay fast? Times thousands of small merges on default settings. See benches/README.md."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from engines.base import TABLE
from engines.keyberg import Keyberg
from engines.keyberg_library import merge_through, start_service
from measure import seconds
from workloads import retail

BATCH_ROWS = 1_000
# Merges a batch, and returns its report and the kilobytes in use.
Merger = Callable[[Path], tuple[str, int]]


def write_batch(path: Path, number: int, options: argparse.Namespace) -> None:
    """Changes to keys from all over the table, whether or not they changed before, and new keys."""
    random, changed = np.random.default_rng(number), BATCH_ROWS * options.changed // 100
    first_new = options.rows + number * BATCH_ROWS
    ids = np.concatenate(
        [random.choice(options.rows, changed, replace=False), np.arange(changed, BATCH_ROWS) + first_new]
    )
    pq.write_table(retail.make_rows(ids, ids * 0 + number + 1, options.rows, 1), path)


def by_command(engine: Keyberg) -> Merger:
    """A new process for each batch."""

    def merge(batch: Path) -> tuple[str, int]:
        report, meter = engine.run("merge", TABLE, batch, "--json"), engine.home / "peak-kb"
        used = int(meter.read_text().split()[-1])
        meter.unlink()
        return report, used

    return merge


def by_handle(engine: Keyberg) -> Merger:
    """One process that keeps its table handle."""
    process = start_service(engine)

    def merge(batch: Path) -> tuple[str, int]:
        report = merge_through(process, batch)
        return report, int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0])

    return merge


def stream(engine: Keyberg, log: Path, options: argparse.Namespace) -> bool:
    """Go on where the log ends, and say whether all merges are done."""
    merge, batch = (by_handle if options.handle else by_command)(engine), engine.home / "batch.parquet"
    deadline = time.monotonic() + options.seconds
    with log.open("a") as lines:
        for number in range(len(log.read_text().splitlines()), options.merges):
            if time.monotonic() > deadline:
                return False
            write_batch(batch, number, options)
            start = time.perf_counter()
            report, used = merge(batch)
            figures = {"ms": 1000 * (time.perf_counter() - start), "mb": used >> 10}
            print(json.dumps(figures | json.loads(report)["milliseconds"]), file=lines)
    return True


def summarise(engine: Keyberg, log: Path, options: argparse.Namespace) -> dict[str, float]:
    """The figures of the merges, and DuckDB's scan before and after a compaction, which is then undone."""
    merges = [json.loads(line) for line in log.read_text().splitlines()]
    times, memory = (np.array([merge[name] for merge in merges]) for name in ("ms", "mb"))
    info = json.loads(engine.run("info", TABLE, "--json"))
    assert info["rows"] == options.rows + len(merges) * (BATCH_ROWS - BATCH_ROWS * options.changed // 100)
    totals, scan = engine.totals(), min(seconds(engine.totals) for _ in range(3))
    engine.run("compact", TABLE)
    engine.prepare()
    assert engine.totals() == totals
    compacted = min(seconds(engine.totals) for _ in range(3))
    engine.run("rollback", TABLE, str(info["snapshot_id"]))
    figures = {
        "first_100_ms": np.median(times[:100]),
        "median_ms": np.median(times),
        "last_100_ms": np.median(times[-100:]),
    }
    figures |= {
        "p99_ms": np.percentile(times, 99),
        "first_100_mb": np.median(memory[:100]),
        "last_100_mb": np.median(memory[-100:]),
        "peak_mb": memory.max(),
    }
    figures |= {"scan_ms": 1000 * scan, "compacted_scan_ms": 1000 * compacted}
    figures |= {name: info[name] for name in ("snapshots", "data_files", "delete_files")}
    return {name: round(float(figure), 1) for name, figure in figures.items()}


def main() -> None:
    """Load the table unless it is there, merge, and print one JSON line."""
    parser = argparse.ArgumentParser(prog="tools/bench upkeep", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--merges", type=int, default=2_000)
    parser.add_argument("--changed", type=int, default=50, help="the percentage of a batch that is not new")
    parser.add_argument("--handle", action="store_true", help="merge through one library handle, not the command")
    parser.add_argument("--base", type=Path, help="a folder with the retail workload's base rows")
    parser.add_argument("--home", type=Path, help="keep the table here, so that a later run goes on with it")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after this long")
    options, workload = parser.parse_args(), retail.workload()
    with tempfile.TemporaryDirectory() as scratch:
        engine = Keyberg(workload, "", options.home or Path(scratch), None)
        if not (log := engine.home / "merges.jsonl").exists():
            engine.home.mkdir(exist_ok=True)
            engine.load(options.base or workload.generate(Path(tempfile.gettempdir()), options.rows, 1) / "base")
            log.touch()
        if stream(engine, log, options):
            print(json.dumps(summarise(engine, log, options)))


if __name__ == "__main__":
    main()
