"""Each engine does the same job: read a batch, keep the newest row per key, apply it, commit."""

from engines.base import Engine
from engines.duckdb_forms import DuckIceberg, DuckLake
from engines.keyberg import Keyberg
from engines.keyberg_library import KeybergLibrary
from engines.keyberg_python import KeybergPython, KeybergSpark
from engines.keyberg_sql import KeybergSql
from engines.libraries import DeltaRs, Lance, PyIceberg
from engines.spark import Spark

ENGINES: dict[str, type[Engine]] = {
    "keyberg": Keyberg,
    "keyberg-library": KeybergLibrary,
    "keyberg-python": KeybergPython,
    "keyberg-spark": KeybergSpark,
    "keyberg-sql": KeybergSql,
    "duckdb-iceberg": DuckIceberg,
    "ducklake": DuckLake,
    "delta-rs": DeltaRs,
    "lance": Lance,
    "pyiceberg": PyIceberg,
    "spark": Spark,
}
