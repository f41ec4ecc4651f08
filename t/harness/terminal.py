"""Output for the people who run the demo, the drill and the benchmark."""

import os
import signal
import sys
from typing import Any, Callable, NoReturn, Sequence

BOLD, RED, GREEN = 1, 31, 32


def styled(text: str, style: int) -> str:
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\033[{style}m{text}\033[0m"
    return text


def heading(text: str) -> None:
    print("\n" + styled(text, BOLD))


def verdict(good: bool, yes: str = "ok", no: str = "FAILED") -> str:
    return styled(yes, GREEN) if good else styled(no, RED)


def table(rows: Sequence[Sequence[Any]], align: str) -> None:
    """`align` has a "<" or ">" for each column."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell)
              for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        print("  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width
                               in zip(row, align, widths)).rstrip())


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Runs a program so that Ctrl-C and SIGTERM both unwind it quietly."""
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
