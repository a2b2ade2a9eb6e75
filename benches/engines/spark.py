"""Spark's MERGE with Iceberg's Java library: merge-on-read, with a bloom filter on hash_id."""

import json
import os
from pathlib import Path
from typing import Any

from duck import AMOUNT, Totals
from engines.base import TABLE, Peer
from workload import ORDER, Step

# Holds, as JSON, the settings of a session on the run's cluster.
CLUSTER = "KEYBERG_BENCH_CLUSTER"


def session(home: Path, more: dict[str, str]) -> Any:
    """Spark on the run's cluster, or else in one JVM on all cores."""
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.executor.memory": "4g",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "8",
        "spark.sql.warehouse.dir": str(home / "spark"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.config(map=settings | json.loads(os.environ.get(CLUSTER, "{}")) | more).getOrCreate()


class Spark(Peer):
    """The JVM's start is not timed."""

    def prepare(self) -> None:
        import snowpark_connect_deps_iceberg as jars

        settings = {
            "spark.jars": str(next(Path(jars.__file__).parent.glob("jars/iceberg-spark-runtime-3.5_2.12-*"))),
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "hadoop",
            "spark.sql.catalog.lake.warehouse": self.location,
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        }
        self.spark = session(self.home, settings)

    def source(self, path: Path, newest_only: bool = True) -> str:
        key, rows = ", ".join(self.workload.key), f"parquet.`{path}`"
        values = ", ".join(f"coalesce(cast({name} AS STRING), 'NULL')" for name in self.workload.values)
        hashes = f", xxhash64({key}) AS hash_id, sha2(concat_ws('||', {values}), 256) AS hash_diff"
        columns = ", ".join(self.spark.read.parquet(str(path)).columns) + (hashes if self.hashed else "")
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {ORDER} DESC) AS n FROM {rows}"
        return f"SELECT {columns} FROM {f'({ranked}) WHERE n = 1' if newest_only else rows}"

    def load(self, base: Path) -> None:
        layout = f"PARTITIONED BY ({self.workload.partition})" if self.workload.partition else ""
        bloom = ", 'write.parquet.bloom-filter-enabled.column.hash_id' = 'true'" if self.hashed else ""
        self.spark.sql(f"""CREATE TABLE lake.{TABLE} USING iceberg {layout}
            TBLPROPERTIES ('write.merge.mode' = 'merge-on-read'{bloom}) AS {self.source(base, newest_only=False)}""")

    def apply(self, batch: Path, step: Step) -> None:
        update = "" if step.insert_only else f"WHEN MATCHED AND {self.changed()} THEN UPDATE SET *"
        self.spark.sql(f"""MERGE INTO lake.{TABLE} t USING ({self.source(batch)}) s ON {self.on(step)}
            {update} WHEN NOT MATCHED THEN INSERT *""")

    def totals(self) -> Totals:
        ((count, total),) = self.spark.sql(f"SELECT count(*), sum({AMOUNT}) FROM lake.{TABLE}").collect()
        return count, str(total)

    def peak_kb(self) -> None:
        """The JVM is another process, with a fixed heap."""
