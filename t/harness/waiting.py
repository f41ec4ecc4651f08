"""Polling with a deadline."""

import time
from typing import Any, Callable

PATIENCE = 30.0
_TRUTHY = object()


def eventually(probe: Callable[[], Any], equals: Any = _TRUTHY, *,
               timeout: float = PATIENCE, what: str = "",
               ignore: Any = ()) -> Any:
    """Polls until `probe()` is true, or equals `equals`, and returns it.

    An exception of a class in `ignore` means "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        try:
            value = probe()
            if value if equals is _TRUTHY else value == equals:
                return value
        except ignore as error:
            value = error
        if time.monotonic() > deadline:
            wanted = "" if equals is _TRUTHY else f", not {equals!r}"
            raise AssertionError(f"waited {timeout:g} s for "
                                 f"{what or 'a condition'}: "
                                 f"it is {value!r}{wanted}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
