"""Stored hashes are those that a user's own Spark jobs compute."""

import pytest

from support.samples import PRIMITIVES, sample

# Spark has no time type.
NAMES = [name for name in PRIMITIVES if name != "clock"]
TEXT_NAMES = [name for name in NAMES if name not in ("fixed", "blob")]


def sha256_of(names):
    texts = ", ".join(f"coalesce(cast({name} AS string), 'NULL')" for name in names)
    return f"sha2(concat_ws('||', {texts}), 256)"


def assert_stored(spark, warehouse, count, **recipes):
    frame = spark.read.format("iceberg").load(warehouse.metadata_location("db.t"))
    for name, recipe in recipes.items():
        pairs = frame.selectExpr("id", name, recipe).collect()
        assert len(pairs) == count
        assert [pair for pair in pairs if pair[1] != pair[2]] == []


def test_default_hashes(warehouse, spark):
    key = ["id", "text", "day", "decimal18", "decimal38", "instant", "int32", "flag", "uid", "blob"]
    values = [name for name in NAMES if name not in key]
    warehouse.merge("db.t", sample(NAMES, range(100)), "--key", ",".join(key))
    assert_stored(spark, warehouse, 100, hash_id=f"xxhash64({', '.join(key)})", hash_diff=sha256_of(values))


@pytest.mark.parametrize("names", [TEXT_NAMES, ["point", "numbers", "points", "tags", "deep"]], ids=["flat", "nested"])
def test_hash_diff_of_updated_rows(warehouse, spark, names):
    warehouse.merge("db.t", sample(names, range(50)), "--key", "id")
    warehouse.merge("db.t", sample(names, range(25, 75), shift=1))
    assert_stored(spark, warehouse, 75, hash_id="xxhash64(id)", hash_diff=sha256_of(names))


def test_the_other_recipes(warehouse, spark):
    flags = ["--key", "text,id", "--key-hash", "sha256", "--diff-hash", "xxhash64", "--values", "day,float64"]
    warehouse.merge("db.t", sample(["text", "day", "float64", "flag"], range(50)), *flags)
    assert_stored(spark, warehouse, 50, hash_id=sha256_of(["text", "id"]), hash_diff="xxhash64(day, float64)")


def test_normalised_keys(warehouse, spark):
    rows = [{"id": text, "amount": 1} for text in (" a ", "straße", "É ", "\tb")]
    warehouse.merge("db.t", rows, "--key", "id", "--normalize", "trim,upper")
    assert_stored(spark, warehouse, 4, hash_id="xxhash64(upper(trim(id)))")
