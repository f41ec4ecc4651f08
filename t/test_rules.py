"""Postgres holds the rules, and an old file does not bring its own back."""

import pytest

from harness import eventually
from harness.events import WEBHOOK_SECRET, effects, entry, install_function

APPLY = "[queue q]\napply = handle\n"
BY_A = APPLY + "key = json:/a\n"
BY_B = APPLY + "key = json:/b\n"


@pytest.fixture(autouse=True)
def function(hookwell, db):
    install_function(hookwell, db)


def endpoint(stack, name, receiver, settings=""):
    secret = stack.file(f"{name}.secret", WEBHOOK_SECRET)
    return (f"[endpoint q/{name}]\nurl = {receiver.url}\n"
            f"secret_file = {secret}\n{settings}\n")


def called(receiver):
    return [call.headers["webhook-id"] for call in receiver.calls]


def start(hookwell, config=None):
    drainer = hookwell.start(config=config)
    drainer.wait_log("is draining")
    return drainer


def reload(drainer, config):
    def reloads():
        return drainer.log().count("reloaded the settings")

    before = reloads()
    drainer.reload(config)
    eventually(reloads, before + 1)


def store(redis, db, id, queue="q"):
    """Returns the row of a new event, whose key shows which rules it met."""
    redis.add(queue, **entry(id, a="a", b="b"))
    return eventually(lambda: db.sql(
        "SELECT * FROM hookwell.events WHERE id = %s", id), what=id)[0]


def rules_differ(hookwell):
    """The levels of such findings."""
    return [finding["level"]
            for finding in hookwell.run("status", "--json").json()["findings"]
            if finding["code"] == "rules_differ"]


def test_a_restart_with_the_file_before_last(stack, hookwell, redis, db):
    crm = stack.receiver()
    hookwell.drain(APPLY)
    current = BY_A + endpoint(stack, "crm", crm)
    hookwell.drain(current)
    hookwell.run("pause", "q/crm")

    outdated = start(hookwell, APPLY)
    ids = [str(n) for n in range(20)]
    redis.add_all("q", [entry(id, a="a") for id in ids])
    eventually(lambda: len(effects(db)), len(ids))
    assert db.count("hookwell.events WHERE key = 'a'") == len(ids)
    assert effects(db) == ids
    outdated.wait_log("warning.*rules")
    eventually(lambda: rules_differ(hookwell), ["problem"])
    assert hookwell.run("status", "--check", check=False).returncode == 1

    hookwell.drain(current)
    assert called(crm) == []
    hookwell.run("resume", "q/crm")
    reload(outdated, current)
    eventually(lambda: called(crm), ids)
    eventually(lambda: rules_differ(hookwell), [])


def test_an_old_file_delivers_only_what_it_describes_as_recorded(
        stack, hookwell, redis, db):
    same, before, after, removed = (stack.receiver() for _ in range(4))
    shared = APPLY + endpoint(stack, "same", same)
    old = (shared + endpoint(stack, "moved", before)
           + endpoint(stack, "removed", removed))
    new = shared + endpoint(stack, "moved", after)
    outdated = start(hookwell, old)
    hookwell.drain(new)

    for count, id in enumerate("xy", 1):
        store(redis, db, id)
        same.wait(count)
    eventually(lambda: sorted(effects(db)), ["x", "y"])
    assert outdated.stop() == 0
    assert called(before) == called(after) == called(removed) == []

    hookwell.drain(new)
    assert sorted(called(after)) == ["x", "y"]
    assert db.count("hookwell.deliveries WHERE state <> 'done'") == 0


def test_a_drainer_with_no_file_stores_by_the_rules(stack, hookwell, redis, db):
    crm = stack.receiver()
    config = (BY_A + "version = json:/v\nrank = *, deleted\n"
              + endpoint(stack, "crm", crm, "types = deleted"))
    hookwell.drain(config)
    bare = start(hookwell)
    redis.add_all("q", [entry("x", "deleted", a=1, v=2),
                        entry("y", "updated", a=1, v=2)])
    eventually(db.count, 2)
    assert bare.stop() == 0
    assert db.sql("SELECT id, key, stale FROM hookwell.events ORDER BY id") == [
        ("x", "1", False), ("y", "1", True)]
    assert (effects(db), called(crm)) == ([], [])

    hookwell.drain(config)
    assert (effects(db), called(crm)) == (["x", "y"], ["x"])


def test_a_running_drainer_follows_new_rules(hookwell, redis, db):
    start(hookwell, BY_A)
    assert store(redis, db, "x").key == "a"
    hookwell.drain(BY_B)
    assert store(redis, db, "y").key == "b"


@pytest.mark.parametrize("config", [
    "keep = 1s", "[queue q]\nkeep = 1s"], ids=["top", "section"])
def test_a_drainer_with_no_file_prunes_by_the_rules(hookwell, redis, db,
                                                    config):
    hookwell.drain(config)
    start(hookwell)
    redis.add("q", **entry("x"))
    eventually(lambda: redis.counter("q", "stored"), 1)
    eventually(db.count, 0)


@pytest.mark.parametrize("restarts", [False, True], ids=["runs", "restarts"])
@pytest.mark.parametrize("old, new", [
    ("keep = 1s\n" + APPLY, APPLY),
    ("keep = 1s\n", ""),
    (APPLY + "keep = 1s\n", APPLY),
    ("[queue q]\nkeep = 1s\n", ""),
], ids=["top", "top, no section", "section", "removed section"])
def test_an_old_file_s_keep_deletes_nothing(hookwell, redis, db, old, new,
                                            restarts):
    brief = "[queue brief]\nkeep = 1s\n"
    outdated = start(hookwell, old + brief)
    hookwell.drain(new + brief)
    if restarts:
        outdated.restart()
    row = store(redis, db, "x")

    # Younger events come and go, so pruning has had its chance at this one.
    for count in 1, 2:
        redis.add("brief", **entry(count))
        eventually(lambda: redis.counter("brief", "stored"), count)
        eventually(lambda: db.count("hookwell.events WHERE queue = 'brief'"), 0)
    assert db.sql("SELECT * FROM hookwell.events") == [row]

    store(redis, db, "x")
    eventually(lambda: redis.counter("q", "duplicates"), 1)
    eventually(lambda: effects(db), ["x"] if new else [])


@pytest.mark.parametrize("old, new", [
    ("payload = no", "payload = yes"),
    ("[queue q]\npayload = no", "[queue q]"),
], ids=["top", "section"])
def test_an_old_file_leaves_out_no_payload(hookwell, redis, db, old, new):
    outdated = start(hookwell, old)
    assert store(redis, db, "x").payload is None
    hookwell.drain(new)
    outdated.restart()
    assert store(redis, db, "y").payload == {"a": "a", "b": "b"}


@pytest.mark.parametrize("new", ["", "[schedule report]\nqueue = q\n"
                                 "cron = 0 7 1 6 *"], ids=["removed", "edited"])
def test_an_old_file_s_schedule_does_not_tick(stack, new):
    db = stack.postgres().database()
    hookwell = stack.hookwell(stack.redis(), db)
    install_function(hookwell, db)
    shared = APPLY + "[schedule stays]\nqueue = q\ncron = 0 7 * * *\n"
    old = shared + "[schedule report]\nqueue = q\ncron = 0 7 * * *\n"
    db.server.set_clock("2041-01-01T06:00Z")
    hookwell.drain(old)
    hookwell.drain(shared + new)

    db.server.set_clock("2041-01-01T08:00Z")
    hookwell.drain(old)
    assert effects(db) == ["stays:2041-01-01T07:00:00Z"]


@pytest.mark.parametrize("edit", ["", "; a comment\nbatch_size = 7\n"],
                         ids=["same file", "same rules"])
def test_a_reload_without_a_change_records_nothing(hookwell, redis, db, edit):
    outdated = start(hookwell, BY_A)
    hookwell.drain(BY_B)
    reload(outdated, edit + BY_A)
    assert store(redis, db, "x").key == "b"
    eventually(lambda: rules_differ(hookwell), ["problem"])


def test_a_reload_can_go_back_to_earlier_rules(hookwell, redis, db):
    drainer = start(hookwell, BY_A)
    for id, config, key in ("x", BY_B, "b"), ("y", BY_A, "a"):
        reload(drainer, config)
        assert store(redis, db, id).key == key
    eventually(lambda: rules_differ(hookwell), [])

    # The rules in between count as replaced, like any others.
    hookwell.drain(BY_B)
    assert store(redis, db, "z").key == "a"


def test_rules_apply_goes_back_to_earlier_rules(hookwell, redis, db):
    drainer = start(hookwell, BY_A)
    hookwell.drain(BY_B)
    eventually(lambda: rules_differ(hookwell), ["problem"])

    hookwell.run("rules", "apply", config=BY_A)
    assert store(redis, db, "x").key == "a"
    eventually(lambda: rules_differ(hookwell), [])
    assert drainer.alive


def test_rules_apply_refuses_what_a_drainer_would(hookwell):
    hookwell.drain(BY_A)
    before = hookwell.run("rules", "--json").json()
    assert hookwell.run("rules", "apply", check=False).returncode == 2
    result = hookwell.run("rules", "apply", check=False,
                          config="[queue q]\napply = missing")
    assert result.returncode == 1 and "missing" in result.stderr
    assert hookwell.run("rules", "--json").json() == before


def test_rules_shows_the_recorded_ones_and_the_difference(stack, hookwell):
    crm = stack.receiver()
    crm.url += "/sesame"
    config = (BY_A + "keep = 90d\n"
              + endpoint(stack, "crm", crm, "types = invoice.*")
              + "[schedule nightly]\nqueue = q\ncron = 0 3 * * *\n")
    hookwell.drain(config)
    recorded = hookwell.run("rules").stdout
    for shown in recorded, hookwell.run("rules", "--json").stdout:
        for word in "json:/a", "handle", "crm", "invoice.*", "0 3 * * *":
            assert word in shown
        assert "sesame" not in shown, "a URL may hold a token"
    assert "90d" in recorded

    other = hookwell.run("rules", config=config.replace("json:/a", "json:/b"),
                         check=False).stdout
    assert "json:/a" in other and "json:/b" in other
    assert hookwell.run("rules").stdout == recorded


def test_drainers_may_have_files_for_different_queues(hookwell, redis, db):
    drainers = [
        start(hookwell, f"[queue {name}]\napply = handle\nkey = json:/{name}")
        for name in "ab"]
    for number, drainer in enumerate(drainers):
        drainer.restart()
        eventually(lambda: drainer.log().count("is draining"), 2)
        for name in "ab":
            assert store(redis, db, f"{name}{number}", name).key == name
    eventually(lambda: sorted(effects(db)), ["a0", "a1", "b0", "b1"])
    assert rules_differ(hookwell) == []


def test_another_queue_s_file_leaves_a_mere_keep_alone(hookwell):
    hookwell.drain("[queue logs]\nkeep = 7d")
    hookwell.drain("[queue other]\nkey = json:/k")
    assert hookwell.run("rules", "--json", config="[queue logs]\nkeep = 7d"
                        ).json()["differences"] == []
