"""Ledger entries of 60 columns, with no partitions, keyed by a UUID and a long."""

from dataclasses import replace

from workload import Step, Workload
from workloads import shapes


def workload() -> Workload:
    """Batches of 10,000 rows."""
    ledger = shapes.workload(key="uuid+long", row="wide")
    return replace(ledger, steps=[Step("merge-10k", 10_000)], default_rows=5_000_000)
