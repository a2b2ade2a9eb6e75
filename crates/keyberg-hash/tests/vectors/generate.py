"""Record what Spark computes for each hash recipe on awkward values. Needs PySpark 3.5, pyarrow and Java 17."""

import hashlib
import json
import os
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

Case = list[tuple[str, str | None]]

# fmt: off
SINGLES: dict[str, list[str | None]] = {
    "boolean": ["true", "false", None],
    "tinyint": ["-128", "7"],
    "smallint": ["-32768", "7"],
    "int": ["0", "7", "-1", "2147483647", "-2147483648", None],
    "bigint": ["0", "7", "-1", "9223372036854775807", "-9223372036854775808"],
    "float": ["0.0", "-0.0", "1.5", "0.1", "1.0E10", "NaN", "Infinity", "1.4E-45", "3.4028235E38", "123456792",
              "1.0E11", "1.17549435E-38"],
    "double": ["0.0", "-0.0", "1.5", "0.1", "1000", "9999999", "10000000", "0.001", "0.0001", "123456789.125", "NaN",
               "-Infinity", "2e23", "1e23", "4.9E-324", "1.7976931348623157E308", "2.82879384806159E17", "0.002"],
    "decimal(9,2)": ["0", "7", "-0.05"],
    "decimal(18,2)": ["0", "1000", "-1000.5", "9999999999999999.99"],
    "decimal(18,8)": ["0", "0.00000001", "0.00000099", "0.000001"],
    "decimal(19,2)": ["0", "7", "-7", "1.28", "-1.28", "1.27"],
    "decimal(38,10)": ["12345678901234567890.0123456789", "-0.0000000001"],
    "decimal(9,6)": ["0", "0.000001"],
    "decimal(38,0)": ["0", "-" + "9" * 38],
    "decimal(38,38)": ["0", "-0." + "9" * 38, "0.00000" + "1" * 33, "0.000000" + "1" * 32],
    "date": ["2024-01-15", "1970-01-01", "1969-12-31", "9999-12-31", "0001-01-01", "+10000-01-01", "0000-02-29",
             "-0001-12-31", "1582-10-10"],
    "timestamp": ["2024-01-15 10:00:00+00:00", "2024-01-15 13:00:00+03:00", "2024-01-15 10:00:00.120+00:00",
                  "1969-12-31 23:59:59.999999+00:00", "0001-01-01 00:00:00+00:00"],
    "timestamp_ntz": ["2024-01-15 10:00:00", "2024-01-15 10:00:00.000001"],
    "string": ["", " ", "a", "abc", "abcd", "abcde", "12345678", "x" * 31, "x" * 32, "x" * 33, "x" * 100, "NULL",
               "MAT-001", " MAT-001 ", "\tMAT-001\n", "\u00a0MAT-001", "Sap Ag", "straße", "ıi İ", "Москва", "東京",
               "😀", None, "ΟΔΟΣ ΣΑΣ Σ"],
    "binary": ["", "ff00", "0102030405", "61ff42", "61c3a9ff42"],
    "array<int>": ["[]", "[1, null]", "[null, 1, 2]", "[null]", None],
    "array<string>": ['["", " a", null, "é"]', '[""]'],
    "array<array<double>>": ["[[1.5, 1e10], [], null, [null]]"],
    "array<decimal(20,8)>": ["[0, 1.5]"],
    "struct<a:int,b:string>": ['{"a": 1, "b": "x"}', '{"b": "x"}', '{"a": 1}', "{}", None],
    "struct<a:array<boolean>,b:struct<c:date>>": ['{"a": [true, false], "b": {"c": "2024-02-29"}}'],
    "map<string,int>": ["{}", '{"k": 1}', '{"z": null, "a": 2}', None],
    "map<string,array<bigint>>": ['{"k": [1, null], "l": null}'],
}
# fmt: on
TUPLES: list[Case] = [
    [("string", "1000"), ("int", "1200"), ("string", "MAT-001"), ("int", "2024"), ("decimal(18,2)", "99.9")],
    [("string", "TX-1"), ("string", "ST-0042"), ("int", "3"), ("string", "R0000000017"), ("int", "1")],
    [("string", "A"), ("string", None)],
    [("string", None), ("string", "A")],
    [("string", None), ("string", None)],
    [("string", "A||B"), ("string", "C")],
    [("string", "A"), ("string", "B||C")],
    [("int", "4"), ("int", "56")],
    [("int", "45"), ("int", "6")],
    [("bigint", "17"), ("timestamp", "2024-03-31 01:30:00+00:00")],
    [("int", "1"), ("array<int>", "[2, 3]"), ("string", "x")],
]
SWEEP_SIZE = 20_000


def literal(kind: str, value: str | None) -> str:
    """SQL for a value given as text: hex if binary, JSON if nested."""
    if value is None:
        return f"CAST(NULL AS {kind})"
    if kind == "binary":
        return f"X'{value}'"
    text = f"CAST(X'{value.encode().hex()}' AS STRING)"
    return f"from_json({text}, '{kind}')" if "<" in kind else f"CAST({text} AS {kind})"


def vector(spark: SparkSession, case: Case) -> dict[str, object]:
    """Every recipe's result for one row."""
    columns = [literal(*column) for column in case]
    text = [f"coalesce(CAST({c} AS STRING), 'NULL')" for c in columns]

    def joined(template: str) -> str:
        return f"concat_ws('||', {', '.join(map(template.format, text))})"

    [row] = spark.sql(f"""SELECT xxhash64({", ".join(columns)}) AS xxhash64, hash({", ".join(columns)}) AS murmur3,
        hex({joined("{}")}) AS text_hex, sha2({joined("{}")}, 256) AS sha256,
        sha2({joined("trim(upper({}))")}, 256) AS sha256_trim_upper,
        sha2({joined("lower({})")}, 256) AS sha256_lower""").collect()
    return {"types": [kind for kind, _ in case], "values": [value for _, value in case]} | row.asDict()


def floats(width: int, fraction_bits: int) -> Iterator[float]:
    """Scattered bit patterns, decimal fractions and every power of two; the tests make the same list."""

    def from_bits(bits: int) -> float:
        return float(struct.unpack("<d" if width == 64 else "<f", bits.to_bytes(width // 8, "little"))[0])

    for index in range(SWEEP_SIZE):
        scattered = index * 0x9E3779B97F4A7C15 % 2**64
        yield from_bits(scattered >> (64 - width))
        yield float(f"{scattered >> (index % 64)}e{index % 41 - 25}")
    yield from (from_bits(1 << bit) for bit in range(fraction_bits))
    yield from (from_bits(exponent << fraction_bits) for exponent in range(2 ** (width - fraction_bits - 1)))


def sweeps(spark: SparkSession, home: Path) -> dict[str, str]:
    """For lists too long to store, the SHA-256 of the joined hex SHA-256 of each result."""
    characters = "".join(f"{chr(code)} " for code in range(0x20000) if not 0xD800 <= code < 0xE000)
    inputs = {
        "double": (pa.array(floats(64, 52)), "CAST(v AS STRING)"),
        "float": (pa.array(floats(32, 23)).cast(pa.float32()), "CAST(v AS STRING)"),
        "upper": (pa.array([characters]), "upper(v)"),
        "lower": (pa.array([characters]), "lower(v)"),
    }
    digests = {}
    for name, (values, expression) in inputs.items():
        pq.write_table(pa.table({"v": values}), home / name)
        rows = spark.read.parquet(str(home / name)).selectExpr(f"sha2({expression}, 256)").collect()
        digests[name] = hashlib.sha256("".join(row[0] for row in rows).encode()).hexdigest()
    return digests


def main() -> None:
    """Write spark-hashes.jsonl and spark-sweeps.json beside this file."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    settings = settings.config("spark.sql.legacy.allowHashOnMapType", "true")
    spark = settings.config("spark.sql.session.timeZone", "UTC").getOrCreate()
    cases: list[Case] = [[(kind, value)] for kind, values in SINGLES.items() for value in values]
    lines = [json.dumps(vector(spark, case), ensure_ascii=False) + "\n" for case in cases + TUPLES]
    Path(__file__).with_name("spark-hashes.jsonl").write_text("".join(lines), encoding="utf-8")
    with tempfile.TemporaryDirectory() as home:
        digests = sweeps(spark, Path(home))
    Path(__file__).with_name("spark-sweeps.json").write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    main()
