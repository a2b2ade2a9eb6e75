"""The retail table, fed from CSV and from JSON Lines."""

from dataclasses import replace

from workload import Step, Workload
from workloads import retail


def workload() -> Workload:
    """100,000 rows in each format."""
    return replace(retail.workload(), steps=[Step(f"{kind}-100k", 100_000, suffix=kind) for kind in ("csv", "jsonl")])
