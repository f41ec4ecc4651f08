"""The work that Postgres does for an event does not grow with the backlog."""

import json

import pytest

from harness import eventually
from harness.events import WEBHOOK_SECRET, entry, install_function

COUNT = 3000
JOBS = [{}, {"at": 4 * 10**12}, {"then": [{"type": "t", "body": "{}"}]},
        {"cancel": "1"}]


def entries(start):
    """Some of every kind. The key 0 is held by a dead delivery."""
    for n in range(start, start + COUNT):
        fields = entry(n, k=n % 2 * n % 500, v=n)
        if n % 10 == 1:
            fields["job"] = json.dumps(JOBS[n // 10 % 4])
        yield fields


def await_statistics(db):
    """A backend has published them by the time it exits."""
    eventually(lambda: db.count(
        "pg_stat_activity WHERE application_name = 'hookwell' "
        "AND datname = current_database()"), 0)


@pytest.mark.parametrize("build", [None, "pg18"])
@pytest.mark.parametrize("analyzed", [False, True])
def test_rows_read_for_each_event(stack, redis, build, analyzed):
    db = stack.postgres(build=build, autovacuum="off").database()
    hookwell = stack.hookwell(redis, db)
    install_function(hookwell, db, "IF e.id = '0' THEN RAISE 'no'; END IF;")
    config = f"""
        attempts = 1
        batch_size = 100
        [queue q]
        apply = handle
        key = json:/k
        version = json:/v
        [endpoint q/e]
        url = {stack.receiver().url}
        types = rare
        # Each poll reads past the leased deliveries, and timing decides how
        # many polls there are. So lease few: a rate means no spare calls.
        concurrency = 2
        rate = 1000000
        secret_file = {stack.file("secret", WEBHOOK_SECRET)}
        """
    if analyzed:
        # Statistics that know nothing of this queue, or of waiting work.
        redis.add_all("other", map(entry, range(500)))
        hookwell.drain("[queue other]\napply = handle")
        db.sql("ANALYZE")
    redis.add_all("q", [entry(f"r{n}", "rare", k=-n) for n in range(1, 400)])
    redis.add_all("q", entries(0))
    hookwell.drain(config)
    assert db.count("hookwell.deliveries WHERE held") > COUNT / 2

    await_statistics(db)
    read = dict(db.sql("""
        SELECT indexrelname, idx_tup_fetch FROM pg_stat_user_indexes
        UNION ALL SELECT relname, seq_tup_read FROM pg_stat_user_tables"""))
    assert read["events_pkey"] > COUNT / 4
    assert {name: n for name, n in read.items() if n > 10 * COUNT} == {}


def test_a_call_writes_its_delivery_once(stack, hookwell, db, redis):
    redis.add_all("q", map(entry, range(COUNT)))
    hookwell.drain(f"""
        [endpoint q/e]
        url = {stack.receiver().url}
        secret_file = {stack.file("secret", WEBHOOK_SECRET)}
        """)
    await_statistics(db)
    assert db.value("SELECT n_tup_upd FROM pg_stat_user_tables "
                    "WHERE relname = 'deliveries'") == COUNT
