"""Folders and ports that are ours alone."""

import contextlib
import itertools
import random
import shutil
import socket
from pathlib import Path

from . import reaper

# Below the kernel's ephemeral range, so that no outgoing connection takes a
# stopped server's port, and clear of every server's default.
PORTS = range(20000, 26000)
_numbers = itertools.count(1)
_unseeded = random.SystemRandom()


class Place(contextlib.ExitStack):
    """Hands out resources, and gives them up in reverse order on exit."""

    def __init__(self) -> None:
        super().__init__()
        self.dir = reaper.scratch() / str(next(_numbers))
        self.dir.mkdir()
        self.dir.chmod(0o755)
        self.callback(shutil.rmtree, self.dir, ignore_errors=True)
        # Given up last, when nothing of ours listens on them or dials them.
        self._ports = self.enter_context(contextlib.ExitStack())
        self.logs: list[Path] = []

    def folder(self, name: str) -> Path:
        path = self.dir / f"{name}-{next(_numbers)}"
        path.mkdir()
        return path

    def file(self, name: str, content: str | bytes) -> Path:
        path = self.dir / name
        path.write_bytes(content.encode() if isinstance(content, str)
                         else content)
        return path

    def port(self) -> int:
        """A free loopback port that no parallel run will be given."""
        for port in _unseeded.sample(PORTS, 200):
            # An abstract socket is a machine-wide lock that dies with us.
            lock = socket.socket(socket.AF_UNIX)
            try:
                lock.bind(f"\0hookwell-test-port-{port}")
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", port))
            except OSError:
                lock.close()
                continue
            self._ports.enter_context(lock)
            return port
        raise OSError(f"no free port in {PORTS}")
