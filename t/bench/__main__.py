"""Runs Hookwell and its peers in turn, and compares their medians."""

import argparse
import os
import resource
import statistics
import time
from pathlib import Path

from harness import BUILD, Stack
from harness.terminal import exit_with, heading, table, verdict

from . import chart
from .accepting import Figures
from .scenarios import CHARTED, DEFAULT, ROWS, UNITS, Row, Trial

# A trial that failed its checks has no entry.
Results = dict[Trial, list[Figures]]


def select(name: str) -> list[Row]:
    rows = [row for row in ROWS
            if name == "all" or f"{row.name}.".startswith(f"{name}.")]
    if not rows:
        raise argparse.ArgumentTypeError(
            f"{name} is not one of: all " + " ".join(row.name for row in ROWS))
    return rows


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench", description=__doc__)
    parser.add_argument("only", nargs="*", type=select, default=[DEFAULT],
                        help='"all", or names; "shape" takes "shape.tls" too')
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=float, default=1,
                        help="multiplies every count and duration")
    parser.add_argument("--chart", type=Path, default=BUILD / "bench.svg")
    return parser.parse_args()


def shown(value: float, figure: str) -> str:
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f}{UNITS[figure]}"


def measure(rows: list[Row], rounds: int, size: float) -> Results:
    # Each trial goes by the first row that needs it.
    needed: dict[Trial, Row] = {}
    for row in rows:
        for trial in filter(None, (row.ours, row.base)):
            needed.setdefault(trial, row)
    results: Results = {trial: [] for trial in needed}
    for turn in range(rounds):
        heading(f"Round {turn + 1} of {rounds}")
        # Back and forth, so that a drifting machine favours nobody.
        for trial in list(results)[::-1 if turn % 2 else 1]:
            if trial.once and turn:
                continue
            row, began = needed[trial], time.monotonic()
            try:
                with Stack() as stack:
                    figures = trial.function(stack, size, **dict(trial.options))
                results[trial].append(figures)
                said = shown(figures[row.figure], row.figure)
            except Exception as error:  # The other trials are still of use.
                del results[trial]
                said = f"{verdict(False)}: {type(error).__name__}: {error}"
            print(f"  {row.name:<26}{trial.label:<12}{said:>12}"
                  f"  ({time.monotonic() - began:.0f} s)")
    return results


def median(results: Results, trial: Trial, row: Row) -> float:
    return statistics.median(run[row.figure] for run in results[trial])


def line(results: Results, row: Row) -> list[str]:
    judged = median(results, row.ours, row)
    cells = [row.name, row.title, shown(judged, row.figure), "", "", "", "", ""]
    if row.base:
        theirs = median(results, row.base, row)
        judged /= theirs
        cells[3:6] = shown(theirs, row.figure), row.base.label, f"{judged:.2f}x"
    if row.target:
        sign, bound = row.target.split()
        met = judged >= float(bound) if sign == ">=" else judged <= float(bound)
        cells[6:] = (row.target + ("x" if row.base else UNITS[row.figure]),
                     verdict(met, "met", "missed"))
    return cells


def draw(results: Results, rows: list[Row], path: Path) -> None:
    groups: dict[str, dict[str, float]] = {}
    for row in rows:
        if row.name in CHARTED:
            groups.setdefault(row.title, {}).update({
                trial.label: median(results, trial, row)
                for trial in (row.ours, row.base)})
    if groups:
        path.write_text(chart.draw(groups))
        print(f"\nThe chart is in {path}")


def main() -> int:
    """Fails when a trial's events did not land, not when a target is missed."""
    args = options()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rows = [row for row in ROWS if any(row in some for some in args.only)]
    results = measure(rows, args.rounds, args.size)
    done = [row for row in rows
            if row.ours in results and (row.base or row.ours) in results]
    heading(f"Medians of {args.rounds} at size {args.size:g}, on "
            f"{os.cpu_count()} cores, with appendfsync always")
    table([("", "", "Hookwell", "beside", "", "ratio", "target", ""),
           *(line(results, row) for row in done)], "<<>><><<")
    draw(results, done, args.chart)
    return 0 if done == rows else 1


if __name__ == "__main__":
    exit_with(main)
