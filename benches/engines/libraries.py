"""The Python libraries with an upsert. Each is imported only when it runs, to keep it out of the others' memory."""

from pathlib import Path

import pyarrow as pa

from duck import AMOUNT, Totals, totals_of
from engines.base import Peer
from workload import ORDER, Step


class Library(Peer):
    """A peer that takes Arrow."""

    def arrow(self, path: Path, newest_only: bool = True) -> pa.Table:
        """A prepared batch."""
        return self.duck.sql(self.source(path, newest_only)).to_arrow_table()

    def totals_in(self, amounts: pa.Table) -> Totals:
        """The totals of a column that the library has read."""
        self.duck.register("stored", amounts)
        return totals_of(self.duck, "stored")


class DeltaRs(Library):
    """Delta Lake without Spark."""

    def load(self, base: Path) -> None:
        from deltalake import DeltaTable, write_deltalake

        rows = self.duck.sql(self.base_source(base)).to_arrow_reader()
        write_deltalake(self.location, rows, partition_by=self.workload.partition)
        self.table = DeltaTable(self.location)

    def apply(self, batch: Path, step: Step) -> None:
        rows = self.arrow(batch)
        merge = self.table.merge(rows, self.on(step), source_alias="s", target_alias="t", streamed_exec=False)
        if not step.insert_only:
            merge = merge.when_matched_update_all(self.changed())
        merge.when_not_matched_insert_all().execute()

    def totals(self) -> Totals:
        return totals_of(self.duck, f"read_parquet({self.table.file_uris()})")


class Lance(Library):
    """Not a lakehouse table format, but the embedded engine with a real key index."""

    forms = ("",)

    def load(self, base: Path) -> None:
        import lance

        self.table = lance.write_dataset(self.duck.sql(self.base_source(base)).to_arrow_reader(), self.location)
        self.table.create_scalar_index("hash_id", "BTREE")

    def apply(self, batch: Path, step: Step) -> None:
        merge = self.table.merge_insert("hash_id").when_not_matched_insert_all()
        if not step.insert_only:
            changed = f"source.{ORDER} >= target.{ORDER} AND source.hash_diff != target.hash_diff"
            merge = merge.when_matched_update_all(changed)
        merge.execute(self.arrow(batch))

    def totals(self) -> Totals:
        return self.totals_in(self.table.to_table(columns=[AMOUNT]))


class PyIceberg(Library):
    """Iceberg's Python library."""

    def load(self, base: Path) -> None:
        self.table = self.empty_iceberg_table(base)
        for file in sorted(base.iterdir()):
            self.table.append(self.arrow(file, newest_only=False))

    def apply(self, batch: Path, step: Step) -> None:
        key = ["hash_id"] if self.hashed else self.workload.key
        self.table.upsert(self.arrow(batch), key, when_matched_update_all=not step.insert_only)

    def totals(self) -> Totals:
        return self.totals_in(self.table.scan(selected_fields=(AMOUNT,)).to_arrow())
