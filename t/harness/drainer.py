"""The hookwell binary."""

import signal
import textwrap
from pathlib import Path
from typing import Any, Sequence

from . import builds
from .place import Place
from .process import Env, Process, Result, run


def _write_config(path: Path, config: str | bytes) -> None:
    """Text may be indented like the test around it; bytes stay exact."""
    if isinstance(config, str):
        config = textwrap.dedent(config).removeprefix("\n").encode()
    path.write_bytes(config)


class Drainer(Process):
    """A command left running. Its log holds stdout and stderr."""

    def __init__(self, place: Place, argv: Sequence[Any], env: Env,
                 config: str | bytes | None) -> None:
        super().__init__(place, "hookwell", argv, env)
        self.config_path = self.dir / "hookwell.conf"
        if config is not None:
            _write_config(self.config_path, config)
            self.argv += ["-c", self.config_path]

    def reload(self, config: str | bytes) -> None:
        _write_config(self.config_path, config)
        self.signal(signal.SIGHUP)


class Hookwell:
    """Runs commands with REDIS_URL and DATABASE_URL set.

    `redis` and `database` are URLs, or anything that has one. `config` is
    the text of a file for -c. A None in `env` unsets that variable.
    """

    def __init__(self, place: Place, redis: Any = None, database: Any = None,
                 build: Path = builds.BUILD) -> None:
        self.program = build / "hookwell"
        self._place = place
        # PGHOST keeps libpq away from the machine's own server.
        self.env = {"REDIS_URL": getattr(redis, "url", redis),
                    "DATABASE_URL": getattr(database, "url", database),
                    "PGHOST": place.dir}

    def run(self, *words: Any, config: str | bytes | None = None,
            env: Env = {}, **options: Any) -> Result:
        """To the end. Options: check=False, stdin=, timeout=."""
        __tracebackhide__ = True
        argv = [self.program, *words]
        if config is not None:
            argv += ["-c", self._place.folder("run") / "hookwell.conf"]
            _write_config(argv[-1], config)
        return run(argv, {**self.env, **env}, cwd=self._place.dir, **options)

    def drain(self, config: str | bytes | None = None,
              **options: Any) -> Result:
        """hookwell drain --until-empty"""
        __tracebackhide__ = True
        return self.run("drain", "--until-empty", config=config, **options)

    def start(self, *words: Any, config: str | bytes | None = None,
              env: Env = {}) -> Drainer:
        """In the background; the command is `drain` unless given."""
        return Drainer(self._place, [self.program, *(words or ["drain"])],
                       {**self.env, **env}, config).start()
