"""Cleans up after a run, however it ends.

The run starts this file as a process and lists on its stdin what it owns:
"+ PID SIGNAL" for a process group, "- PID" once that is gone. The pipe
closes when the run dies, even of kill -9.
"""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path


@functools.cache
def scratch() -> Path:
    """This run's folder. Postgres, run as another user, can enter it."""
    folder = Path(tempfile.mkdtemp(prefix="hookwell-"))
    folder.chmod(0o711)
    _reaper(folder)
    return folder


def watch(group: int, halt: int) -> None:
    _reaper(scratch()).stdin.write(b"+ %d %d\n" % (group, halt))


def forget(group: int) -> None:
    _reaper(scratch()).stdin.write(b"- %d\n" % group)


@functools.cache
def _reaper(folder: Path) -> subprocess.Popen:
    reaper = subprocess.Popen(
        [sys.executable, "-IS", __file__, folder], stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, bufsize=0,
        start_new_session=True)
    atexit.register(reaper.communicate)
    return reaper


def _reap(folder: str) -> None:
    groups = {}
    for line in sys.stdin:
        sign, group, *halt = line.split()
        if sign == "+":
            groups[int(group)] = int(halt[0])
        else:
            groups.pop(int(group), None)
    for group, number in groups.items():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, number)
            os.killpg(group, signal.SIGCONT)
    # A dying server may still create a file.
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    _reap(sys.argv[1])
