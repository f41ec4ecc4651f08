"""hookwell doctor finds each mistake, and its fixes work."""

from harness.events import WEBHOOK_SECRET, entry, install_function


def checkup(hookwell, **options):
    """What is wrong, by code."""
    result = hookwell.run("doctor", "--json", check=False, **options)
    found = {f["code"]: f for f in result.json()["findings"]
             if f["level"] in ("problem", "warning")}
    assert all(f["fix"] for f in found.values())
    assert result.returncode == any(f["level"] == "problem"
                                    for f in found.values())
    return found


def follow(redis, finding):
    for command in finding["fix"].split("; "):
        redis.client.execute_command(*command.split())


def test_a_sound_setup(stack):
    db = stack.postgres(fsync="on").database()
    hookwell = stack.hookwell(stack.redis(maxmemory="50mb"), db)
    assert checkup(hookwell) == {}
    install_function(hookwell, db)
    said = hookwell.run("doctor", config="[queue q]\napply = handle").stdout
    assert "handle can be called" in said
    # 15, 30, 60, 120, 240, 480, 960, 1920 and 3600 seconds.
    assert "dead after 10 attempts, which take up to 2h 3m" in said


def test_redis(stack, hookwell, redis):
    redis.client.config_set("appendfsync", "everysec")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    redis.client.config_set("maxmemory", 0)
    redis.add("known", **entry(1))
    redis.client.xadd(redis.key("stray"), entry(1))
    redis.client.set("hookwell:database", "1/other")
    found = checkup(hookwell)
    assert {"maxmemory", "wrong_database"} < set(found)
    for code in "durability", "unfollowed":
        follow(redis, found[code])
        assert code not in checkup(hookwell)


def test_redis_rights(stack, db):
    redis = stack.redis(user="u", password="p",
                        acl="~* +@all -xtrim -config -scan")
    found = checkup(stack.hookwell(redis, db))
    assert found["rights"]["fix"] == "ACL SETUSER NAME +xtrim"
    assert "will not say" in found["durability"]["text"]


def test_postgres_rights(stack, hookwell, redis, db):
    role = db.server.role()
    guest = stack.hookwell(redis, db.url_for(user=role))
    assert "may not make it" in checkup(guest)["rights"]["text"]
    hookwell.run("migrate")
    assert "lacks rights on" in checkup(guest)["rights"]["text"]
    script = hookwell.run("migrate", "--print", "--grant", role).stdout
    db.sql("".join(line for line in script.splitlines()
                   if line.startswith("GRANT")))
    assert not {"rights", "row_security"} & set(checkup(guest))
    db.sql("ALTER TABLE hookwell.events ENABLE ROW LEVEL SECURITY")
    assert "on events" in checkup(guest)["row_security"]["text"]


def test_servers_that_cannot_be_used(stack, shared_postgres):
    latin = shared_postgres.database(
        "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    stack.callback(latin.drop)
    found = checkup(stack.hookwell(f"redis://127.0.0.1:{stack.port()}", latin))
    assert "LATIN1" in found["postgres"]["error"]
    assert "refused" in found["redis"]["error"]


def test_settings(stack, hookwell, db):
    install_function(hookwell, db)
    hookwell.drain("[queue other]\napply = handle")
    assert set(checkup(hookwell, config=f"""
        [queue q]
        apply = absent
        keep = 1h
        [endpoint q/crm]
        url = http://crm.invalid/
        secret_file = {stack.file("secret", WEBHOOK_SECRET)}
        backoff = 1s
        """)) >= {"function", "keep", "plain_http", "retries", "rules"}


def test_every_shard_is_checked(stack, db):
    found = stack.hookwell(stack.cluster(), db).run(
        "doctor", "--json", check=False).json()["findings"]
    assert len({f["subject"] for f in found if f["code"] == "durability"}) == 3
