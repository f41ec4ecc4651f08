"""The short drill passes, and it can fail."""

import re
import sys

import pytest

from drill.audit import Check, inversions, repeated
from drill.faults import FAULTS
from harness import BUILD, ROOT
from harness.process import run


def drill(build, *options):
    return run([sys.executable, "-m", "drill", "--seed", 1, *options],
               {"PYTHONPATH": ROOT / "t", "HOOKWELL_TEST_BUILD": build},
               check=False, timeout=280)


@pytest.mark.timeout(300)
def test_every_kind_of_fault_is_survived():
    result = drill(BUILD, "--faults", len(FAULTS), "--events", 5000)
    assert result.returncode == 0, result.stdout + result.stderr
    for fault in FAULTS:
        assert re.search(rf"{fault.name} .* 1\n", result.stdout)


def test_a_build_that_acknowledges_before_committing_is_caught(stack):
    result = drill(BUILD / "early-ack", "--faults", 4, "--events", 1000,
                   "--only", "kill-copy", "--queues", "plain",
                   "--logs", stack.dir)
    assert result.returncode == 1
    assert re.search(r"accepted, but not stored +[1-9].* FAILED", result.stdout)


def test_the_audit_notices_repeats_inversions_and_having_seen_nothing():
    effects = [("a", 1), ("b", 9), ("a", 3), ("a", 2), ("b", 9)]
    assert repeated(effects) == [("b", 9)]
    assert inversions(effects) == [("a", 2)]
    assert not Check("anything", examined=0, wrong=[]).passed
