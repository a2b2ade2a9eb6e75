"""The Python package, as tools/extension leaves it in the checkout."""

import pytest

from support.needs import ROOT, need

if not (ROOT / "crates/keyberg-python/python/keyberg/_native.abi3.so").exists():
    try:
        need(None, "the native module: run tools/extension")
    except pytest.skip.Exception as reason:
        pytest.skip(reason.msg, allow_module_level=True)

import keyberg


def connect(warehouse, **settings):
    """The connection that sees what the `warehouse` fixture's command line does."""
    options = {name: value for name, value in warehouse.variables.items() if name.startswith(("AWS_", "KEYBERG_"))}
    return keyberg.connect(warehouse.location, catalog=warehouse.catalog, options=options, **settings)
