"""Rows in and out, through Arrow's stream interface."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

from keyberg import _native
from keyberg.errors import InputError


class ArrowStream(Protocol):
    """A table, frame, relation or reader of PyArrow, Polars, pandas, DuckDB or any library like them."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = ArrowStream | os.PathLike[str] | str
# Several sources count in their order. In a mapping, each has a label for the column `_source`.
Data = Source | Sequence[Source] | Mapping[str, Source]

# Their rows stay in memory anyway, so a write never spills them.
_IN_MEMORY = {"pyarrow.Table", "pyarrow.RecordBatch", "polars.DataFrame", "pandas.DataFrame"}


def _from_pandas(frame: Any) -> pa.Table:
    """The frame's columns and its index, unless that only numbers the rows or repeats a column."""
    index = frame.index
    is_numbering = index.names == [None] and index.dtype.kind in "iu"
    try:
        is_column = index.name in list(frame.columns) and index.equals(frame.set_index([index.name]).index)
        return pa.Table.from_pandas(frame, preserve_index=not (is_numbering or is_column))
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"cannot read the pandas frame: {'; '.join(map(str, error.args))}") from error


def _describe(label: str | None, source: Any) -> tuple[str | None, str, object]:
    if isinstance(source, str | os.PathLike):
        return label, "name" if isinstance(source, str) else "path", os.fspath(source)
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(source).__mro__}
    if "pyspark.DataFrame" in kinds:
        raise InputError("a Spark frame is written with the functions of keyberg.spark")
    if not hasattr(source, "__arrow_c_stream__"):
        raise InputError(f"a {type(source).__name__} is neither a file's name nor an object with __arrow_c_stream__")
    if "pandas.DataFrame" in kinds:
        source = _from_pandas(source)
    return label, "memory" if kinds & _IN_MEMORY else "stream", source


def sources(data: Data) -> list[tuple[str | None, str, object]]:
    """Each source's label and kind, as the library takes them."""
    if isinstance(data, Mapping):
        return [_describe(label, source) for label, source in data.items()]
    return [_describe(None, source) for source in (data if isinstance(data, list | tuple) else [data])]


def stream(data: ArrowStream) -> object:
    """One source that is no file."""
    _, kind, source = _describe(None, data)
    if kind in ("name", "path"):
        raise InputError("this call takes an object with __arrow_c_stream__, and no file's name")
    return source


class Rows:
    """Rows of a table, for any library that reads Arrow streams: `polars.DataFrame(rows)`, `duckdb.sql("FROM rows")`.

    A scan is read as its rows are asked for, and each further pass over it reads the table anew.
    """

    def __init__(self, read: Callable[[], _native.Batches]) -> None:
        self._read = read
        self._first = read()
        self._is_started = False

    def _batches(self) -> _native.Batches:
        is_started, self._is_started = self._is_started, True
        return self._read() if is_started else self._first

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches().stream()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """PyArrow's batches."""
        return self._batches()

    @property
    def schema(self) -> pa.Schema:
        """The columns, as PyArrow describes them."""
        return self._first.schema

    def to_arrow(self) -> pa.Table:
        """All the rows, as PyArrow's table."""
        batches = self._batches()
        return pa.Table.from_batches(batches, batches.schema)

    def to_pylist(self) -> list[dict[str, Any]]:
        """All the rows, as dictionaries."""
        return [row for batch in self for row in batch.to_pylist()]
