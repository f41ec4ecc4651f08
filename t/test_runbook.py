"""The commands in docs/operations.md work, and docs/commands.md is whole."""

import os
import re

from harness import ROOT
from harness.events import WEBHOOK_SECRET, effects, entry, install_function
from harness.process import run

GLOBAL_OPTIONS = {"--config", "--redis", "--database", "--help", "--version"}


def stage(hookwell, redis, db, config):
    """Something for each of the runbook's commands to mend."""
    install_function(hookwell, db, "IF e.id = 'evt_1' THEN RAISE 'x'; END IF;")
    redis.add("stripe", **entry("early"))
    hookwell.drain()
    db.sql("ALTER TABLE hookwell.events ADD CONSTRAINT picky "
           "CHECK (type <> 'picky')")
    redis.client.xgroup_create(redis.key("stripe"), "audit", 0)
    redis.add_all("stripe", [entry("fine"), entry("evt_1"),
                             entry("refused", "picky"),
                             {"id": "junk", "type": "test.ping"}])
    hookwell.drain("attempts = 1\n" + config)

    redis.add("stripe", **entry("discarded"))
    redis.client.xreadgroup("postgres", "gone", {redis.key("stripe"): ">"})
    redis.client.hset(redis.key("stripe", ":state"), "lost", 1)
    install_function(hookwell, db)
    db.sql("""ALTER TABLE hookwell.events DROP CONSTRAINT picky;
              INSERT INTO hookwell.deliveries (queue, id, destination)
              VALUES ('stripe', 'fine', 'old')""")


def test_the_runbook_mends_every_incident(stack, redis):
    db = stack.postgres(fsync="on").database()
    hookwell = stack.hookwell(redis, db)
    crm = stack.receiver()
    config = (f"[queue stripe]\napply = handle\n[endpoint stripe/crm]\n"
              f"url = {crm.url}\n"
              f"secret_file = {stack.file('secret', WEBHOOK_SECRET)}\n")
    stage(hookwell, redis, db, config)
    folder = stack.file("hookwell.conf", config).parent

    runbook = (ROOT / "docs/operations.md").read_text()
    path = f"{hookwell.program.parent}:{os.environ['PATH']}"
    for block in re.findall(r"(?s)```sh\n(.*?)```", runbook):
        said = run(["sh", "-ec", block], {**hookwell.env, "PATH": path},
                   cwd=folder).stdout
        # redis-cli exits 0 after an error reply.
        assert not re.search(r"(?m)^(ERR|NOGROUP|WRONGTYPE)", said)

    hookwell.drain(config)
    found = hookwell.run("status", "--json").json()["findings"]
    assert [f["code"] for f in found] == ["no_drainer"]
    assert redis.length("stripe") == 0
    assert "junk" in (folder / "dead.jsonl").read_text()
    assert sorted(effects(db)) == ["evt_1", "evt_manual", "fine", "refused"]
    assert sorted(call.headers["webhook-id"] for call in crm.calls) == [
        "early", "evt_1", "evt_1", "evt_manual", "fine", "fine", "refused"]


def test_giving_up_drops_only_what_was_copied(stack, hookwell, redis):
    hookwell.run("migrate")
    redis.client.sadd("hookwell:queues", "stripe")
    dead = redis.key("stripe", ":dead")
    redis.client.xadd(dead, entry("copied", "test.a"), id="1-1")
    runbook = (ROOT / "docs/operations.md").read_text()
    block = re.search(r"```sh\n([^`]*dlq export[^`]*)```", runbook)[1]
    # Another event dies just before each drop.
    script = f"""hookwell() {{
        [ "$2" != drop ] || redis-cli -u "$REDIS_URL" XADD '{dead}' '*' \\
            id late type test.a body x
        {hookwell.program} "$@"
    }}\n{block}"""
    run(["sh", "-ec", script], hookwell.env, cwd=stack.dir)
    assert redis.length("stripe", ":dead") == 1
    run(["sh", "-ec", script], hookwell.env, cwd=stack.dir)
    copy = (stack.dir / "dead.jsonl").read_text()
    assert "copied" in copy and "late" in copy


def test_every_command_and_option_is_in_the_manual(stack):
    hookwell = stack.hookwell()
    manual = (ROOT / "docs/commands.md").read_text()
    sections = dict(re.findall(r"(?ms)^## `(\w+)`\n(.*?)(?=^## |\Z)", manual))
    overview = hookwell.run("--help").stdout.split("Options:")[0]
    assert set(sections) == set(re.findall(r"(?m)^  (\w+) ", overview))

    for name, section in sections.items():
        said = hookwell.run(name, "--help").stdout
        assert "Examples:" in said
        assert said.splitlines()[0].removeprefix("Usage: ") in section
        listed = re.findall(r"(?m)^  (?:-\w,|   ) (--[\w-]+)", said)
        rows = re.findall(r"(?m)^\| ([^|]*)", section)
        assert (set(re.findall(r"`(--[\w-]+)", " ".join(rows)))
                == set(listed) - GLOBAL_OPTIONS), name
