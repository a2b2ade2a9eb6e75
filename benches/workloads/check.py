"""Looking for duplicate keys in the retail table."""

from dataclasses import replace
from pathlib import Path

from engines.base import TABLE, Engine
from engines.duckdb_forms import Duck
from engines.keyberg import Keyberg
from workload import Step, Workload
from workloads import retail


class Check(Step):
    """`keyberg check`, against DuckDB's GROUP BY over the key."""

    def run(self, engine: Engine, batch: Path) -> None:
        if isinstance(engine, Keyberg):
            engine.run("check", TABLE)
        elif not isinstance(engine, Duck):
            raise NotImplementedError("only keyberg and DuckDB run this step")
        elif engine.duck.sql(
            f"SELECT {', '.join(retail.KEY)} FROM {engine.table} GROUP BY ALL HAVING count(*) > 1"
        ).fetchall():
            raise AssertionError("the table holds a key twice")


def workload() -> Workload:
    """The merges first give the table deleted rows."""
    return replace(retail.workload(), steps=[Step("merge-10k", 10_000), Check("check", 0)])
