"""A private Postgres, its databases, and PgBouncer."""

import collections
import contextlib
import functools
import itertools
import math
import os
import pwd
import signal
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg2
import psycopg2.errors

from . import builds, reaper
from .place import Place
from .process import Process, listening, run

_numbers = itertools.count(1)


def _unprivileged(folder: Path) -> dict[str, Any]:
    """Popen options for a server that refuses to run as root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid,
            "extra_groups": []}


@functools.cache
def _template(build: str | None) -> Path:
    """A data folder to copy: initdb is slow."""
    initdb = builds.program("initdb", build)
    folder = reaper.scratch() / f"initdb-{build}"
    folder.mkdir()
    run([initdb, "--no-sync", "--auth=trust", "--username=postgres",
         "--encoding=UTF8", "--locale=C.UTF-8", "data"],
        **_unprivileged(folder))
    return folder / "data"


@functools.cache
def _row_type(columns: tuple[str, ...]) -> type:
    return collections.namedtuple("Row", columns, rename=True)


def _query(url: str, statement: str, params: tuple[Any, ...]) -> list[Any]:
    # A connection a call: nothing goes stale when a test stops the server.
    with contextlib.closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement, params or None)
        if not cursor.description:
            return []
        make = _row_type(tuple(column.name for column in cursor.description))
        return [make(*(bytes(value) if isinstance(value, memoryview) else value
                       for value in row)) for row in cursor]


class Postgres(Process):
    """Each other keyword is a line of postgresql.conf.

    Without `fsync="on"` a commit still survives kill -9, though not a power
    cut. With `standby_of`, it is a read-only streaming standby.
    """

    stop_signal = signal.SIGINT
    # Unlike SIGKILL, this lets it remove its shared memory.
    halt_signal = signal.SIGQUIT

    def __init__(self, place: Place, *, build: str | None = None,
                 standby_of: "Postgres | None" = None,
                 **settings: Any) -> None:
        self.build = (standby_of.build if standby_of else
                      build or os.environ.get("HOOKWELL_TEST_POSTGRES"))
        server = builds.program("postgres", self.build)
        super().__init__(place, "postgres", [server, "-D", "data"])
        self.port = place.port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.options = _unprivileged(self.dir)
        if standby_of:
            run([builds.program("pg_basebackup", self.build), "--no-sync",
                 "--checkpoint=fast", "--write-recovery-conf", "-D", "data",
                 "-d", standby_of.url], **self.options)
        else:
            run(["cp", "-a", _template(self.build), "data"], **self.options)
        settings = {"listen_addresses": "127.0.0.1", "port": self.port,
                    "unix_socket_directories": self.dir, "fsync": "off",
                    "dynamic_shared_memory_type": "mmap", "timezone": "UTC",
                    **settings}
        with (self.dir / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{k} = '{v}'\n" for k, v in settings.items())

    def ready(self) -> bool:
        try:
            return bool(self.sql("SELECT 1"))
        except psycopg2.OperationalError:
            return False

    def sql(self, statement: str, *params: Any) -> list[Any]:
        """As the superuser, in the database "postgres"."""
        return _query(self.url, statement, params)

    def role(self, options: str = "") -> str:
        """Creates a role that may log in, and returns its name."""
        name = f"role_{next(_numbers)}"
        self.sql(f"CREATE ROLE {name} LOGIN {options}")
        return name

    def database(self, options: str = "") -> "Database":
        """Owned by a new role that is no superuser."""
        name, owner = f"db_{next(_numbers)}", self.role()
        self.sql(f"CREATE DATABASE {name} OWNER {owner} {options}")
        return Database(self, name, owner)

    def set_clock(self, now: str) -> None:
        """Restarts it, with its clock running on from an ISO 8601 time."""
        ahead = datetime.fromisoformat(now).timestamp() - time.time()
        self.stop()
        self.env.update(LD_PRELOAD="/usr/$LIB/faketime/libfaketime.so.1",
                        FAKETIME=f"{math.ceil(ahead):+}",
                        FAKETIME_DONT_FAKE_MONOTONIC=1,
                        FAKETIME_DISABLE_SHM=1)
        self.start()

    def promote(self) -> None:
        self.sql("SELECT pg_promote()")

    def close(self) -> None:
        self.stop_signal = self.halt_signal
        self.stop()


class Database:
    """Rows are named tuples, and bytea comes as bytes."""

    def __init__(self, server: Postgres, name: str, owner: str) -> None:
        self.server = server
        self.name = name
        self.owner = owner
        self.port = server.port
        self.url = self.url_for()

    def url_for(self, *, port: int = 0, user: str = "") -> str:
        """Through a proxy, pooler or standby, or as another role."""
        return (f"postgresql://{user or self.owner}@127.0.0.1:"
                f"{port or self.port}/{self.name}")

    def sql(self, statement: str, *params: Any) -> list[Any]:
        return _query(self.url, statement, params)

    def admin(self, statement: str, *params: Any) -> list[Any]:
        """As the superuser."""
        return _query(self.url_for(user="postgres"), statement, params)

    def column(self, statement: str, *params: Any) -> list[Any]:
        return [row[0] for row in self.sql(statement, *params)]

    def value(self, statement: str, *params: Any) -> Any:
        """The first value, or None if there is no row."""
        return next(iter(self.column(statement, *params)), None)

    def count(self, rows: str = "hookwell.events", *params: Any) -> int:
        """Of "TABLE [WHERE ...]"; 0 until the drainer has made the table."""
        try:
            return self.value(f"SELECT count(*) FROM {rows}", *params)
        except psycopg2.errors.UndefinedTable:
            if rows.startswith("hookwell."):
                return 0
            raise

    def connect(self) -> Any:
        """A psycopg2 connection, for holding a transaction open."""
        return psycopg2.connect(self.url)

    def drop(self) -> None:
        self.server.sql(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")


class PgBouncer(Process):
    """In transaction mode. Each keyword is a line of pgbouncer.ini."""

    def __init__(self, place: Place, database: Database,
                 **settings: Any) -> None:
        super().__init__(place, "pgbouncer",
                         [builds.program("pgbouncer"), "pgbouncer.ini"])
        self.port = place.port()
        self.url = database.url_for(port=self.port)
        self.options = _unprivileged(self.dir)
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port,
                    "unix_socket_dir": "", "auth_type": "any",
                    "pool_mode": "transaction", "server_round_robin": 1,
                    **settings}
        conf = self.dir / "pgbouncer.ini"
        conf.write_text(
            f"[databases]\n{database.name} = host=127.0.0.1 "
            f"port={database.port} user={database.owner}\n[pgbouncer]\n"
            + "".join(f"{k} = {v}\n" for k, v in settings.items()))
        conf.chmod(0o644)

    def ready(self) -> bool:
        return listening(self.port)

    def close(self) -> None:
        self.kill()
