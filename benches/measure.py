"""Runs one engine through a workload, in a process of its own."""

import contextlib
import functools
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engines import ENGINES
from engines.base import Engine
from store import Store
from workload import REPEATS, Step, Workload

# An engine's figures, as printed in a JSON line.
Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """What every engine of a run does."""

    workload: Workload
    steps: list[Step]
    data: Path
    store: Store | None


def seconds(work: Callable[[], object]) -> float:
    """How long a call takes."""
    start = time.perf_counter()
    work()
    return round(time.perf_counter() - start, 4)


def time_step(engine: Engine, name: str, repeats: list[Callable[[], None]]) -> Iterator[tuple[str, Result]]:
    """The median time and traffic of a step."""
    times, traffic = [], []
    for work in repeats:
        engine.prepare()
        times.append(seconds(work))
        traffic.append(engine.traffic)
    yield "seconds", {name: statistics.median(times)}
    if engine.store and traffic[0]:
        yield "traffic", {name: {kind: statistics.median(each[kind] for each in traffic) for kind in traffic[0]}}


def figures(engine: Engine, job: Job) -> Iterator[tuple[str, Any]]:
    """Do the job, giving each figure as soon as it is known."""
    yield from time_step(engine, "load", [functools.partial(job.workload.load, engine, job.data / "base")])
    for step in job.steps:
        batches = [step.batch(job.data, repeat) for repeat in range(REPEATS)]
        yield from time_step(engine, step.name, [functools.partial(step.run, engine, batch) for batch in batches])
    yield "scan_seconds", min(seconds(functools.partial(job.workload.totals, engine)) for _ in range(2))
    yield "peak_mb", (peak := engine.peak_kb()) and peak >> 10
    yield "disk_mb", engine.stored_bytes() >> 20
    yield "totals", job.workload.totals(engine)


def work(name: str, job: Job, home: Path, parent: Connection) -> None:
    """The engine's process. It leads a group, so that what it starts ends with it."""
    os.setpgrp()
    kind, _, form = name.partition(":")
    for figure in figures(ENGINES[kind](job.workload, form, home, job.store), job):
        parent.send(figure)


def warm_up(job: Job) -> None:
    """Put the inputs in the page cache, so that the first engine does not pay for the others."""
    for path in filter(Path.is_file, job.data.rglob("*")):
        path.read_bytes()
    os.sync()


def measure(name: str, job: Job, limit: float) -> Result:
    """An engine's figures. They have no `totals` if it failed, or took more than `limit` seconds for a step."""
    warm_up(job)
    context = multiprocessing.get_context("spawn")
    receive, send = context.Pipe(duplex=False)
    result: Result = {}
    with tempfile.TemporaryDirectory() as home:
        process = context.Process(target=work, args=(name, job, Path(home), send))
        process.start()
        send.close()
        try:
            while "totals" not in result and receive.poll(limit):
                field, value = receive.recv()
                result[field] = result[field] | value if field in result else value
        except EOFError:
            result["failed"] = True
        finally:
            if process.pid:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.join()
    return result
