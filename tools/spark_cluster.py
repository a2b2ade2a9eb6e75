"""A standalone Spark cluster on loopback: a master and two workers of one core each, from the pyspark package."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import pyspark

from local_servers import HOST, Site, free_ports

WORKERS = 2
PACKAGE = Path(__file__).parent.parent / "crates/keyberg-python/python"


@contextlib.contextmanager
def standalone(folder: Path, variables: dict[str, str]) -> Iterator[dict[str, str]]:
    """Run the cluster, and give the settings of a session on it. Its executors get `variables`."""
    home, (port, *others) = Path(pyspark.__file__).parent, free_ports(2 + 2 * WORKERS)
    master = f"spark://{HOST}:{port}"
    variables = variables | {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ}
    variables |= {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": HOST, "SPARK_DAEMON_MEMORY": "256m", "TZ": "UTC"}
    variables |= {"SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}

    def start(name: str, role: str, own_port: int, is_up: str, *arguments: str) -> None:
        site = Site(folder / name, running)
        site.folder.mkdir(parents=True)
        command = [str(home / "bin/spark-class"), f"org.apache.spark.deploy.{role}", "--host", HOST]
        command += ["--port", str(own_port), "--webui-port", str(others.pop()), *arguments]
        log, scratch = site.folder / "spark-class.log", {"SPARK_LOCAL_DIRS": str(site.folder)}
        site.serve(command, lambda: is_up in log.read_text(errors="replace"), signal.SIGTERM, variables | scratch)

    # A driver tells its executors which Python to run.
    os.environ["PYSPARK_PYTHON"] = sys.executable
    with contextlib.ExitStack() as running:
        start("master", "master.Master", port, "elected leader")
        for name in (f"worker-{number}" for number in range(WORKERS)):
            size = ["--cores", "1", "--memory", "4g", "--work-dir", str(folder / name)]
            start(name, "worker.Worker", others.pop(), "Successfully registered", *size, master)
        yield {
            "spark.master": master,
            "spark.driver.host": HOST,
            "spark.driver.bindAddress": HOST,
            "spark.executorEnv.PYTHONPATH": str(PACKAGE.resolve()),
            "spark.python.authenticate.socketTimeout": "300s",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": str(WORKERS),
            "spark.log.level": "ERROR",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(folder / "sql"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
