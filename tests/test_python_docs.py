"""The examples in docs/python.md run."""

import re

from support.needs import ROOT
from support.package import keyberg


def test_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KEYBERG_CATALOG", raising=False)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), {})
    assert keyberg.connect("warehouse").scan("sales.orders").to_arrow().num_rows == 3
