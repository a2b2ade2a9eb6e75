"""Wrong input gets one clear message and changes nothing."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.samples import orders

HEADER = "id,region,amount,version\n"


def files(warehouse):
    return {path for path in Path(warehouse.location).rglob("*") if path.is_file() and "catalog.db" not in path.name}


def assert_refused(warehouse, words, named):
    before = files(warehouse)
    refusal = warehouse.run(*words, status=1)
    assert refusal.stdout == ""
    assert [line[:7] for line in refusal.stderr.splitlines()].count("error: ") == 1, refusal.stderr
    assert [word for word in named if word not in refusal.stderr] == [], refusal.stderr
    assert files(warehouse) == before


@pytest.fixture
def loaded(warehouse):
    warehouse.merge("db.t", orders(range(10)), "--key", "id")
    return warehouse


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (HEADER + "1,north,5,1\n2,north,many,1\n", ["in.csv", "3", "amount", "many"]),
        (HEADER + "1,north,99999999999999999999,1\n", ["in.csv", "amount"]),
        (HEADER + "1,north,1.5,1\n", ["in.csv", "amount", "1.5"]),
        (HEADER + "1,north,5,1,surplus\n", ["in.csv", "2"]),
        ("id,region,version\n1,north,1\n", ["amount"]),
        ("id,region,amount,version,colour\n1,north,5,1,red\n", ["colour"]),
        (HEADER + ",north,5,1\n", ["key", "NULL"]),
        (HEADER + "77,north,5,1\n77,south,6,1\n", ["77", "--keep"]),
    ],
    ids=["text", "overflow", "fraction", "ragged", "missing column", "unknown column", "no key", "conflict"],
)
def test_rows_that_do_not_fit(loaded, text, named):
    (loaded.home / "in.csv").write_text(text)
    assert_refused(loaded, ["merge", "db.t", "in.csv"], named)


def test_a_truncated_parquet_file_stops_the_files_beside_it(loaded):
    good, cut = loaded.file(orders([20])), loaded.file(orders(range(30, 900)))
    cut.write_bytes(cut.read_bytes()[:-100])
    assert_refused(loaded, ["merge", "db.t", good, cut], [cut.name])


def test_a_missing_file(loaded):
    assert_refused(loaded, ["merge", "db.t", "absent.parquet"], ["absent.parquet"])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--key", "id,region"], ["region", "rekey"]),
        (["--key-hash", "sha256"], ["sha256", "xxhash64"]),
        (["--order-by", "version"], ["version"]),
    ],
)
def test_a_different_key_definition(loaded, flags, named):
    assert_refused(loaded, ["merge", "db.t", loaded.file(orders([1], version=1)), *flags], named)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], ["--key"]),
        (["--key", "nope"], ["nope"]),
        (["--key", "id", "--order-by", "nope"], ["nope"]),
        (["--key", "id", "--partition-by", "day(region)"], ["region"]),
        (["--key", "id", "--property", "write.parquet.compression-codec=rar"], ["compression-codec"]),
        (["--key", "id", "--property", "format-version=9"], ["format-version", "2 or 3"]),
    ],
)
def test_a_refused_first_load_makes_no_table(loaded, flags, named):
    assert_refused(loaded, ["merge", "db.new", loaded.file(orders([1])), *flags], named)
    assert loaded.sql_catalog().list_tables("db") == [("db", "t")]


@pytest.mark.parametrize("words", [["scan"], ["info"], ["history"], ["get", "id=1"]])
def test_a_missing_table(loaded, words):
    assert_refused(loaded, [words[0], "db.absent", *words[1:]], ["db.absent"])


@pytest.mark.parametrize(
    "words",
    [[], ["frobnicate"], ["merge"], ["merge", "db.t", "a.csv", "--keep", "both"], ["scan", "db.t", "--no-such-flag"]],
)
def test_wrong_usage_exits_with_2(warehouse, words):
    refusal = warehouse.run(*words, status=2)
    assert refusal.stdout == ""
    assert "help" in refusal.stderr


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_closed_pipe_exits_quietly(warehouse, form):
    warehouse.merge("db.t", orders(range(20_000)), "--key", "id")
    with warehouse.start("scan", "db.t", "--format", form, text=False) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_parquet_page_that_fails_its_checksum(loaded):
    path, amount = loaded.home / "damaged.parquet", (70).to_bytes(8, "little")
    pq.write_table(orders(range(10)), path, compression="none", use_dictionary=False, write_page_checksum=True)
    assert loaded.json("merge", "db.t", path)["unchanged"] == 10
    assert path.read_bytes().count(amount) == 1
    path.write_bytes(path.read_bytes().replace(amount, (71).to_bytes(8, "little")))
    assert_refused(loaded, ["merge", "db.t", path], ["damaged.parquet", "checksum"])
