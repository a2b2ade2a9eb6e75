"""DuckDB, which is a peer, prepares the other peers' batches, and checks results."""

import duckdb
from duckdb_extensions import import_extension

Connection = duckdb.DuckDBPyConnection
# Every workload has this column.
AMOUNT = "total_amount"
# A table's row count and the sum of its amounts.
Totals = tuple[int, str]


def connect(*extensions: str) -> Connection:
    """An in-memory database with these extensions."""
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
    duck.sql("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    for name in extensions:
        import_extension(name, con=duck)
        duck.load_extension(name)
    return duck


def totals_of(duck: Connection, relation: str) -> Totals:
    """Scan a relation for its totals."""
    ((count, total),) = duck.sql(f"SELECT count(*), sum({AMOUNT}) FROM {relation}").fetchall()
    return count, str(total)
