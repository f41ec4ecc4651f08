"""Where the programs under test, and the servers around them, are."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANITIZED = not os.environ.get("HOOKWELL_TEST_PLAIN")
PLAIN_BUILD = ROOT / "build"
BUILD = Path(os.environ.get("HOOKWELL_TEST_BUILD")
             or (PLAIN_BUILD / "sanitize" if SANITIZED else PLAIN_BUILD))
OPTIONAL = Path(os.environ.get("HOOKWELL_TEST_SERVERS", "/opt/hookwell-test"))


class MissingBuild(Exception):
    """An optional server is not installed; the test that wants it skips."""


def program(name: str, build: str | None = None) -> str:
    """The system's `name`, or that of an optional build such as "redis8"."""
    if build:
        path = OPTIONAL / build / "bin" / name
        if not path.exists():
            raise MissingBuild(f"{path} is not installed")
        return str(path)
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*map(str, postgres), os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=":".join(folders))
    if not found:
        raise FileNotFoundError(f"{name} is not installed: run `make packages`")
    return found


def nginx() -> str:
    return os.environ.get("HOOKWELL_TEST_NGINX") or program("nginx")


@functools.cache
def asan_runtime(module: Path) -> str:
    """What an ordinary nginx must preload for this module; may be empty."""
    linked = subprocess.run(["ldd", module], capture_output=True, text=True)
    found = re.search(r"=> (\S*libasan\S*)", linked.stdout)
    return found[1] if found else ""
