"""Dimensions and vaults through the real binary, as other engines see them."""

import datetime as dt
import hashlib

import pyarrow as pa
import pytest

from support.needs import ROOT
from support.readers import read_pyiceberg
from support.rows import assert_same_rows, dicts
from support.warehouse import outcomes

SCD2, VAULT = ROOT / "examples/scd2", ROOT / "examples/vault"
CHANGES = ("--valid-from", "changed_at", "--delete-when", "op=D")


def load_customers(warehouse, *flags):
    warehouse.run("scd2", "dim.c", SCD2 / "changes.csv", "--key=customer_id", "--track=city", *CHANGES, *flags)
    warehouse.run("scd2", "dim.c", SCD2 / "late.csv", *CHANGES)


def test_engines_read_a_dimension(warehouse, read):
    load_customers(warehouse)
    warehouse.run("scd2", "dim.c", "-", *CHANGES, input="customer_id,changed_at,op\nC2,2024-07-01,D\nC9,2024-07-01,D\n")
    stored = warehouse.scan("dim.c")
    assert (len(stored), stored["observed_at"].null_count) == (6, 4)
    assert_same_rows(read(warehouse, "dim.c"), stored)


def test_spark_gives_a_dimensions_hashes(warehouse, spark):
    load_customers(warehouse)
    rows = warehouse.file(warehouse.scan("dim.c").drop_columns("observed_at"))
    right = """entity_hash_key = xxhash64(customer_id) AND attribute_hash_diff = sha2(city, 256)
        AND row_hash_key = xxhash64(customer_id, cast(valid_from AS long))"""
    assert spark.read.parquet(str(rows)).where(right).count() == 5


def test_the_timeline_and_a_point_in_time(warehouse):
    load_customers(warehouse)
    timeline = warehouse.run("get", "dim.c", "customer_id=C1", "--format=csv").stdout.splitlines()[1:]
    assert [line.split(",")[1] for line in timeline] == ["Oslo", "Bergen", "Oslo"]
    assert sorted(warehouse.scan("dim.c", "--valid-at=2024-02-15")["city"].to_pylist()) == ["Bergen", "Lima"]
    assert warehouse.scan("dim.c", "--valid-at=2024-06-01T09:00:00Z")["customer_id"].to_pylist() == ["C1"]


def test_a_closed_version_keeps_its_first_audit_time(warehouse):
    def load(time, value):
        rows = warehouse.file([{"id": 1, "v": value, "t": time}])
        warehouse.run("scd2", "dim.c", rows, "--key=id", "--valid-from=t", "--audit", "--property=format-version=3")
        return {row["v"]: row for row in warehouse.scan("dim.c").to_pylist()}

    before, after = load(1, "A")["A"], load(2, "B")["A"]
    assert before["_ingested_at"] == after["_ingested_at"] < after["_updated_at"]


def test_a_dimension_that_holds_the_sources_time_is_adopted(warehouse):
    day = [dt.datetime(2024, 1, number) for number in (1, 2, 3)]
    old = {"id": 1, "v": "A", "updated_at": day[0], "start": day[0], "end": dt.datetime(2999, 12, 31)}
    catalog = warehouse.sql_catalog()
    catalog.create_namespace("dim")
    catalog.create_table("dim.c", pa.Table.from_pylist([old]).schema).append(pa.Table.from_pylist([old]))
    rows = warehouse.file([{"id": 1, "v": "A", "updated_at": day[1]}, {"id": 1, "v": "B", "updated_at": day[2]}])
    load = ("scd2", "dim.c", rows, "--key=id", "--valid-from=updated_at", "--valid-from-column=start")
    assert "--open-end 2999-12-31" in warehouse.run(*load, "--valid-to-column=end", status=1).stderr
    warehouse.run(*load, "--valid-to-column=end", "--open-end=2999-12-31")
    new = old | {"v": "B", "updated_at": day[2], "start": day[2]}
    assert_same_rows(read_pyiceberg(warehouse, "dim.c"), [old | {"updated_at": day[1], "end": day[2]}, new])
    assert warehouse.json(*load)["snapshot_id"] is None


def test_large_loads_under_a_small_memory_limit(warehouse):
    def batch(time, step):
        ids = range(0, 120_000, step)
        return warehouse.file(pa.table({"id": ids, "v": [f"{i}-{time}" for i in ids], "t": [time] * len(ids)}))

    model = warehouse.home / "model.toml"
    model.write_text("load_date_from = 't'\nhubs.h.key = ['id']\nsatellites.s = { parent = 'h', columns = ['v'] }")
    for rows in (batch(1, 1), batch(5, 1), batch(3, 2)):
        warehouse.run("scd2", "dim.c", rows, "--key=id", "--valid-from=t", "--memory-limit=16MiB")
        warehouse.run("vault", model, rows, "--memory-limit=16MiB")
    found = warehouse.scan("dim.c").group_by(["valid_from", "valid_to"]).aggregate([("id", "count")])
    expected = [(1, 3, 60_000), (1, 5, 60_000), (3, 5, 60_000), (5, None, 120_000)]
    assert_same_rows(found, [dict(zip(("valid_from", "valid_to", "id_count"), row, strict=True)) for row in expected])
    assert [warehouse.json("info", table)["rows"] for table in ("hub_h", "sat_s")] == [120_000, 300_000]


def test_engines_read_a_vault(warehouse, read):
    first = warehouse.json("hub", "vault.hub_customer", VAULT / "crm.csv", "--key=customer_id")
    assert (first["inserted"], first["skipped"]) == (2, 1)
    report = warehouse.json("vault", VAULT / "orders.toml", VAULT / "orders.csv")
    assert [table["inserted"] for table in report["tables"]] == [1, 3, 3, 2 + 1, 4]
    hub = dicts(read(warehouse, "vault.hub_customer"))
    assert {row["record_source"] for row in hub} == {"crm.csv", "shop"}
    assert {row["hash_key"] for row in hub} == {hashlib.sha256(key).hexdigest() for key in (b"C1", b"C2", b"C4")}
    assert hashlib.sha256(b"1002||C4").hexdigest() in {
        row["hash_key"] for row in dicts(read(warehouse, "vault.link_sale"))
    }


def test_a_vault_takes_the_options_of_a_write(warehouse):
    model, rows = warehouse.home / "model.toml", warehouse.home / "rows.csv"
    text = "hashing.profile = 'automatedv'\nhubs.h.key = ['id']\nsatellites.s = {{ parent = 'h', columns = {} }}"
    model.write_text(text.format(["z", "n"]))
    rows.write_text("id,z,n,extra\na,x,1,e\nb,y,oops,e\n")
    load = ("vault", model, rows, "--types=n=int", "--rejects=bad.jsonl")
    warehouse.run(*load, "--load-date=2024-01-01", "--dry-run")
    assert warehouse.json("tables") == []
    report = warehouse.json(*load, "--load-date=2024-01-01", "--only=sat_s", "--batch-id=w:1")
    assert (report["rejected"], [outcomes(table) for table in report["tables"]]) == (1, [{"inserted": 1}])
    assert warehouse.scan("sat_s")["hash_diff"].to_pylist() == [hashlib.md5(b"1||X").digest()]
    report = warehouse.json(*load, "--load-date=2024-01-01", "--batch-id=w:1")
    assert [table["already_loaded"] for table in report["tables"]] == [False, True]
    model.write_text(text.format(["z", "n", "extra"]))
    assert "--evolve-schema" in warehouse.run(*load, "--load-date=2024-01-02", status=1).stderr
    warehouse.run(*load, "--load-date=2024-01-02", "--evolve-schema")
    assert warehouse.scan("sat_s")["extra"].to_pylist() == [None, "e"]


def test_one_column_feeds_tables_that_hold_it_as_different_types(warehouse):
    warehouse.run("hub", "hub_h", "-", "--key=id", "--types=id=long", input="id\n7\n")
    model = warehouse.home / "model.toml"
    model.write_text("hubs.h.key = ['id']\nhubs.g.key = ['id']")
    report = warehouse.json("vault", model, warehouse.file(pa.table({"id": pa.array([7], pa.int32())})))
    assert [outcomes(table) for table in report["tables"]] == [{"unchanged": 1}, {"inserted": 1}]


@pytest.mark.parametrize("table", ["dim.c", "vault.hub_customer", "vault.link_sale", "vault.sat_sale_status"])
def test_maintenance_leaves_history_as_it_is(warehouse, table):
    load_customers(warehouse)
    model = warehouse.home / "model.toml"
    model.write_text("ghosts = true\n" + (VAULT / "orders.toml").read_text())
    header, *lines = (VAULT / "orders.csv").read_text().splitlines()
    for line in lines:
        warehouse.run("vault", model, "-", input=f"{header}\n{line}\n")
    before = warehouse.scan(table)
    for command in (["compact"], ["reindex"], ["check", "--repair"]):
        warehouse.run(command[0], table, *command[1:])
    assert "history" in warehouse.run("rekey", table, "--normalize=lower", status=1).stderr
    own = "valid_to" if table == "dim.c" else "record_source"
    warehouse.run("alter", table, "--drop-column", own, status=1)
    assert_same_rows(warehouse.scan(table), before)
    replays = warehouse.json("vault", model, VAULT / "orders.csv")["tables"]
    replays.append(warehouse.json("scd2", "dim.c", SCD2 / "late.csv", *CHANGES))
    assert {report["snapshot_id"] for report in replays} == {None}
