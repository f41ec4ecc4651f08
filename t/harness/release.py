"""Release 0.1.0, which tests upgrade from and run beside today's build."""

import os
from pathlib import Path

from .builds import PLAIN_BUILD, MissingBuild


def release_build() -> Path:
    """For `stack.hookwell(redis, db, build=...)`; the source is above it."""
    folder = Path(os.environ.get("HOOKWELL_TEST_RELEASE")
                  or PLAIN_BUILD / "0.1.0/build").resolve()
    if not (folder / "hookwell").exists():
        raise MissingBuild(f"release 0.1.0 is not built in {folder}: run "
                           "`make old-release` in a clone with its history")
    return folder
