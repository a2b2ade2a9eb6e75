"""keyberg's Python package, in this process and on Spark. Its import is not timed."""

import importlib
from pathlib import Path
from typing import Any

from engines.base import TABLE, Engine
from engines.keyberg import TRAFFIC, Keyberg
from engines.spark import session
from workload import ORDER, Step


class KeybergPython(Keyberg):
    """A new connection for each job, so that it remembers no more than the command does."""

    def prepare(self) -> None:
        super().prepare()
        self.package = importlib.import_module("keyberg")

    def connect(self) -> Any:
        """A connection with default settings."""
        return self.package.connect(self.location, options=self.variables())

    def send(self, form: str, path: Path, **options: object) -> Any:
        """Write the rows at a path, and return the report."""
        return getattr(self.connect(), form)(TABLE, path, **options)

    def load(self, base: Path) -> None:
        workload = self.workload
        hashes = {"values": workload.values} if self.hashed else {"diff_hash": "none"}
        layout = {"partition_by": workload.partition, "property": workload.properties}
        report = self.send("merge", base, key=workload.key, order_by=ORDER, **hashes, **layout)
        self.traffic = {name: report[name] for name in TRAFFIC}

    def apply(self, batch: Path, step: Step) -> None:
        window = step.window if step.insert_only else None
        options = {"lookback": f"{window.days}d", "date_column": self.workload.partition} if window else {}
        report = self.send("dedup" if step.insert_only else "merge", batch, **options)
        self.traffic = {name: report[name] for name in TRAFFIC}

    def peak_kb(self) -> int:
        return Engine.peak_kb(self) or 0


class KeybergSpark(KeybergPython):
    """Spark reads the batch, as it does for its own MERGE."""

    forms = ("", "plain")
    reaches_s3 = False

    def prepare(self) -> None:
        super().prepare()
        self.adapter, self.spark = importlib.import_module("keyberg.spark"), session(self.home, {})

    def send(self, form: str, path: Path, **options: object) -> Any:
        return getattr(self.adapter, form)(self.connect(), TABLE, self.spark.read.parquet(str(path)), **options)

    def peak_kb(self) -> None:  # type: ignore[override]
        """The work is done in other processes."""
