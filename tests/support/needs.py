"""Things that a machine may lack."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("KEYBERG_TOOLS", ROOT / ".tools"))


def need(found, what):
    """Return `found`. Without it the test is skipped, or fails in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def server_variable(name):
    """A variable that tools/servers sets."""
    return need(os.environ.get(name), f"{name}: run the tests through tools/test")
