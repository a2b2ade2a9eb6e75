"""Rows in one spelling, whichever engine read them."""

from collections import Counter
from datetime import UTC, datetime
from uuid import UUID

import pyarrow as pa


def canonical(value):
    """A hashable form in which NaN equals NaN, -0.0 differs from 0.0, and structs and maps have no order."""
    match value:
        case float():
            return f"float {value!r}"
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None)
        case UUID():
            return str(value)
        case bytearray():
            return bytes(value)
        case dict():
            return frozenset((canonical(name), canonical(item)) for name, item in value.items())
        case list():
            return tuple(map(canonical, value))
    return value


def dicts(rows):
    """A list of dicts, from that or from an Arrow table."""
    return rows.to_pylist(maps_as_pydicts="strict") if isinstance(rows, pa.Table) else list(rows)


def assert_same_rows(found, expected, label=""):
    """Compare in any order, on the columns of `expected`."""
    found, expected = dicts(found), dicts(expected)
    columns = list((expected or found or [{}])[0])
    have, want = (Counter(tuple(canonical(row[c]) for c in columns) for row in rows) for rows in (found, expected))
    extra, missing = list((have - want).elements()), list((want - have).elements())
    assert not extra + missing, (
        f"{label}: {len(extra)} extra and {len(missing)} missing rows of {columns}\n"
        f"extra: {extra[:2]}\nmissing: {missing[:2]}"
    )


def upserted(*batches, key=("id",)):
    """The last row of each key."""
    return list({tuple(canonical(row[c]) for c in key): row for batch in batches for row in dicts(batch)}.values())
