"""hookwell dlq: dead letters and dead deliveries alike."""

import base64
import json
import os
import pty
import re
import subprocess

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, states

CONFIG = """
    attempts = 1
    [queue q]
    apply = handle
    key = json:/k
    """


def dlq(hookwell, *words, **options):
    return hookwell.run("dlq", *words, "--json", **options).json()


def listed(hookwell, *words):
    return sorted(e["id"] for e in dlq(hookwell, "list", *words)["events"])


def mend(hookwell, db):
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT no_poison")
    install_function(hookwell, db)


@pytest.fixture
def wreck(hookwell, redis, db):
    """`letter` was refused and `dead` failed. Each holds up one more."""
    install_function(hookwell, db,
                     "IF e.type = 'bad' THEN RAISE 'no %', e.id; END IF;")
    db.sql("ALTER TABLE hookwell.events "
           "ADD CONSTRAINT no_poison CHECK (type <> 'poison')")
    redis.add_all("q", [
        entry("fine", k=0),
        {**entry("letter", "poison", k=1), "note": "mine"},
        entry("after-letter", k=1),
        entry("dead", "bad", k=2), entry("after-dead", k=2)])
    hookwell.drain(CONFIG)
    assert effects(db) == ["fine"]


def bury(redis, count, **fields):
    pipeline = redis.client.pipeline()
    pipeline.sadd("hookwell:queues", "q")
    for n in range(count):
        pipeline.xadd(redis.key("q", ":dead"), {
            **entry(n), "attempts": 1, "error": f"row {n} is wrong",
            "history": "[]", "entry": "1-1", **fields})
    pipeline.execute()


def test_list_groups_and_filters(wreck, hookwell):
    report = dlq(hookwell, "list", "q")
    assert report["total"] == 2
    errors = {g["destination"]: g["error"] for g in report["errors"]}
    assert errors["apply"] == "no dead"
    assert "no_poison" in errors["(store)"]
    for words, ids in [(["q/apply"], ["dead"]),
                       (["q", "--type", "p*"], ["letter"]),
                       (["q", "--error", "NO DEAD"], ["dead"]),
                       (["q", "--since", "1h"], ["dead", "letter"]),
                       (["q", "--until", "1h"], []),
                       (["q", "letter"], ["letter"])]:
        assert listed(hookwell, *words) == ids


def test_retry_keeps_each_keys_order(wreck, hookwell, redis, db):
    assert dlq(hookwell, "retry", "q", "--all", "--dry-run")["retried"] == 2
    assert listed(hookwell, "q") == ["dead", "letter"]
    mend(hookwell, db)
    redis.client.delete("hookwell:queues")
    assert dlq(hookwell, "retry", "q", "--all")["retried"] == 2
    assert dlq(hookwell, "retry", "q", "--all")["retried"] == 0
    assert redis.client.sismember("hookwell:queues", "q")
    assert set(redis.entries("q")[0]) == {"id", "type", "headers", "body",
                                          "entry", "note"}
    hookwell.drain(CONFIG)
    ran = effects(db)
    assert len(ran) == 5
    for first in "letter", "dead":
        assert ran.index(first) < ran.index(f"after-{first}")


def test_drop_releases_keys(wreck, hookwell, db):
    assert states(db)["letter"] == "dead"
    assert listed(hookwell, "q") == ["dead", "letter"]
    assert dlq(hookwell, "drop", "q", "letter", "dead")["dropped"] == 2
    hookwell.drain(CONFIG)
    assert sorted(effects(db)) == ["after-dead", "after-letter", "fine"]
    assert listed(hookwell, "q") == []


@pytest.mark.parametrize("on_dead", ["hold", "skip"])
def test_a_retried_letter_is_no_longer_dead(wreck, hookwell, db, on_dead):
    config = f"{CONFIG}on_dead = {on_dead}\n"
    hookwell.drain(config)
    assert dlq(hookwell, "retry", "q", "letter")["retried"] == 1
    assert listed(hookwell, "q") == ["dead"]
    assert dlq(hookwell, "drop", "q", "--all", "--yes")["dropped"] == 1

    hookwell.drain(config)
    assert listed(hookwell, "q") == ["letter"]
    assert states(db)["letter"] == "dead"

    mend(hookwell, db)
    dlq(hookwell, "retry", "q", "letter")
    hookwell.drain(config)
    assert [name for name in effects(db) if "letter" in name] == {
        "hold": ["letter", "after-letter"],
        "skip": ["after-letter", "letter"]}[on_dead]


def test_a_retried_letter_keeps_its_time_of_arrival(hookwell, redis):
    def received():
        found = hookwell.run("find", "0", "--json").stdout
        return re.findall(r'"received_at": *"([^"]+)', found)

    hookwell.run("migrate")
    bury(redis, 1, entry="1700000000000-0")
    dlq(hookwell, "retry", "q", "0")
    assert received() == ["2023-11-14T22:13:20.000Z"]
    hookwell.drain()
    assert received() == ["2023-11-14T22:13:20.000Z"]


def test_the_wrong_database_changes_nothing(wreck, hookwell, redis, db):
    redis.client.set("hookwell:database", "1/other")
    before = states(db)
    for words in (["dlq", "drop", "q", "letter"], ["pause", "q"],
                  ["dlq", "retry", "q", "--all"],
                  ["replay", "q/apply", "--all"]):
        result = hookwell.run(*words, check=False)
        assert result.returncode == 1 and "1/other" in result.stderr
    assert (states(db), redis.length("q", ":dead")) == (before, 1)
    assert not db.value("SELECT paused FROM hookwell.queues")


def test_dropping_in_bulk_asks(wreck, hookwell):
    refused = hookwell.run("dlq", "drop", "q", "--all", check=False)
    assert refused.returncode == 1 and "--yes" in refused.stderr
    for answer, left in (b"n\n", 2), (b"y\n", 0):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        said = subprocess.run(
            [hookwell.program, "dlq", "drop", "q", "--all"], timeout=30,
            env=hookwell.env, stdin=terminal, capture_output=True).stderr
        os.close(keyboard)
        os.close(terminal)
        assert b"Drop 2 dead events of q?" in said
        assert len(listed(hookwell, "q")) == left


def test_export_has_exact_bodies(wreck, hookwell, redis):
    bury(redis, 1, id="\x1b[2Jbinary", body=b"\xff\x00", job='{"at":1}')
    lines = hookwell.run("dlq", "export", "q").stdout.splitlines()
    events = {e["type"]: e for e in map(json.loads, lines)}
    assert events["poison"]["body"] == '{"k": 1}'
    assert events["bad"]["body"] == '{"k": 2}'
    assert events["bad"]["history"][0]["error"] == "no dead"
    assert base64.b64decode(events["t"]["body_base64"]) == b"\xff\x00"
    assert events["t"]["job"] == '{"at":1}'


def test_event_text_cannot_drive_the_terminal(hookwell, redis):
    hookwell.run("migrate")
    bury(redis, 1, type="\x1b[2J", error="a\rb", body="\x1b]0;x\x07")
    for action in "list", "show":
        said = hookwell.run("dlq", action, "q", "--all").stdout
        assert "\\x1b[2J" in said
        assert not set(said) & set("\x1b\r\x07")


def test_many_pages_of_both_kinds(hookwell, redis, db):
    install_function(hookwell, db)
    redis.add_all("q", [{**entry(f"j{n}"), "job": "{}"} for n in range(2500)])
    hookwell.drain("batch_size = 700")
    bury(redis, 2500)
    bury(redis, 3, body="x" * 5_000_000)
    report = dlq(hookwell, "list", "q")
    assert [g["count"] for g in report["errors"]] == [2503, 2500]
    assert dlq(hookwell, "retry", "q/-", "--all")["retried"] == 0

    hookwell.drain(CONFIG)
    assert dlq(hookwell, "retry", "q/-", "--all")["retried"] == 2500
    assert dlq(hookwell, "retry", "q", "--all")["retried"] == 2503
    assert redis.length("q") == 2503
    assert set(states(db).values()) == {"waiting"}


def test_an_interrupted_retry_repeats_nothing(stack, redis, db):
    proxy = stack.proxy(redis)
    hookwell = stack.hookwell(proxy.url(redis), db)
    hookwell.run("migrate")
    bury(redis, 2000)
    last = redis.client.xrevrange(redis.key("q", ":dead"), count=2)[1][0]
    proxy.trap("cut", last + b"\r\n$")
    assert hookwell.run("dlq", "retry", "q", "--all",
                        check=False).returncode == 1
    eventually(lambda: redis.length("q") + redis.length("q", ":dead"), 2000)
    hookwell.run("dlq", "retry", "q", "--all")
    assert [int(e["id"]) for e in redis.entries("q")] == list(range(2000))


def test_a_full_redis_still_retries_and_drops(hookwell, redis):
    hookwell.run("migrate")
    bury(redis, 2)
    redis.client.config_set("maxmemory", 1)
    assert dlq(hookwell, "retry", "q", "0")["retried"] == 1
    assert dlq(hookwell, "drop", "q", "1")["dropped"] == 1


def test_one_server_down_is_said(wreck, stack, hookwell, redis, db):
    nowhere = f"postgresql://127.0.0.1:{stack.port()}/x"
    away = stack.hookwell(redis, nowhere)
    result = away.run("dlq", "list", "q", check=False)
    assert result.returncode == 1 and "letter" in result.stdout
    assert "dead deliveries are left out" in result.stderr
    assert away.run("dlq", "drop", "q", "letter", check=False).returncode == 1
    hookwell.drain(CONFIG)
    assert "after-letter" in effects(db)


def test_mistakes_change_nothing(wreck, hookwell):
    for words, status, said in [
            (["retry", "q"], 2, "say which events"),
            (["retyr", "q"], 2, 'did you mean "retry"'),
            (["drop", "q", "--error", "", "--yes"], 2, "--error is empty"),
            (["drop", "q", "", "--yes"], 2, "an id is empty"),
            (["drop", "q", "dead", "--all"], 2, "do not go together"),
            (["drop", "q", "--since", "soon"], 2, "is not a time"),
            (["drop", "q", "fine"], 1, "no dead event"),
            (["list", "other"], 1, "no queue"),
            (["list", "q/aply"], 1, 'did you mean "apply"')]:
        result = hookwell.run("dlq", *words, check=False)
        assert (result.returncode, said in result.stderr) == (status, True)
    assert listed(hookwell, "q") == ["dead", "letter"]
