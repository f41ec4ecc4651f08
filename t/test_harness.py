"""The harness's own promises: a check that cannot fail proves nothing."""

import signal
import subprocess
import sys

import pytest

from harness import ROOT, Stack, client, eventually
from harness.process import run, running

PING = b"PING\r\n"


def test_eventually_gives_up_and_shows_the_last_value():
    with pytest.raises(AssertionError, match="it is 1, not 2"):
        eventually(lambda: 1, 2, timeout=0.01)


def test_an_nginx_alert_fails_the_run():
    with pytest.raises(AssertionError, match=r"\[alert\].*signal 9"):
        with Stack() as stack:
            edge = stack.nginx(build=None)
            run(["sh", "-c", f"kill -9 {edge.workers()[0]}"])
            edge.wait_log("exited on signal")


def test_a_sanitizer_report_fails_even_an_unchecked_command(stack):
    source = stack.file("bad.c", "int main(int n) { return n << 40 * n; }")
    run(["gcc", "-w", "-fsanitize=undefined", source], cwd=stack.dir)
    with pytest.raises(AssertionError, match="runtime error"):
        run([stack.dir / "a.out"], check=False)


def test_servers_die_with_a_killed_run():
    script = ("from harness import Stack\n"
              "stack = Stack()\n"
              "edge = stack.nginx(build=None)\n"
              "pids = edge.pid, *edge.workers(), stack.redis().pid\n"
              "print(*pids, flush=True)\n"
              "input()")
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT / "t",
                          stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as owner:
        pids = [int(pid) for pid in owner.stdout.readline().split()]
        assert [running(pid) for pid in pids] == [True] * 3
        owner.send_signal(signal.SIGKILL)
        eventually(lambda: not any(map(running, pids)))


def test_a_cut_after_a_command_loses_only_its_reply(stack, redis):
    proxy = stack.proxy(redis)
    proxy.trap("cut", b"INCR n\r\n")
    with client.connect(proxy.port) as connection:
        connection.sendall(b"INCR n\r\nINCRBY n 5\r\n")
        assert connection.recv(99) == b""
    eventually(lambda: redis.client.get("n"), b"1")


def test_a_frozen_connection_goes_on_from_its_byte(stack, redis):
    proxy = stack.proxy(redis)
    proxy.trap("freeze", 3, "down")
    with client.connect(proxy.port) as connection:
        connection.sendall(PING)
        assert connection.recv(99) == b"+PO"
        proxy.thaw()
        assert connection.recv(99) == b"NG\r\n"


def test_a_black_hole_takes_one_connection(stack, redis):
    proxy = stack.proxy(redis)
    trap = proxy.trap("black_hole", b"INCR", before=True)
    with client.connect(proxy.port) as lost, client.connect(proxy.port) as new:
        lost.sendall(b"INCR n\r\n")
        trap.wait()
        new.sendall(b"INCR n\r\n")
        assert new.recv(99) == b":1\r\n"
        assert proxy.passed == {"up": 8, "down": 4}
