"""`keyberg sql`, `scan --where` and SQL in `--delete-when`."""

import pytest

from support.readers import assert_reads
from support.sql import needs_sql  # noqa: F401
from support.warehouse import outcomes

ROWS = [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Lima"}, {"id": 3, "city": None}]
UPSERT = "MERGE INTO t USING '{}' s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"


def test_statements_come_from_an_argument_a_file_or_standard_input(warehouse):
    script = "-- a comment; and more\nSELECT 'a;b' AS text;\n"
    (warehouse.home / "script.sql").write_text(script)
    expected = [{"text": "a;b"}]
    assert warehouse.json("sql", script) == expected
    assert warehouse.json("sql", "--file", "script.sql") == expected
    assert warehouse.json("sql", input=script) == expected
    assert "no SQL statement" in warehouse.run("sql", "--frobnicate", status=1).stderr


def test_a_script_stops_at_its_first_failure(warehouse):
    script = "CREATE TABLE t (id INT PRIMARY KEY); " + "; ".join(f"INSERT INTO t VALUES ({n})" for n in (1, 1, 2))
    assert "statement 3 of 4: the table already has key id=1" in warehouse.run("sql", script, status=1).stderr
    assert warehouse.scan("t")["id"].to_pylist() == [1]


def test_a_script_runs_to_its_end_when_its_reader_leaves(warehouse):
    process = warehouse.start("sql", "SELECT * FROM range(1000000); CREATE TABLE t AS SELECT 1 AS id", "--format=csv")
    process.stdout.close()
    assert process.wait() == 0
    process.stderr.close()
    assert len(warehouse.scan("t")) == 1


def test_rows_can_come_from_standard_input(warehouse):
    warehouse.merge("t", ROWS, "--key", "id")
    report = warehouse.json("sql", UPSERT.format("-"), input="id,city\n3,Rome\n4,Bern\n")
    assert outcomes(report) == {"inserted": 1, "updated": 1}


@pytest.mark.parametrize("version", [2, 3])
def test_other_engines_read_what_sql_wrote(warehouse, read, version):
    warehouse.merge("t", ROWS, "--key", "id", "--property", f"format-version={version}")
    batch = warehouse.file([{"id": 3, "city": "Rome"}, {"id": 4, "city": "Bern"}])
    warehouse.run("sql", f"{UPSERT.format(batch)}; DELETE FROM t WHERE id = 1; UPDATE t SET id = 5 WHERE city = 'Lima'")
    expected = [{"id": 3, "city": "Rome"}, {"id": 4, "city": "Bern"}, {"id": 5, "city": "Lima"}]
    assert_reads(read, warehouse, "t", expected)
    warehouse.run("check", "t")
    assert outcomes(warehouse.merge("t", expected)) == {"unchanged": 3}


def test_sql_reads_and_writes_a_table_on_s3(s3_warehouse):
    s3_warehouse.merge("t", ROWS, "--key", "id")
    s3_warehouse.run("sql", UPSERT.format(s3_warehouse.file([{"id": 3, "city": "Oslo"}])))
    assert s3_warehouse.json("sql", "SELECT sum(id) AS n FROM t WHERE city = 'Oslo'") == [{"n": 4}]


def test_scan_and_delete_when_take_sql(warehouse):
    warehouse.merge("t", ROWS, "--key", "id")
    assert warehouse.scan("t", "--where", "City <> 'Oslo'", "--columns", "id").to_pylist() == [{"id": 2}]
    feed = [
        {"id": 1, "city": "Oslo", "op": "x"},
        {"id": 2, "city": "Rome", "op": None},
        {"id": 3, "city": "", "op": "u"},
    ]
    report = warehouse.merge("t", feed, "--delete-when", "op IN ('d', 'x') OR length(city) = 0")
    assert outcomes(report) == {"updated": 1, "deleted": 2}
    assert "cannot read the SQL" in warehouse.run("scan", "t", "--where", "id >", status=2).stderr


def test_a_history_table_refuses_sql_writes(warehouse):
    warehouse.run("scd2", "t", warehouse.file(ROWS), "--key", "id", "--snapshot-at", "2024-01-01")
    assert "default.t: the table is an SCD2 dimension" in warehouse.run("sql", "DELETE FROM t", status=1).stderr
    assert warehouse.json("sql", "SELECT count(*) AS n FROM t") == [{"n": 3}]
