"""Stream upserts into the retail table through `keyberg ingest`, and check the table afterwards."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from engines.base import TABLE
from engines.keyberg import Keyberg
from measure import Result
from workloads import retail

PIECE_ROWS = 10_000


def upserts(rows: int, base_rows: int) -> Iterator[pa.Table]:
    """Half are newer versions of rows from anywhere in the table, and half are new."""
    random = np.random.default_rng(1)
    for start in range(0, rows, PIECE_ROWS):
        half = PIECE_ROWS // 2
        ids = np.concatenate([random.integers(0, base_rows, half), base_rows + start // 2 + np.arange(half)])
        yield retail.make_rows(random.permutation(ids), np.full(PIECE_ROWS, 1 + start // PIECE_ROWS), base_rows, 1)


def encode(pieces: Iterator[pa.Table], form: str) -> list[pa.Buffer]:
    """Pieces of one stream, made ahead so that the producer takes no processor time from keyberg."""
    encoded = []
    for number, piece in enumerate(pieces):
        sink = pa.BufferOutputStream()
        if form == "csv":
            pyarrow.csv.write_csv(
                piece, sink, pyarrow.csv.WriteOptions(include_header=number == 0, quoting_style="none")
            )
        else:
            for part in [piece.schema] * (number == 0) + piece.to_batches():
                sink.write(part.serialize())
        encoded.append(sink.getvalue())
    return encoded


def stream(engine: Keyberg, pieces: list[pa.Buffer], rate: float) -> Result:
    """Send the pieces at `rate` rows a second, or as fast as they are taken. The time includes the last commit."""
    command = [os.environ["KEYBERG"], "--warehouse", engine.location, "ingest", TABLE, "--writer", "bench", "--json"]
    meter = ["time", "--format=%M", f"--output={engine.home}/peak-kb"]
    with (engine.home / "commits").open("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(meter + command, stdin=subprocess.PIPE, stdout=log) as process:
            assert process.stdin
            for number, piece in enumerate(pieces):
                time.sleep(max(0, start + number * PIECE_ROWS / rate - time.perf_counter()))
                process.stdin.write(memoryview(piece))
        took = time.perf_counter() - start
        log.seek(0)
        commits = [json.loads(line) for line in log]
    phases = {name: [commit["milliseconds"][name] for commit in commits] for name in commits[0]["milliseconds"]}
    return {
        "seconds": round(took, 2),
        "rows_a_second": round(sum(commit["source_rows"] for commit in commits) / took),
        "commits": len(commits),
        "mean_ms": {name: round(statistics.mean(times)) for name, times in phases.items()},
        "slowest_ms": round(max(phases["total"])),
        "peak_mb": engine.peak_kb() >> 10,
    }


def main() -> None:
    """Print a JSON line."""
    parser = argparse.ArgumentParser(prog="tools/bench ingest", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the size of the base table")
    parser.add_argument("--upserts", type=int, default=9_000_000)
    parser.add_argument("--rate", type=float, default=float("inf"), help="rows a second; default: all that it takes")
    parser.add_argument("--format", choices=["arrow", "csv"], default="arrow")
    parser.add_argument("--data", type=Path, help="a folder with retail rows in base/; default: generated")
    options = parser.parse_args()
    workload = retail.workload()
    data = options.data or workload.generate(Path(tempfile.gettempdir()), options.rows, 1)
    pieces = encode(upserts(options.upserts, options.rows), options.format)
    with tempfile.TemporaryDirectory() as home:
        engine = Keyberg(workload, "", Path(home), None)
        engine.load(data / "base")
        result = stream(engine, pieces, options.rate)
        is_right = engine.totals()[0] == options.rows + len(pieces) * PIECE_ROWS // 2
        print(json.dumps(result | {"row_count": "right" if is_right else "WRONG"}))


if __name__ == "__main__":
    main()
