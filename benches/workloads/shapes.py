"""An unpartitioned table whose key, rows, order, changes and format are options."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from columns import Numbers, assorted, below, decimal, instant, label, uuid
from duck import AMOUNT
from workload import ORDER, Mix, Step, Workload

Columns = Callable[[Numbers, int], dict[str, pa.Array]]


def ten_columns(ids: Numbers, _salt: int) -> dict[str, pa.Array]:
    """The id's digits in base 7, so that no column is unique alone."""
    digits = [ids // 7**at % 7 for at in range(9)] + [ids // 7**9]
    return {f"key_{at}": label("K", digit, 3) if at % 2 else pa.array(digit) for at, digit in enumerate(digits)}


def nested(ids: Numbers, salt: int) -> dict[str, pa.Array]:
    """A struct, a list and a map beside a few flat columns."""
    lengths, members = below(ids, salt, 5), assorted(ids, salt + 20, 4)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    items = below(np.repeat(ids, lengths) * 5 + places, salt + 1, 10_000)
    return assorted(ids, salt + 2, 4) | {
        "address": pa.StructArray.from_arrays(members.values(), list(members)),
        "items": pa.ListArray.from_arrays(offsets, label("SKU-", items, 5)),
        "counters": pa.MapArray.from_arrays(offsets, label("n", places, 1), items),
    }


KEYS: dict[str, Columns] = {
    "integer": lambda ids, _: {"id": pa.array(ids)},
    "uuid": lambda ids, salt: {"id": uuid(ids, salt)},
    "uuid+long": lambda ids, salt: {"account_id": uuid(ids // 8, salt), "entry": pa.array(ids % 8)},
    "ten": ten_columns,
}
ROWS: dict[str, Columns] = {
    "narrow": functools.partial(assorted, count=6),
    "wide": functools.partial(assorted, count=56),
    "nested": nested,
}
ARRIVALS = {"sorted": False, "random": True}
CHANGES = {"mixed": Mix(), "new": Mix(0, 100, 0, 0), "changed": Mix(100, 0, 0, 0), "unchanged": Mix(0, 0, 100, 0)}
FORMATS = {"v2": {}, "v3": {"format-version": "3"}, "copy-on-write": {"write.merge.mode": "copy-on-write"}}


def make_rows(key: str, row: str, ids: Numbers, versions: Numbers, _base_rows: int, seed: int) -> pa.Table:
    """Only the amount and the time change with the version."""
    salt = seed * 1000
    changing = {
        AMOUNT: decimal(below(ids, salt, 1_000_000) + versions, 2),
        ORDER: instant(1_700_000_000 + below(ids, salt + 1, 86_400) + versions * 86_400),
    }
    return pa.table(KEYS[key](ids, salt + 10) | ROWS[row](ids, salt + 100) | changing)


def workload(
    key: str = "integer", row: str = "narrow", arrival: str = "random", changes: str = "mixed", format: str = "v2"
) -> Workload:
    """Each option names an entry of its table above."""
    one = np.arange(1)
    return Workload(
        functools.partial(make_rows, key, row),
        key=list(KEYS[key](one, 0)),
        values=[*ROWS[row](one, 0), AMOUNT],
        steps=[Step("merge-100", 100, CHANGES[changes]), Step("merge-1m", 1_000_000, CHANGES[changes])],
        shuffle_base=ARRIVALS[arrival],
        shuffle_batches=ARRIVALS[arrival],
        properties=FORMATS[format],
    )
