"""Columns of made-up data. Each value is a function of its row's id, so any row can be made again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def scramble(numbers: Numbers, salt: int) -> NDArray[np.uint64]:
    """SplitMix64: a bijection, so distinct numbers stay distinct."""
    x = numbers.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def below(numbers: Numbers, salt: int, limit: int) -> Numbers:
    """Numbers spread evenly from 0 to under `limit`."""
    return (scramble(numbers, salt) % np.uint64(limit)).astype(np.int64)


def label(prefix: str, numbers: Numbers | NDArray[np.uint64], width: int) -> pa.Array:
    """Text such as `ST-0042`."""
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pc.cast(pa.array(numbers), pa.string()), width, "0"), "")


def decimal(units: Numbers, scale: int) -> pa.Array:
    """A decimal(18, scale) from its unscaled values."""
    words = np.column_stack([units, units >> 63]).astype(np.int64)
    return pa.Array.from_buffers(pa.decimal128(18, scale), len(units), [None, pa.py_buffer(words)])


def instant(seconds: Numbers) -> pa.Array:
    """A timestamp with a zone, from seconds since 1970."""
    return pa.array(seconds * 1_000_000, pa.timestamp("us", "UTC"))


def uuid(numbers: Numbers, salt: int) -> pa.Array:
    """A random-looking UUID for each distinct number."""
    words = np.column_stack([scramble(numbers, salt), scramble(numbers, salt + 1)])
    return pa.Array.from_buffers(pa.uuid(), len(numbers), [None, pa.py_buffer(words)])


def assorted(ids: Numbers, salt: int, count: int) -> dict[str, pa.Array]:
    """`count` columns of the usual types, of few and of many distinct values, some with NULLs."""

    def column(at: int) -> pa.Array:
        numbers = below(ids, salt + at, (7, 300, 40_000, 9_000_000, 25)[at % 5])
        match at % 8:
            case 0 | 1:
                return label(f"c{at}-", numbers, 8)
            case 2:
                return pa.array(numbers, pa.int32(), mask=numbers % 4 == 0)
            case 3:
                return pa.array(numbers)
            case 4:
                return pa.array(numbers / 64)
            case 5:
                return decimal(numbers, 2)
            case 6:
                return instant(1_600_000_000 + numbers)
        return pa.array(numbers % 2 == 0)

    return {f"field_{at}": column(at) for at in range(count)}
