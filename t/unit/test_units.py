"""Runs the cmocka programs, which `make units` builds."""

from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.process import run

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    assert "[       OK ]" in run([BUILD / "unit" / name], cwd=ROOT).stdout
