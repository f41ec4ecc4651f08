"""A private nginx with the module loaded."""

import os
import signal
import socket
from pathlib import Path
from typing import Any, Iterable, Sequence

from . import builds, client
from .client import Body, Headers, Reply
from .place import Place
from .process import SANITIZER_REPORT, Env, Process, Result, listening, run
from .tls import Certificate

CONF = """\
{modules}
daemon off;
{user}
pid nginx.pid;
error_log stderr {log_level};
worker_processes {workers};
{main}
events {{
    worker_connections {connections};
}}
http {{
    access_log off;
    {temp_paths}
    {redis}
    {timeout}
    {http}
    server {{
        listen 127.0.0.1:{port} {listen};
        {tls}
        {server}
    }}
}}
"""
TEMP_PATHS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx(Process):
    """`server`, `http` and `main` are text for those contexts.

    `redis` is a URL, or anything that has one. `listen` adds parameters to
    that directive, such as "http2". `modules` are loaded before ours, and
    ours is not when `build` is None. Relative paths start in `dir`.
    `timeout` is hookwell_timeout unless the text sets it. It is long, so that
    a stall refuses nothing; None leaves the module's default.
    """

    stop_signal = signal.SIGQUIT
    forbidden = SANITIZER_REPORT + r"|\[alert\]|\[emerg\]"

    def __init__(self, place: Place, server: str = "", *, http: str = "",
                 main: str = "", redis: Any = None, workers: int = 1,
                 connections: int = 1024, listen: str = "",
                 log_level: str = "info", tls: Certificate | None = None,
                 modules: Sequence[str | Path] = (), env: Env = {},
                 timeout: str | None = "20s",
                 build: Path | None = builds.BUILD) -> None:
        super().__init__(place, "nginx", env=env)
        self.port = place.port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.conf_path = self.dir / "nginx.conf"
        self.argv = [builds.nginx(), "-p", self.dir, "-e", "stderr",
                     "-c", self.conf_path]
        self._ca = tls and tls.ca
        if build:
            ours = build / "ngx_http_hookwell_module.so"
            modules = [*modules, ours]
            # nginx leaves its own memory for exit() to free.
            self.env = {"ASAN_OPTIONS": "detect_leaks=0:detect_odr_violation=0",
                        "LD_PRELOAD": builds.asan_runtime(ours), **env}
            # Never the module's default, which is the machine's own Redis.
            redis = redis or f"redis://127.0.0.1:{place.port()}"
        self._parts = dict(
            modules="\n".join(f"load_module {path};" for path in modules),
            user="user root;" if os.geteuid() == 0 else "",
            temp_paths=" ".join(f"{name}_temp_path {name};"
                                for name in TEMP_PATHS),
            tls=f"ssl_certificate {tls.cert}; ssl_certificate_key {tls.key};"
            if tls else "",
            listen=f"ssl {listen}" if tls else listen, port=self.port,
            http=http, main=main, redis=redis, workers=workers,
            connections=connections, log_level=log_level,
            timeout=build and timeout)
        self.configure(server)

    def configure(self, server: str | None = None, **parts: Any) -> None:
        """Rewrites nginx.conf with these parts replaced."""
        self._parts.update(parts, **{} if server is None
                           else {"server": server})
        parts = dict(self._parts)
        url = getattr(parts["redis"], "url", parts["redis"])
        wanted = url and "hookwell_redis" not in parts["http"]
        parts["redis"] = f'hookwell_redis "{url}";' if wanted else ""
        wanted = parts["timeout"] and "hookwell_timeout" not in parts["http"]
        parts["timeout"] = (f"hookwell_timeout {parts['timeout']};"
                            if wanted else "")
        self.conf_path.write_text(CONF.format(**parts))

    def test(self) -> Result:
        """nginx -t"""
        return run([*self.argv, "-t"], self.env, check=False, cwd=self.dir)

    def ready(self) -> bool:
        return self._staffed() and listening(self.port)

    def workers(self) -> list[int]:
        """The pids of those that accept requests."""
        def title(pid: int) -> bytes:
            try:
                return Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0 ")
            except OSError:
                return b""

        return [pid for pid in self.children()
                if title(pid) == b"nginx: worker process"]

    def reload(self, server: str | None = None, **parts: Any) -> None:
        """Returns once only new workers accept; old ones may linger."""
        if server is not None or parts:
            self.configure(server, **parts)
        old = set(self.workers())
        self.signal(signal.SIGHUP)
        self._while_alive(lambda: self._staffed(without=old), "reload")

    def kill_worker(self) -> None:
        """kill -9 of one worker, which the master replaces."""
        pid = self.workers()[0]
        self.allow(f"worker process {pid} exited on signal 9")
        os.kill(pid, signal.SIGKILL)
        self._while_alive(lambda: self._staffed(without={pid}),
                          "replace a worker")

    def _staffed(self, without: Iterable[int] = ()) -> bool:
        """Every worker, or the next reload would take a late one for new."""
        now = set(self.workers())
        return len(now) >= self._parts["workers"] and now.isdisjoint(without)

    def connect(self) -> socket.socket:
        return client.connect(self.port)

    def request(self, method: str, path: str, body: Body = None,
                headers: Headers = {}) -> Reply:
        return client.request(self.port, method, path, body, headers, self._ca)

    def get(self, path: str, headers: Headers = {}) -> Reply:
        return self.request("GET", path, None, headers)

    def post(self, path: str, body: Body = b"", headers: Headers = {}) -> Reply:
        return self.request("POST", path, body, headers)

    def post_http2(self, path: str, body: bytes = b"",
                   headers: Headers = {}) -> Reply:
        """Needs listen="http2"."""
        return client.post_http2(self.port, path, body, headers)
