"""A child process with a log, which cannot outlive the run."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from . import reaper
from .place import Place
from .waiting import PATIENCE, eventually

Env = Mapping[str, Any]

SANITIZER_REPORT = r"\w+Sanitizer|: runtime error: "
CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE,
           -signal.SIGILL, -signal.SIGPIPE}


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str

    def json(self) -> Any:
        return json.loads(self.stdout)


def spawn(argv: Sequence[Any], env: Env, halt: int = signal.SIGKILL,
          **options: Any) -> subprocess.Popen:
    """Starts a process group. A None in `env` leaves that variable unset.

    Almost nothing is inherited: the caller's own DATABASE_URL or proxy
    must not reach a program under test.
    """
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8",
           "UBSAN_OPTIONS": "print_stacktrace=1", **env}
    child = subprocess.Popen(
        [str(word) for word in argv], start_new_session=True,
        env={k: str(v) for k, v in env.items() if v is not None}, **options)
    reaper.watch(child.pid, halt)
    return child


def bury(child: subprocess.Popen) -> None:
    """Ends whatever is left of the group that `spawn` started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    reaper.forget(child.pid)


def run(argv: Sequence[Any], env: Env = {}, *, stdin: str | bytes = b"",
        check: bool = True, timeout: float = 2 * PATIENCE,
        **options: Any) -> Result:
    """Runs to the end. A crash or sanitizer report fails even unchecked."""
    __tracebackhide__ = True
    pipe = subprocess.PIPE
    child = spawn(argv, env, stdin=pipe, stdout=pipe, stderr=pipe, **options)
    try:
        output = child.communicate(
            stdin.encode() if isinstance(stdin, str) else stdin, timeout)
    except subprocess.TimeoutExpired as late:
        said = (late.stderr or b"").decode(errors="replace")
        raise AssertionError(f"{late}\n{said}") from None
    finally:
        bury(child)
    result = Result(child.returncode,
                    *(text.decode(errors="replace") for text in output))
    if (result.returncode in CRASHES or (check and result.returncode)
            or re.search(SANITIZER_REPORT, result.stderr)):
        raise AssertionError(f"{' '.join(child.args)} exited with "
                             f"{result.returncode}:\n"
                             f"{result.stdout[-2000:]}{result.stderr}")
    return result


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stat(pid: int | str) -> list[str]:
    """/proc/PID/stat from the state on; empty if the process is gone."""
    try:
        text = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return []
    return text.rpartition(")")[2].split()


def running(pid: int) -> bool:
    return stat(pid)[:1] not in ([], ["Z"])


class Process:
    """Can be stopped, killed, frozen and started again, on one log."""

    stop_signal = signal.SIGTERM
    halt_signal = signal.SIGKILL
    forbidden = SANITIZER_REPORT

    def __init__(self, place: Place, name: str, argv: Sequence[Any] = (),
                 env: Env = {}) -> None:
        self.dir = place.folder(name)
        self.log_path = self.dir / "log"
        self.log_path.touch()
        self.argv = list(argv)
        self.env = dict(env)
        self.options: dict[str, Any] = {"cwd": self.dir}
        self.returncode: int | None = None
        self._child: subprocess.Popen | None = None
        self._allowed: list[str] = []
        place.logs.append(self.log_path)
        place.callback(self.close)

    @property
    def pid(self) -> int:
        assert self._child, f"{self.dir.name} is not running"
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def ready(self) -> bool:
        return True

    def start(self) -> Any:
        assert not self.alive, f"{self.dir.name} is already running"
        self.wait()
        with self.log_path.open("ab") as log:
            self._child = spawn(self.argv, self.env, self.halt_signal,
                                stdin=subprocess.DEVNULL, stdout=log,
                                stderr=log, **self.options)
        self._while_alive(self.ready, "start")
        return self

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def wait(self, timeout: float = PATIENCE) -> int | None:
        """Waits for the exit, and returns its status."""
        if self._child:
            self.returncode = self._child.wait(timeout)
            bury(self._child)
            self._child = None
        assert self.returncode not in CRASHES, (
            f"{self.dir.name} died of signal {-self.returncode}")
        return self.returncode

    def stop(self, timeout: float = PATIENCE) -> int | None:
        """Asks politely, and returns the exit status."""
        if self.alive:
            self.thaw()
            self.signal(self.stop_signal)
        return self.wait(timeout)

    def kill(self) -> None:
        """kill -9, of its children too."""
        if self.alive:
            # Stopped first, so that it cannot replace a child.
            self.signal(signal.SIGSTOP)
            family = self._signal_family(signal.SIGKILL)
            eventually(lambda: not any(map(running, family)))
        self.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        # Stopped first, so that no new child escapes.
        self.signal(signal.SIGSTOP)
        family = self._signal_family(signal.SIGSTOP)
        eventually(lambda: all(stat(pid)[:1] in ([], ["T"], ["Z"])
                               for pid in family))

    def thaw(self) -> None:
        self._signal_family(signal.SIGCONT)

    def children(self) -> list[int]:
        parent = [str(self.pid)]
        return [int(pid) for pid in os.listdir("/proc")
                if pid.isdigit() and stat(pid)[1:2] == parent]

    def cpu_seconds(self) -> float:
        """Used so far, its children's included."""
        ticks = sum(int(field) for pid in [self.pid, *self.children()]
                    for field in stat(pid)[11:15])
        return ticks / os.sysconf("SC_CLK_TCK")

    def memory(self, field: str = "VmRSS") -> int:
        """Bytes of its largest process; "VmHWM" gives the peak."""
        texts = [Path(f"/proc/{pid}/status").read_text()
                 for pid in [self.pid, *self.children()]]
        sizes = re.findall(rf"{field}:\s*(\d+)", "".join(texts))
        return max(map(int, sizes)) * 1024

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_log(self, pattern: str, timeout: float = PATIENCE) -> re.Match:
        __tracebackhide__ = True
        return eventually(lambda: re.search(pattern, self.log()),
                          timeout=timeout,
                          what=f"{pattern!r} in {self.dir.name}'s log")

    def allow(self, pattern: str) -> None:
        """Lets matching lines pass which would otherwise fail the test."""
        self._allowed.append(pattern)

    def close(self) -> None:
        __tracebackhide__ = True
        try:
            # A clean exit is when leaks and sockets left open are reported.
            self.stop(timeout=3)
        except subprocess.TimeoutExpired:
            self.kill()
        lines = self.log().splitlines()
        for number, line in enumerate(lines):
            if (re.search(self.forbidden, line)
                    and not any(re.search(ok, line) for ok in self._allowed)):
                raise AssertionError(f"{self.dir.name} logged:\n"
                                     + "\n".join(lines[number:number + 60]))

    def _signal_family(self, number: int) -> list[int]:
        family = [*self.children(), self.pid]
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return family

    def _while_alive(self, done: Callable[[], Any], what: str) -> None:
        def probe() -> bool:
            if done():
                return True
            assert self.alive, (f"{self.dir.name} did not {what}:\n"
                                + self.log()[-4000:])
            return False

        eventually(probe, timeout=4 * PATIENCE,
                   what=f"{self.dir.name} to {what}")
