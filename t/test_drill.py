"""The short drill passes, and it can fail."""

import re
import sys

import pytest

from drill.audit import Check, inversions, repeated
from drill.faults import FAULTS
from drill.liveness import longest_calm
from harness import BUILD, ROOT
from harness.process import run
from harness.release import release_build


def drill(build, *options):
    return run([sys.executable, "-m", "drill", "--seed", 1, *options],
               {"PYTHONPATH": ROOT / "t", "HOOKWELL_TEST_BUILD": build},
               check=False, timeout=280)


@pytest.mark.timeout(300)
def test_every_kind_of_fault_is_survived():
    # Twice the usual bound, since other tests compete for the processors.
    result = drill(BUILD, "--faults", len(FAULTS), "--events", 5000,
                   "--bound", 40)
    assert result.returncode == 0, result.stdout + result.stderr
    for fault in FAULTS:
        assert re.search(rf" {fault.name} .* 1\n", result.stdout)


def test_a_build_that_acknowledges_before_committing_is_caught(stack):
    result = drill(BUILD / "early-ack", "--faults", 4, "--events", 1000,
                   "--only", "kill-copy", "--queues", "plain", "--bad",
                   "--logs", stack.dir)
    assert result.returncode == 1
    assert re.search(r"accepted, but not stored +[1-9].* FAILED", result.stdout)


def test_a_release_that_starves_good_events_is_caught(stack):
    """0.1.0 takes a run of rejections for an outage, and waits it out."""
    result = drill(BUILD, "--drainer", release_build(), "--faults", 16,
                   "--events", 1, "--only", "flood", "--queues", "unkeyed",
                   "--bad", "receiver.rejected", "--bound", 4,
                   "--logs", stack.dir)
    assert result.returncode == 1
    # A few may be late in any build, if the machine is slow enough.
    late = re.search(r"good events that waited .*\) +([\d,]+)", result.stdout)
    assert int(late[1].replace(",", "")) >= 100, result.stdout


def test_only_a_fault_excuses_a_wait():
    faults = [(0, 1), (4, 10), (12, 13), (30, 31)]
    assert longest_calm(2, 14, faults) == 2
    assert longest_calm(5, 9, faults) == 0
    assert longest_calm(5, 20, faults) == 7
    assert longest_calm(5, 32, faults) == 17
    assert longest_calm(5, 32, []) == 27


def test_the_audit_notices_repeats_inversions_and_having_seen_nothing():
    effects = [("a", 1), ("b", 9), ("a", 3), ("a", 2), ("b", 9)]
    assert repeated(effects) == [("b", 9)]
    assert inversions(effects) == [("a", 2)]
    assert not Check("anything", examined=0, wrong=[]).passed
