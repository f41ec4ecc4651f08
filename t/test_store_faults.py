"""What the store does when Redis or Postgres lets it down."""

import pytest

from harness import eventually
from harness.events import entry, install_function, job_entry

FAST = "backoff = 20ms\nattempts = 2\n"


def unharmed(redis):
    return (redis.length("q", ":dead") == 0
            and set(redis.client.hvals(redis.key("q", ":attempts"))) <= {b"0"})


def test_a_postgres_outage_spends_no_attempts(stack, redis):
    db = stack.postgres().database()
    drainer = stack.hookwell(redis, db).start(config="attempts = 1")
    redis.add_all("q", [entry("before")])
    eventually(db.count, 1)
    db.server.stop()
    redis.add_all("q", map(entry, range(50)))
    drainer.wait_log("waiting for Postgres")
    db.server.start()
    eventually(db.count, 51)
    drainer.wait_log("Postgres is back")
    assert unharmed(redis)


@pytest.mark.parametrize("fault, mend", [
    ("ALTER TABLE hookwell.events ADD tenant int NOT NULL",
     "ALTER TABLE hookwell.events DROP tenant"),
    ("""ALTER TABLE hookwell.events ADD tenant int NOT NULL;
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NOTIFY stored; RETURN NULL; END';
        CREATE TRIGGER tell AFTER INSERT ON hookwell.events
            FOR EACH ROW EXECUTE FUNCTION tell()""",
     "ALTER TABLE hookwell.events DROP tenant"),
    ("REVOKE INSERT ON hookwell.events FROM CURRENT_USER",
     "GRANT INSERT ON hookwell.events TO CURRENT_USER"),
], ids=["not null", "and a trigger", "revoked"])
def test_a_broken_table_is_an_outage(hookwell, db, redis, fault, mend):
    hookwell.run("migrate")
    db.sql(fault)
    redis.add_all("q", map(entry, range(30)))
    hookwell.start(config="attempts = 1\nbackoff = 20ms")
    eventually(lambda: redis.counter("q", "down_since"))
    eventually(lambda: "REVOKE" in fault or redis.counter("q", "doubts") > 90)
    db.sql(mend)
    eventually(db.count, 30)
    eventually(lambda: redis.counter("q", "down_since"), 0)
    assert unharmed(redis)


@pytest.mark.parametrize("rule", [
    "ALTER TABLE hookwell.events ADD k text NOT NULL "
    "GENERATED ALWAYS AS (payload ->> 'k') STORED",
    "ALTER TABLE hookwell.events ALTER type SET NOT NULL",
    """CREATE DOMAIN given AS text NOT NULL; ALTER TABLE hookwell.events
       ADD k given GENERATED ALWAYS AS (payload ->> 'k') STORED""",
    """ALTER TABLE hookwell.events ADD k text NOT NULL DEFAULT '';
       CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           UPDATE hookwell.events SET k = type; RETURN NULL; END $$;
       CREATE TRIGGER fill AFTER INSERT ON hookwell.events
           FOR EACH ROW EXECUTE FUNCTION fill()"""],
    ids=["generated", "ours", "domain", "trigger"])
def test_a_null_that_one_event_causes_is_no_outage(hookwell, db, redis, rule):
    hookwell.run("migrate")
    db.sql(rule)
    redis.add("q", id="bad", body="{}")
    redis.add("q", **entry("good", k="x"))
    hookwell.drain("attempts = 1")
    assert (db.count(), redis.length("q", ":dead")) == (1, 1)


@pytest.mark.parametrize("bad", [
    entry("bad", k=1, v=1, bad=True), job_entry("bad", {"at": 10 ** 17})],
    ids=["latest", "delivery"])
def test_a_refusal_after_the_copy_is_isolated_too(hookwell, db, redis, bad):
    install_function(hookwell, db)
    db.sql("ALTER TABLE hookwell.latest ADD CHECK (NOT payload ? 'bad')")
    redis.add_all("q", [entry("a"), bad, entry("b")])
    hookwell.start(config=FAST + "[queue q]\napply = handle\nkey = json:/k\n"
                   "version = json:/v")
    eventually(lambda: redis.length("q", ":dead"), 1)
    eventually(lambda: redis.length("q"), 0)
    assert db.count() == 2


def test_a_reply_too_large_to_arrive_is_not_asked_for_again(hookwell, db,
                                                            redis):
    redis.add_all("q", [entry("small")] + [
        {"id": n, "body": b"x" * 10 ** 6} for n in range(40)])
    redis.client.config_set("client-output-buffer-limit", "normal 20mb 0 0")
    hookwell.start(config="claim_after = 1s")
    eventually(db.count, 41)


def test_a_waiting_entry_is_deleted_by_hand(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'bad')")
    waiting = redis.add("q", **entry("a", "bad"))
    drainer = hookwell.start(config="backoff = 1h")
    drainer.wait_log("will retry")
    redis.client.xdel(redis.key("q"), waiting)
    drainer.wait_log("loss: 1 pending")
    assert not redis.client.exists(redis.key("q", ":retry"))


def test_until_empty_gives_up_on_a_store_that_is_down(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql("REVOKE INSERT ON hookwell.events FROM CURRENT_USER")
    redis.add_all("q", [entry("a")])
    result = hookwell.drain(check=False)
    assert result.returncode == 1
    assert "permission denied" in result.stderr
    assert redis.length("q") == 1


def test_redis_restarts_empty(hookwell, db, redis):
    drainer = hookwell.start()
    redis.add_all("q", [entry("a")])
    eventually(db.count, 1)
    redis.kill()
    redis.wipe()
    redis.start()
    drainer.wait_log("possible loss")
    redis.add_all("q", [entry("b")])
    eventually(db.count, 2)
    assert drainer.stop() == 0
    assert drainer.log().count("possible loss") == 1
    # Timing decides which errors it meets, but it says none of them twice.
    said = [line.partition(" ")[2] for line in drainer.log().splitlines()]
    assert len(said) == len(set(said))


def test_loss_is_reported_though_a_newcomer_made_the_group(hookwell, db, redis):
    drainer = hookwell.start()
    redis.add_all("q", [entry("a")])
    eventually(lambda: redis.counter("q", "stored"), 1)
    drainer.freeze()
    redis.client.flushall()
    redis.add_all("q", [entry("b")])
    assert "possible loss" not in hookwell.drain("claim_after = 1s").stderr
    drainer.thaw()
    drainer.wait_log("possible loss")
    assert redis.counter("q", "vanished") == 1


def test_redis_is_full_before_any_drainer_has_run(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'bad')")
    redis.add_all("q", [entry(n, "bad" if n == 0 else "t") for n in range(99)])
    redis.client.config_set("maxmemory", 1)
    hookwell.start(config=FAST)
    eventually(lambda: redis.length("q", ":dead"), 1)
    eventually(lambda: (db.count(), redis.length("q")), (98, 0))


def test_a_pending_entry_is_deleted_by_hand(hookwell, db, redis):
    key = redis.key("q")
    gone = redis.add("q", **entry("gone"))
    redis.add("q", **entry("kept"))
    redis.client.xgroup_create(key, "postgres", 0)
    redis.client.xreadgroup("postgres", "crashed", {key: ">"})
    redis.client.xdel(key, gone)
    log = hookwell.drain("claim_after = 1s").stderr
    assert "loss: 1 pending" in log
    assert redis.client.xpending(key, "postgres")["pending"] == 0
    assert (db.count(), redis.counter("q", "lost")) == (1, 1)


def test_another_group_keeps_what_it_has_not_acknowledged(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'bad')")
    key = redis.key("q")
    redis.add_all("q", [entry(n, "bad" if n == 0 else "t") for n in range(50)])
    redis.client.xgroup_create(key, "audit", 0)
    hookwell.start(config="backoff = 1h")
    eventually(lambda: redis.counter("q", "stored"), 49)
    assert redis.length("q") == 50

    [(_, read)] = redis.client.xreadgroup("audit", "a", {key: ">"}, count=30)
    redis.client.xack(key, "audit", *[id for id, _ in read[:20]])
    eventually(lambda: [int(e["id"]) for e in redis.entries("q")],
               [0, *range(20, 50)])
    redis.client.xgroup_destroy(key, "audit")
    eventually(lambda: redis.length("q"), 1)


@pytest.mark.parametrize("rules", ["", "[queue q]\nkey = json:/k"],
                         ids=["unordered", "keyed"])
@pytest.mark.parametrize("frozen", ["network", "process"])
def test_a_frozen_drainer_is_overtaken(stack, db, redis, rules, frozen):
    config = "claim_after = 1s\ntimeout = 1m\n" + rules
    proxy = stack.proxy(db)
    slow = stack.hookwell(redis, proxy.url(db)).start(config=config)
    redis.add_all("q", [entry("first")])
    eventually(db.count, 1)

    trap = proxy.trap("freeze", b"needle")
    redis.add_all("q", [entry(n, k=n, pad="needle" * (n == 50))
                        for n in range(100)])
    trap.wait()
    if frozen == "process":
        slow.freeze()
        proxy.thaw()
    stack.hookwell(redis, db).start(config=config)
    eventually(db.count, 101)
    proxy.thaw()
    slow.thaw()
    assert slow.stop() == 0
    eventually(lambda: redis.length("q"), 0)
    assert db.count() == 101
    assert unharmed(redis)


def test_the_wrong_database_is_refused(stack, hookwell, db, redis):
    hookwell.drain()
    staging = db.server.database()
    other = stack.hookwell(redis, staging)
    redis.add_all("q", [entry("a")])
    result = other.drain(check=False)
    assert result.returncode == 1
    assert "migrate --adopt" in result.stderr
    assert staging.value("SELECT to_regnamespace('hookwell')") is None

    redis.client.delete(redis.key("q"))
    old = hookwell.start()
    old.wait_log("is draining")
    other.run("migrate", "--adopt")
    assert old.wait() == 1
    redis.add_all("q", [entry("b")])
    other.drain()
    assert (staging.count(), db.count()) == (1, 0)


def applies_in_order(hookwell, db, redis):
    install_function(hookwell, db)
    redis.add_all("q", [entry(n, k=n % 3, v=n) for n in range(200)])
    hookwell.drain("[queue q]\napply = handle\nkey = json:/k\n"
                   "version = json:/v\nbatch_size = 20")
    return (db.count("effects") == 200
            and db.column("SELECT version FROM hookwell.latest "
                          "ORDER BY 1") == [197, 198, 199])


def test_postgres_18(stack, redis):
    db = stack.postgres(build="pg18").database()
    assert applies_in_order(stack.hookwell(redis, db), db, redis)


def test_behind_a_transaction_pooler(stack, db, redis):
    pooler = stack.pgbouncer(db, default_pool_size=2)
    assert applies_in_order(stack.hookwell(redis, pooler), db, redis)


def test_array_nulls_may_be_off(hookwell, db, redis):
    install_function(hookwell, db)
    db.sql(f"ALTER DATABASE {db.name} SET array_nulls = off")
    redis.add_all("q", [entry("a"), entry("b", k=1)])
    hookwell.drain("[queue q]\napply = handle\nkey = json:/k")
    assert dict(db.sql("SELECT id, key FROM hookwell.deliveries "
                       "WHERE state = 'done'")) == {"a": None, "b": "1"}


def test_every_table_may_be_published(hookwell, db):
    hookwell.run("migrate")
    db.admin("CREATE PUBLICATION everything FOR ALL TABLES")
    tables = db.column("SELECT tablename FROM pg_publication_tables")
    assert "alerts" in tables
    for table in tables:
        db.sql(f"DELETE FROM hookwell.{table} WHERE false")


def test_a_role_without_ddl_rights(stack, hookwell, db, redis):
    role = db.server.role()
    limited = stack.hookwell(redis, db.url_for(user=role))
    result = limited.drain(check=False)
    assert result.returncode == 1
    assert "migrate --print" in result.stderr

    db.sql(hookwell.run("migrate", "--print", "--grant", role).stdout)
    install_function(hookwell, db)
    db.sql(f"GRANT ALL ON effects, effects_n_seq TO {role}")
    assert applies_in_order(limited, db, redis)


def test_a_standby_is_waited_for_until_promoted(stack, redis):
    db = stack.postgres().database()
    standby = stack.postgres(standby_of=db.server)
    redis.add_all("q", [entry("a")])
    drainer = stack.hookwell(redis, db.url_for(port=standby.port)).start()
    drainer.wait_log("read-only")
    standby.promote()
    eventually(lambda: redis.counter("q", "stored"), 1)


def test_commits_are_synchronous_whatever_the_default(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
    db.sql("ALTER TABLE hookwell.events "
           "ADD mode text DEFAULT current_setting('synchronous_commit')")
    redis.add_all("q", [entry("a")])
    hookwell.drain()
    assert db.value("SELECT mode FROM hookwell.events") == "on"


@pytest.mark.parametrize("level", ["notice", "error"])
def test_a_commit_that_the_standby_missed_is_not_acknowledged(stack, redis,
                                                              level):
    db = stack.postgres(client_min_messages=level).database()
    drainer = stack.hookwell(redis, db).start()
    redis.add_all("q", [entry("a")])
    eventually(lambda: redis.counter("q", "stored"), 1)

    def require_standby(name):
        db.admin(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        db.admin("SELECT pg_reload_conf()")
        eventually(lambda: db.value("SHOW synchronous_standby_names"), name)
        # Commits heed the setting only once the checkpointer has read it.
        db.admin("CHECKPOINT")

    waiting = "pg_stat_activity WHERE wait_event = 'SyncRep'"
    require_standby("absent")
    redis.add_all("q", [entry("b")])
    eventually(lambda: db.admin(f"SELECT pg_cancel_backend(pid) "
                                f"FROM {waiting}"))
    drainer.wait_log("standby did not confirm")
    # The row is there now, so only a batch that writes would wait again.
    eventually(lambda: db.count(waiting))
    assert (db.count(), redis.length("q")) == (2, 1)
    require_standby("")
    eventually(lambda: redis.length("q"), 0)


def test_a_database_that_is_not_utf8_is_refused(stack, db, redis):
    latin = db.server.database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    result = stack.hookwell(redis, latin).run("drain", check=False)
    assert result.returncode == 1
    assert "LATIN1" in result.stderr and "UTF8" in result.stderr


def test_a_newer_schema_is_refused(hookwell, db):
    hookwell.run("migrate")
    db.sql("INSERT INTO hookwell.migrations VALUES (99)")
    result = hookwell.run("drain", check=False)
    assert (result.returncode, "upgrade hookwell" in result.stderr) == (1, True)


def test_a_malformed_url_keeps_its_password(hookwell):
    result = hookwell.run("drain", "--database", "postgresql://u:hunter2%@[h",
                          check=False)
    assert "malformed" in result.stderr and "hunter2" not in result.stderr
