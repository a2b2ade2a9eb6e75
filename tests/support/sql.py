"""The `sql` command, which a binary may be built without."""

import subprocess

import pytest

from support.needs import need
from support.warehouse import BINARY


@pytest.fixture(autouse=True, scope="module")
def needs_sql():
    has_sql = subprocess.run([BINARY, "sql", "--help"], capture_output=True, check=False).returncode == 0
    need(has_sql, "a keyberg with its default feature sql")
