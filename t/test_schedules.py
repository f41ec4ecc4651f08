"""Schedules. Only Postgres's clock is set, so the drainers' is years off."""

import pytest

from harness import eventually
from harness.events import effects, install_function


@pytest.fixture
def db(stack):
    return stack.postgres().database()


@pytest.fixture
def ticks_by(hookwell, db):
    """Runs a drainer at a time, and returns the times of all ticks so far."""
    def drain(now, config):
        db.server.set_clock(now)
        hookwell.drain(config)
        return [id.removeprefix("report:") for id in effects(db)]

    install_function(hookwell, db)
    return drain


def schedule(cron, more="", queue="jobs"):
    return (f"[queue {queue}]\napply = handle\n"
            f"[schedule report]\nqueue = {queue}\ncron = {cron}\n{more}")


@pytest.mark.parametrize("missed, ticks", [("once", 1), ("skip", 0)])
def test_missed_ticks(hookwell, db, ticks_by, missed, ticks):
    config = schedule("30 4 * * mon-fri", "timezone = Asia/Tokyo\n"
                      f'type = sweep\npayload = [3]\nmissed = {missed}')
    assert ticks_by("2041-01-01T00:00Z", config) == []

    db.server.set_clock("2041-01-13T00:00Z")
    drainers = [hookwell.start("drain", "--until-empty", config=config)
                for _ in range(3)]
    assert [drainer.wait() for drainer in drainers] == [0, 0, 0]
    assert db.sql("SELECT id, type, payload FROM hookwell.events") == [
        ("report:2041-01-10T19:30:00Z", "sweep", [3])] * ticks
    assert len(effects(db)) == ticks


def test_running_drainers_tick_once_and_not_early(hookwell, db, ticks_by):
    config = schedule("0 3 * * *", "missed = skip")
    assert ticks_by("2041-01-01T02:00Z", config) == []
    db.server.set_clock("2041-01-01T02:59:57Z")
    drainers = [hookwell.start(config=config) for _ in range(3)]
    for drainer in drainers:
        drainer.wait_log("is draining")
    eventually(lambda: effects(db))
    assert [drainer.stop() for drainer in drainers] == [0, 0, 0]
    assert db.sql("SELECT id, at >= '2041-01-01T03:00Z' FROM effects") == [
        ("report:2041-01-01T03:00:00Z", True)]


@pytest.mark.parametrize("day, tick", [("2041-03-31", "01:00"),
                                       ("2041-10-27", "00:30")],
                         ids=["skipped", "repeated"])
def test_a_change_of_the_clocks_makes_one_tick(ticks_by, day, tick):
    config = schedule("30 2 * * *", "timezone = Europe/Paris")
    for time in "00:00", "00:45", "01:15", "01:45":
        ticks = ticks_by(f"{day}T{time}Z", config)
    assert ticks == [f"{day}T{tick}:00Z"]


def test_an_edit_makes_no_tick_in_the_past(ticks_by):
    assert ticks_by("2041-01-01T06:00Z", schedule("0 7 * * *")) == []
    for now, cron in [("01T12:00", "0 7 * * *"), ("01T12:05", "0 10 * * *")]:
        assert ticks_by(f"2041-01-{now}Z", schedule(cron)) == [
            "2041-01-01T07:00:00Z"]
    assert ticks_by("2041-01-02T12:00Z", schedule("0 10 * * *"))[1:] == [
        "2041-01-02T10:00:00Z"]


def test_a_clock_that_was_ahead_stops_no_tick(ticks_by):
    config = schedule("0 7 * * *")
    for now in "2051-01-01T12:00Z", "2041-01-01T12:00Z":
        assert ticks_by(now, config) == []
    assert ticks_by("2041-01-02T12:00Z", config) == ["2041-01-02T07:00:00Z"]


def test_two_queues_may_have_schedules_of_one_name(db, ticks_by):
    for now in "2041-01-01T06:00Z", "2041-01-01T08:00Z":
        for queue in "ab":
            ticks_by(now, schedule("0 7 * * *", queue=queue))
    assert db.column("SELECT queue FROM hookwell.events ORDER BY 1") == [
        "a", "b"]


def test_a_file_without_the_queue_s_rules_is_reported(hookwell, db):
    install_function(hookwell, db)
    hookwell.drain("[queue jobs]\napply = handle")
    log = hookwell.drain("[schedule report]\nqueue = jobs\ncron = 0 7 * * *"
                         ).stderr
    assert "schedule report" in log and "rules differ" in log
