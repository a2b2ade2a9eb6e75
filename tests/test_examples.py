"""The services in examples/rust, which `tools/test` builds."""

import contextlib
import socket
import subprocess
import time

from support.warehouse import TARGET


@contextlib.contextmanager
def running(name, *words):
    command = [TARGET / "debug/examples" / name, *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def last_number(line):
    return int(line.split()[-1])


def test_what_the_service_has_confirmed_outlives_it(warehouse):
    with running("service", warehouse.location) as service:
        port = int(service.stdout.readline().rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as client, client.makefile() as answers:
            client.sendall(b"set apple 120\nset apple 90\nget apple\nget pear\n")
            assert [answers.readline().strip() for _ in range(4)] == ["ok", "ok", "90", "none"]
    assert warehouse.scan("shop.prices").select(["product", "cents"]).to_pylist() == [{"product": "apple", "cents": 90}]


def test_messages_are_loaded_once_across_kills(warehouse):
    loaded = 0
    for delay in (0, 0.03, 0.07, 0.11, 0.15):
        with running("exactly_once", warehouse.location, "1000000") as loader:
            assert last_number(loader.stdout.readline()) == loaded
            confirmed = [loader.stdout.readline()]
            time.sleep(delay)
            loader.kill()
            confirmed += loader.stdout.readlines()
        loaded = warehouse.json("info", "shop.payments")["batch_ids"]["payments-0"] + 1
        assert last_number(confirmed[-1]) < loaded
        assert len(warehouse.scan("shop.payments")) == 10 * loaded
    with running("exactly_once", warehouse.location, str(loaded + 20)) as loader:
        assert loader.stdout.readlines()[-1] == "read 200 rows, inserted 200\n"
    assert sorted(warehouse.scan("shop.payments")["payment_id"].to_pylist()) == list(range(10 * loaded + 200))
