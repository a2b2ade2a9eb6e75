"""A Spark driver in a process of its own, since one process holds one Spark, and what the tests have it do."""

import itertools
import os
import signal
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

import keyberg
import keyberg.spark

PIECES = 3


def start(settings):
    SparkSession.builder.config(map=settings).getOrCreate()


def stop():
    SparkSession.active().stop()


def write(form, location, options, path, keywords):
    """Write a Parquet file through a frame, whose rows are dealt out over several tasks."""
    frame = SparkSession.active().read.parquet(str(path)).repartition(PIECES)
    try:
        return getattr(keyberg.spark, form)(keyberg.connect(location, options=options), "t", frame, **keywords)
    except (PySparkException, Py4JError) as failure:
        # Spark's own exceptions cannot be unpickled in the test's process.
        raise RuntimeError(str(failure)) from None


class AtTask:
    """A `task_connection` that does something when the task with this number starts, counting over all executors."""

    def __init__(self, warehouse, number, action):
        self.location, self.folder, self.number, self.action = warehouse.location, warehouse.home, number, action

    def __call__(self):
        connection = keyberg.connect(self.location, threads=1)
        for number in itertools.count(1):
            try:
                (self.folder / f"task-{number}").mkdir()
            except FileExistsError:
                continue
            if number == self.number:
                self.action(connection)
            return connection
        raise AssertionError

    def tasks_started(self):
        return len(list(self.folder.glob("task-*")))


def kill_own_executor(_connection):
    """The executor's JVM started the daemon that forked this worker. Its shuffle files are lost with it."""
    executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)
    os._exit(1)


def merge_file(path, connection):
    connection.merge("t", path)
