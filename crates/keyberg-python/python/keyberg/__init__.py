"""Primary keys for Apache Iceberg, without a cluster.

import keyberg

lake = keyberg.connect("s3://lake/warehouse")
report = lake.merge("silver.orders", frame, key=["order_id", "line"], order_by=["updated_at"])
"""

from keyberg._native import VERSION as __version__
from keyberg.connection import Connection, connect
from keyberg.errors import (
    CancelledError,
    ConflictError,
    CorruptError,
    InputError,
    KeybergError,
    NotFoundError,
    OutcomeUnknownError,
    UnavailableError,
    UnsupportedError,
)
from keyberg.reports import Report, WriteReport
from keyberg.rows import Data, Rows
from keyberg.writer import Ack, Writer

__all__ = [
    "Ack",
    "CancelledError",
    "ConflictError",
    "Connection",
    "CorruptError",
    "Data",
    "InputError",
    "KeybergError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Report",
    "Rows",
    "UnavailableError",
    "UnsupportedError",
    "WriteReport",
    "Writer",
    "__version__",
    "connect",
]
