"""The Rust library inside a service: the example `merge_files`, beside the binary that $KEYBERG names."""

import json
import os
import subprocess
from pathlib import Path

from engines.base import TABLE
from engines.keyberg import TRAFFIC, Keyberg
from workload import Step


class KeybergLibrary(Keyberg):
    """The command loads the table. One handle then merges every batch, on the system's allocator."""

    forms = ("", "plain")

    def load(self, base: Path) -> None:
        super().load(base)
        program = Path(os.environ["KEYBERG"]).parent / "examples" / "merge_files"
        self.service = subprocess.Popen(
            [program, self.location, TABLE],
            env=os.environ | self.variables(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def apply(self, batch: Path, step: Step) -> None:
        if step.insert_only or not self.service.stdout:
            raise NotImplementedError("the example only merges")
        print(batch, file=self.service.stdin, flush=True)
        report = json.loads(self.service.stdout.readline())
        self.traffic = {name: report[name] for name in TRAFFIC}
