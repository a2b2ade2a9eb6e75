"""A loopback MinIO to keep the tables on, optionally behind a proxy that slows each request."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow.fs import FileSelector, S3FileSystem

from duck import Connection
from local_servers import HOST, Site, minio

REGION = "us-east-1"


@dataclass(frozen=True)
class Store:
    """A bucket, as each engine wants it described."""

    port: int
    bucket: str
    key: str
    secret: str

    @property
    def endpoint(self) -> str:
        """The store's URL."""
        return f"http://{HOST}:{self.port}"

    def variables(self) -> dict[str, str]:
        """For keyberg."""
        names = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
        return dict(zip(names, (self.endpoint, self.key, self.secret, REGION), strict=True))

    def properties(self) -> dict[str, str]:
        """For PyIceberg."""
        names = ("s3.endpoint", "s3.access-key-id", "s3.secret-access-key", "s3.region")
        return dict(zip(names, self.variables().values(), strict=True))

    def admit(self, duck: Connection) -> None:
        """For DuckDB."""
        duck.sql(f"""CREATE SECRET (TYPE s3, ENDPOINT '{HOST}:{self.port}', USE_SSL false, URL_STYLE 'path',
            KEY_ID '{self.key}', SECRET '{self.secret}', REGION '{REGION}')""")

    def bytes_under(self, location: str) -> int:
        """The size of the objects in a folder."""
        files = S3FileSystem(
            endpoint_override=self.endpoint, access_key=self.key, secret_key=self.secret, region=REGION
        )
        listing = files.get_file_info(FileSelector(location.removeprefix("s3://"), recursive=True))
        return sum(file.size or 0 for file in listing)


@contextlib.contextmanager
def running_minio(latency_ms: float) -> Iterator[Store]:
    """Run MinIO until the block ends."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        server = {name.removeprefix("KEYBERG_TEST_S3_"): v for name, v in minio(Site(Path(folder), running)).items()}
        port = urlsplit(server["ENDPOINT"]).port or 80
        port = start_proxy(port, latency_ms / 1000) if latency_ms else port
        yield Store(port, server["BUCKET"], server["ACCESS_KEY"], server["SECRET_KEY"])


def start_proxy(target: int, delay: float) -> int:
    """Forward a new loopback port to `target`, holding each HTTP request back for `delay` seconds."""

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(HOST, target)
        # Bytes that follow an answer begin the next request.
        answered = True

        async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal answered
            with contextlib.closing(sink), contextlib.suppress(ConnectionError):
                while chunk := await source.read(1 << 20):
                    if sink is to_server and answered:
                        await asyncio.sleep(delay)
                    answered = sink is to_client
                    sink.write(chunk)
                    await sink.drain()

        await asyncio.gather(forward(from_client, to_server), forward(from_server, to_client))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, HOST, 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])
