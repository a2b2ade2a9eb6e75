"""`keyberg skew`, against DuckDB's GROUP BY."""

import random

import duckdb
import pytest


@pytest.fixture
def orders(warehouse):
    draw = random.Random(1)
    customers = [None if draw.random() < 0.6 else f"c{int(draw.paretovariate(0.5))}" for _ in range(5_000)]
    return warehouse.file([{"id": at, "customer": customer, "shop": at % 2} for at, customer in enumerate(customers)])


def test_a_file_and_its_table_count_as_duckdb_does(warehouse, orders):
    figures = "count(*), min(n), quantile_disc(n, 0.5), quantile_disc(n, 0.99), max(n)"
    expected = duckdb.sql(f"SELECT {figures} FROM (SELECT count(*) n FROM '{orders}' GROUP BY customer, shop)")
    warehouse.run("merge", "sales.orders", orders, "--key", "id")
    for name in (orders, "sales.orders"):
        report = warehouse.json("skew", name, "--by", "customer,shop")
        assert [(report["distinct_keys"], *report["rows_per_key"].values())] == expected.fetchall()


def test_the_chart_shows_null_and_the_advice_follows_the_workers_memory(warehouse, orders):
    lines = warehouse.run("skew", orders, "--by", "customer").stdout.splitlines()
    assert lines[1].startswith("NULL")
    assert lines[1].endswith("█" * 40)
    assert any("critical" in line for line in lines)
    report = warehouse.json("skew", orders, "--by", "customer", "--worker-memory", "10KB", "--salt-by", "ID")
    assert report["plan"]["factor"] == report["hot_key_bytes"] // 7_000 + 1 > 2
    assert (report["plan"]["hot_keys"][0], report["plan"]["salt"]) == ([None], {"hash": "id"})


def test_a_sample_is_a_share(warehouse, orders):
    assert warehouse.json("skew", orders, "--by", "customer", "--sample", "50%")["sample"] == 0.5
    assert "at most 1" in warehouse.run("skew", orders, "--by", "customer", "--sample", "50", status=2).stderr


def test_a_name_that_is_neither_file_nor_table_is_said_to_be_neither(warehouse):
    message = warehouse.run("skew", "orders.csv", "--by", "customer", status=1).stderr
    assert "no file is called orders.csv: table orders.csv does not exist" in message
