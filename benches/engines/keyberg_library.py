"""The Rust library inside a service: the example `merge_files`, beside the binary that $KEYBERG names."""

import json
import os
import subprocess
from pathlib import Path

from engines.base import TABLE
from engines.keyberg import TRAFFIC, Keyberg
from workload import Step


def start_service(engine: Keyberg) -> subprocess.Popen[str]:
    """A process that holds a handle on the engine's table."""
    command: list[str | Path] = [Path(os.environ["KEYBERG"]).parent / "examples/merge_files", engine.location, TABLE]
    variables = os.environ | engine.variables()
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def merge_through(service: subprocess.Popen[str], batch: Path) -> str:
    """Merge a batch, and return its report."""
    assert service.stdout
    print(batch, file=service.stdin, flush=True)
    return service.stdout.readline()


class KeybergLibrary(Keyberg):
    """The command loads the table. One handle then merges every batch, on the system's allocator."""

    forms = ("", "plain")

    def load(self, base: Path) -> None:
        super().load(base)
        self.service = start_service(self)

    def apply(self, batch: Path, step: Step) -> None:
        if step.insert_only:
            raise NotImplementedError("the example only merges")
        report = json.loads(merge_through(self.service, batch))
        self.traffic = {name: report[name] for name in TRAFFIC}
