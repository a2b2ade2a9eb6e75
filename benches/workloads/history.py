"""The retail rows, loaded into an SCD2 dimension, a hub or a satellite.

DuckDB gets the same columns and the same result, by SQL that may assume what these batches allow: no row is late, and
none is a delete. Its xxhash64 columns hold its own, faster hash.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from duck import Connection, Totals, connect
from engines.base import TABLE, Engine
from engines.duckdb_forms import Duck
from engines.keyberg import Keyberg
from workload import ORDER, Step, Workload
from workloads import retail

KEY = ", ".join(retail.KEY)
PAYLOAD = ["transaction_date", *retail.VALUES]
VALUES = ", ".join(PAYLOAD)
OPEN_END = "TIMESTAMPTZ '9999-12-31 00:00:00+00'"


def sha256(values: list[str]) -> str:
    """The digest of values that are joined as keyberg joins them."""
    joined = ", ".join(f"coalesce({value}, 'NULL')" for value in values)
    return f"sha256(concat_ws('||', {joined}))"


HASH_KEY = sha256([f"upper(trim({name}::VARCHAR))" for name in retail.KEY])
HASH_DIFF = sha256([f"{name}::VARCHAR" for name in PAYLOAD])
PROVENANCE = f"{ORDER} AS load_date, 'bench' AS record_source"
MODEL = f"""
load_date_from = "{ORDER}"
record_source = "bench"
hubs.line = {{ key = {retail.KEY}, table = "{TABLE}_hub" }}
satellites.line = {{ parent = "line", columns = {PAYLOAD}, table = "{TABLE}" }}
"""


@dataclass(frozen=True)
class Form:
    """A kind of table."""

    # Each row of `{rows}`, as the table would store it if it were its key's only one.
    stored: str
    # Loads the temporary table `s`, which holds such rows, into `{table}`.
    load: str
    # The columns that results are compared in.
    compared: str
    # Those columns of the right table, from every row `{rows}` that was loaded.
    expected: str


CHANGES = f"""
    SELECT * FROM {{rows}}
    QUALIFY ({VALUES}) IS DISTINCT FROM lag(({VALUES})) OVER (PARTITION BY {KEY} ORDER BY {ORDER})
"""
FORMS = {
    "scd2": Form(
        f"""SELECT {KEY}, {VALUES}, {ORDER} AS valid_from, {OPEN_END} AS valid_to, true AS is_current,
                NULL::TIMESTAMPTZ[] AS observed_at, (hash({KEY}, {ORDER}) >> 1)::BIGINT AS row_hash_key,
                (hash({KEY}) >> 1)::BIGINT AS entity_hash_key, {HASH_DIFF} AS attribute_hash_diff FROM {{rows}}""",
        # Only rows that are newer than the current version need comparing, and in these batches all of them differ.
        f"""CREATE OR REPLACE TEMP TABLE versions AS
                SELECT s.* REPLACE (lead(s.valid_from, 1, {OPEN_END}) OVER w AS valid_to,
                                    lead(s.valid_from) OVER w IS NULL AS is_current),
                    CASE WHEN row_number() OVER w = 1 THEN t.row_hash_key END AS closes
                FROM s LEFT JOIN (FROM {{table}} WHERE is_current) t USING (entity_hash_key, {retail.KEY[0]})
                WHERE t.valid_from IS NULL
                    OR (s.valid_from > t.valid_from AND s.attribute_hash_diff != t.attribute_hash_diff)
                WINDOW w AS (PARTITION BY s.entity_hash_key ORDER BY s.valid_from);
            UPDATE {{table}} t SET valid_to = v.valid_from, is_current = false
                FROM versions v WHERE t.row_hash_key = v.closes;
            INSERT INTO {{table}} SELECT * EXCLUDE (closes) FROM versions""",
        f"{KEY}, {VALUES}, valid_from, valid_to, is_current",
        f"""SELECT {KEY}, {VALUES}, {ORDER} AS valid_from, valid_to = {OPEN_END} AS is_current, valid_to FROM (
                SELECT *, lead({ORDER}, 1, {OPEN_END}) OVER (PARTITION BY {KEY} ORDER BY {ORDER}) AS valid_to
                FROM ({CHANGES}))""",
    ),
    "hub": Form(
        f"SELECT {HASH_KEY} AS hash_key, {KEY}, TIMESTAMPTZ '2024-06-01 00:00:00+00' AS load_date, "
        "'bench' AS record_source FROM {rows}",
        "INSERT INTO {table} SELECT DISTINCT ON (hash_key) * FROM s ANTI JOIN {table} USING (hash_key)",
        f"hash_key, {KEY}, record_source",
        f"SELECT {HASH_KEY} AS hash_key, *, 'bench' AS record_source FROM (SELECT DISTINCT {KEY} FROM {{rows}})",
    ),
    "satellite": Form(
        f"SELECT {HASH_KEY} AS hash_key, {VALUES}, {PROVENANCE}, {HASH_DIFF} AS hash_diff FROM {{rows}}",
        """INSERT INTO {table} SELECT * EXCLUDE (is_new) FROM (
               SELECT *, true AS is_new FROM s UNION ALL BY NAME
               SELECT hash_key, load_date, hash_diff, false AS is_new FROM {table} SEMI JOIN s USING (hash_key))
           QUALIFY is_new
               AND hash_diff IS DISTINCT FROM lag(hash_diff) OVER (PARTITION BY hash_key ORDER BY load_date, is_new)""",
        f"hash_key, {VALUES}, load_date, hash_diff",
        f"SELECT {HASH_KEY} AS hash_key, {VALUES}, {PROVENANCE}, {HASH_DIFF} AS hash_diff FROM ({CHANGES})",
    ),
}


@dataclass(frozen=True)
class History(Workload):
    """A table of the kind `form`."""

    form: str = "scd2"

    def first_rows(self, base: Path) -> str:
        return FORMS[self.form].stored.format(rows=f"'{base}/*.parquet'")

    def load(self, engine: Engine, base: Path) -> None:
        if isinstance(engine, Keyberg):
            self.apply(engine, base)
        else:
            engine.load(base)

    def apply(self, engine: Engine, rows: Path) -> None:
        """Load a file or a folder."""
        if isinstance(engine, Duck):
            form = FORMS[self.form]
            batch = f"CREATE OR REPLACE TEMP TABLE s AS {form.stored.format(rows=repr(str(rows)))}"
            engine.duck.sql(f"{batch}; BEGIN; {form.load.format(table=engine.table)}; COMMIT")
        elif not isinstance(engine, Keyberg):
            raise NotImplementedError("only keyberg and DuckDB run this workload")
        elif self.form == "scd2":
            engine.write("scd2", TABLE, rows, "--key", KEY, "--valid-from", ORDER)
        elif self.form == "hub":
            engine.write("hub", TABLE, rows, "--key", KEY, "--record-source", "bench")
        else:
            (engine.home / "model.toml").write_text(MODEL)
            engine.run("vault", engine.home / "model.toml", rows, "--only", TABLE)

    def digest(self, duck: Connection, relation: str) -> Totals:
        """The row count, and a sum over every compared value."""
        query = f"SELECT count(*), sum(hash({FORMS[self.form].compared})) FROM {relation}"
        ((count, total),) = duck.sql(query).fetchall()
        return count, str(total)

    def totals(self, engine: Engine) -> Totals:
        if isinstance(engine, Duck):
            return self.digest(engine.duck, engine.table)
        assert isinstance(engine, Keyberg)
        location = json.loads(engine.run("info", TABLE, "--json"))["metadata_location"]
        return self.digest(engine.duck, f"iceberg_scan('{location}')")

    def expected(self, folder: Path, steps: list[Step]) -> Totals:
        duck, batches = connect(), [f"{folder}/{step.name}-?.parquet" for step in steps]
        duck.sql(
            f"CREATE VIEW base AS FROM '{folder}/base/*.parquet'; CREATE TABLE new AS FROM read_parquet({batches})"
        )
        touched = f"(FROM base SEMI JOIN new USING ({KEY}) UNION ALL FROM new)"
        untouched = FORMS[self.form].stored.format(rows=f"base ANTI JOIN new USING ({KEY})")
        return self.digest(duck, f"({untouched} UNION ALL BY NAME {FORMS[self.form].expected.format(rows=touched)})")


class Load(Step):
    """One batch."""

    def run(self, engine: Engine, batch: Path) -> None:
        assert isinstance(engine.workload, History)
        engine.workload.apply(engine, batch)


def workload(form: str = "scd2") -> Workload:
    """A batch of 100k rows. `form` is scd2, hub or satellite."""
    if form not in FORMS:
        raise ValueError(f"form is one of {', '.join(FORMS)}")
    steps: list[Step] = [Load("load-100k", 100_000)]
    return History(retail.make_rows, retail.KEY, retail.VALUES, steps, rivals="duckdb-iceberg,ducklake", form=form)
