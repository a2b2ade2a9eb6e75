"""`keyberg ingest`, on a pipe that stays open."""

import json
import signal
import subprocess

import pyarrow as pa
import pytest


def start(warehouse, *flags):
    return warehouse.start("ingest", "t", "--key", "id", "--json", *flags, stdin=subprocess.PIPE)


def send(process, text):
    process.stdin.write(text)
    process.stdin.flush()


def commits(output):
    return [json.loads(line) for line in output.splitlines()]


def stored(warehouse):
    return {row["id"]: row["v"] for row in warehouse.scan("t").to_pylist()}


def test_a_trickle_is_committed_while_the_pipe_is_open(warehouse):
    with start(warehouse, "--commit-every", "50ms", "--delete-when", "op=D") as process:
        send(process, "id,v,op\na,1,U\n")
        first = json.loads(process.stdout.readline())
        assert first["retention"] == "keyberg.upkeep.keep-snapshots=1000"
        assert "v=long" in first["warnings"][0]
        assert stored(warehouse) == {"a": 1}
        send(process, "b,2,U\na,,D\nb,3,U\n")
        process.communicate()
    assert (process.returncode, stored(warehouse)) == (0, {"b": 3})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_commits_the_whole_records_that_were_read(warehouse, stop):
    rows = {f"key-{number}": number for number in range(20_000)}
    with start(warehouse, "--commit-every", "1h") as process:
        # More than a pipe holds, so that the process is reading, and then so much again of an unfinished record.
        send(process, "id,v\n" + "".join(f"{key},{v}\n" for key, v in rows.items()) + "x" * 200_000 + ",1")
        process.send_signal(stop)
        assert process.wait(60) == 0
        assert len(commits(process.stdout.read())) == 1
    assert stored(warehouse) == rows


def test_a_replay_after_a_kill_loads_each_line_once(warehouse):
    lines = [json.dumps({"id": number % 7, "v": number}) + "\n" for number in range(100)]
    with start(warehouse, "--writer", "w", "--commit-every", "50ms") as process:
        send(process, "".join(lines[:40]))
        assert json.loads(process.stdout.readline())["batch_id"] == "w:40"
        process.kill()
    replay = warehouse.run("ingest", "t", "--writer", "w", "--json", input="".join(lines))
    assert sum(commit["source_rows"] for commit in commits(replay.stdout)) == 60
    assert stored(warehouse) == {number % 7: number for number in range(100)}
    assert "no new rows" in warehouse.run("ingest", "t", "--writer", "w", input="".join(lines)).stdout
    other = warehouse.run("ingest", "t", "--writer", "w", input="".join(lines[::-1]), status=1)
    assert "another --writer" in other.stderr


def test_a_bad_line_stops_it_and_the_mended_input_goes_on(warehouse):
    with start(warehouse, "--writer", "w", "--commit-every", "50ms") as process:
        send(process, "id,v\na,1\n")
        process.stdout.readline()
        send(process, "b,x\nc,3\n")
        assert process.wait(60) == 1
        assert "stdin, line 3" in process.stderr.read()
    assert stored(warehouse) == {"a": 1}
    warehouse.run("ingest", "t", "--writer", "w", input="id,v\na,1\nb,2\nc,3\n")
    assert stored(warehouse) == {"a": 1, "b": 2, "c": 3}


def test_no_commit_overwrites_the_rejects_of_another(warehouse):
    for text in ("id,v\na,1\nb,x\n", "id,v\nc,3\n", "id,v\nd,y\n"):
        warehouse.run("ingest", "t", "--key", "id", "--types", "v=int", "--rejects", "bad.jsonl", input=text)
    rejected = [json.loads(path.read_text())["row"] for path in sorted(warehouse.home.glob("bad.jsonl.*"))]
    assert (rejected, stored(warehouse)) == (["b,x", "d,y"], {"a": 1, "c": 3})


def test_an_arrow_stream_is_deduplicated(warehouse):
    rows, sink = pa.table({"id": [1, 2, 1, 3], "v": [1, 2, 3, 4]}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows, max_chunksize=1)
    warehouse.run("ingest", "t", "--key", "id", "--dedup", input=sink.getvalue().to_pybytes(), text=False)
    assert stored(warehouse) == {1: 1, 2: 2, 3: 4}
