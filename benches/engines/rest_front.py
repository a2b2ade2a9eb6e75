"""The few Iceberg REST calls that DuckDB makes, in front of a PyIceberg catalog: it writes Iceberg no other way."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pyiceberg.table import CommitTableRequest, Table


def serve(table: Table) -> str:
    """Serve one table on a loopback port until the process ends, and return the URL."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body: dict[str, object]) -> None:
            data = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        def do_GET(self) -> None:
            if "/tables/" in self.path:
                metadata = json.loads(table.metadata.model_dump_json())
                self.reply({"metadata-location": table.metadata_location, "metadata": metadata})
            else:
                self.reply({"defaults": {}, "overrides": {}})

        do_HEAD = do_GET

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            *namespace, name = table.name()
            request = CommitTableRequest.model_validate(body | {"identifier": {"namespace": namespace, "name": name}})
            done = table.catalog.commit_table(table, request.requirements, request.updates)
            # Nobody else commits, so reads need not go to the store.
            table.metadata, table.metadata_location = done.metadata, done.metadata_location
            self.do_GET()

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
