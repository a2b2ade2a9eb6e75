"""The salt plan on Spark frames gives what Spark gives without it."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support.package import connect, keyberg
from support.rows import assert_same_rows
from support.spark import collect

# isort: split
from keyberg.spark import salt, salted_join, two_phase_aggregate

KEY = ["shop", "day", "at", "code"]


def key(number):
    shop = None if number == 1 else f"it's {number}"
    return dict(zip(KEY, (shop, date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), bytes([number, 255])), strict=True))


NUMBERS = [0] * 600 + [1] * 300 + list(range(2, 60))
LARGE = [key(k) | {"n": n, "amount": None if k == 5 else Decimal(n) / 100} for n, k in enumerate(NUMBERS)]
SMALL = [key(k) | {"name": f"name {n}"} for n, k in enumerate([0, 0, 1, 2, 3, 99])]


@pytest.fixture
def frames(spark, warehouse):
    return [spark.read.parquet(str(warehouse.file(rows))) for rows in (LARGE, SMALL)]


@pytest.fixture(params=[None, "n"])
def plan(request, warehouse):
    rows = pa.Table.from_pylist(LARGE)
    plan = connect(warehouse).skew(data=rows, by=KEY, worker_memory="10KB", salt_by=request.param)["plan"]
    assert (len(plan["hot_keys"]), plan["factor"] > 2) == (2, True)
    return plan


def test_hot_keys_get_every_salt_and_others_none(frames, plan):
    salts = salt._with_salt(frames[0], KEY, plan).select("code", "_salt").distinct().groupBy("code").count()
    assert {row["code"][0]: row["count"] for row in collect(salts) if row["count"] > 1} == dict.fromkeys(
        (0, 1), plan["factor"]
    )


def test_joins(frames, plan):
    large, small = frames
    for how in ("inner", "left", "left_semi", "left_anti"):
        salted, plain = salted_join(large, small, plan, on=KEY, how=how), large.join(small, KEY, how)
        assert salted.columns == plain.columns
        assert_same_rows(collect(salted), collect(plain), how)
    every_key = salted_join(large, small, plan | {"hot_keys": None}, on=KEY)
    assert_same_rows(collect(every_key), collect(salted_join(large, small, None, on=KEY)))


def test_aggregates(frames, plan):
    aggregates = {f"{f} {c}": (f, c) for f in ("count", "sum", "min", "max", "avg") for c in ("n", "amount")}
    aggregates["rows"] = ("count", "*")
    salted, plain = (two_phase_aggregate(frames[0], p, by=KEY, aggregates=aggregates) for p in (plan, None))
    assert salted.dtypes == plain.dtypes
    assert_same_rows(collect(salted), collect(plain))
    assert max(row["rows"] for row in collect(salted)) == 600


def test_what_would_give_wrong_rows_is_refused(frames, plan):
    large, small = frames
    refusals = {
        "not full": lambda: salted_join(large, small, plan, on=KEY, how="full"),
        "the plan is for": lambda: salted_join(large, small, plan, on="shop"),
        "cast one side": lambda: salted_join(large, small.withColumn("day", small.day.cast("string")), plan, on=KEY),
        "no salt plan": lambda: salted_join(large, small, plan | {"factor": 0}, on=KEY),
        "each with one of": lambda: two_phase_aggregate(large, plan, by=KEY, aggregates={"m": ("median", "n")}),
    }
    for message, call in refusals.items():
        with pytest.raises(keyberg.InputError, match=message):
            call()
