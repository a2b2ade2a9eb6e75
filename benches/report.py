"""Show saved runs as Markdown tables, and draw keyberg's ratios."""

import argparse
import json
from pathlib import Path
from typing import Any

from chart import Bar, draw

Result = dict[str, Any]
OTHER_FIGURES = {"peak_mb": "peak MB", "disk_mb": "disk MB", "scan_seconds": "scan", "result": "result"}


def by_run(results: list[Result]) -> dict[str, dict[str, Result]]:
    """The latest result of each engine in each run."""
    runs: dict[str, dict[str, Result]] = {}
    for result in results:
        runs.setdefault(result["run"], {})[result["engine"]] = result
    return runs


def fastest_duckdb(run: dict[str, Result], engine: str, step: str) -> float | None:
    """The time to beat. A load is compared only with forms that write the same hash columns."""
    rivals = [
        result
        for name, result in run.items()
        if name.startswith("duck")
        and result["result"] != "WRONG"
        and step in result.get("seconds", {})
        and (step != "load" or name.endswith(":plain") == engine.endswith(":plain"))
    ]
    return min((result["seconds"][step] for result in rivals), default=None)


def bars(run: dict[str, Result], engine: str) -> list[Bar]:
    """An engine's steps that DuckDB did too, if its result was right."""
    times = run[engine]["seconds"] if run[engine]["result"] == "right" else {}
    return [Bar(step, ours, best) for step, ours in times.items() if (best := fastest_duckdb(run, engine, step))]


def table(header: list[str], rows: list[list[object]]) -> str:
    """A Markdown table whose numbers have three significant digits or none after the point."""

    def cell(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) and value < 100 else "" if value is None else f"{value}"

    lines: list[list[object]] = [[*header], ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in lines)


def times_table(run: dict[str, Result]) -> str:
    """Seconds for each engine, then keyberg's ratios."""
    steps = list(dict.fromkeys(step for result in run.values() for step in result.get("seconds", {})))
    rows: list[list[object]] = [
        [name, *map(result.get("seconds", {}).get, steps), *map(result.get, OTHER_FIGURES)]
        for name, result in run.items()
    ]
    for name in run:
        if name.startswith("keyberg") and (ratios := {bar.step: f"**{bar.ratio:.1f}x**" for bar in bars(run, name)}):
            rows.append([f"**{name} against the fastest DuckDB**", *map(ratios.get, [*steps, *OTHER_FIGURES])])
    return table(["engine", *steps, *OTHER_FIGURES.values()], rows)


def traffic_table(run: dict[str, Result]) -> str:
    """Requests and bytes, for runs on a store."""
    rows: list[list[object]] = [
        [name, step, used["requests"], used["bytes_read"] >> 10, used["bytes_written"] >> 10]
        for name, result in run.items()
        for step, used in result.get("traffic", {}).items()
    ]
    return "\n" + table(["engine", "step", "requests", "KiB read", "KiB written"], rows) if rows else ""


def markdown(results: list[Result]) -> str:
    """The tables of every run."""
    runs = by_run(results).items()
    return "\n".join(f"Seconds for {title}:\n\n{times_table(run)}{traffic_table(run)}" for title, run in runs)


def main() -> None:
    """Print the tables of a saved file."""
    parser = argparse.ArgumentParser(prog="tools/bench --report", description=__doc__)
    parser.add_argument("saved", type=Path, help="a file written by --save")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the first run in")
    options = parser.parse_args()
    results = [json.loads(line) for line in options.saved.read_text().splitlines()]
    print(markdown(results))
    if options.chart:
        title, run = next(iter(by_run(results).items()))
        if "keyberg" not in run or not bars(run, "keyberg"):
            parser.error("a chart needs right results from keyberg and from DuckDB")
        options.chart.write_text(draw(title, bars(run, "keyberg")))


if __name__ == "__main__":
    main()
