"""Writes of Spark frames, and joins and aggregates that a hot key cannot sink. See docs/spark.md."""

from keyberg.spark.salt import salted_join, two_phase_aggregate
from keyberg.spark.write import dedup, hub, merge, scd2

__all__ = ["dedup", "hub", "merge", "salted_join", "scd2", "two_phase_aggregate"]
