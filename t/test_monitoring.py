"""/metrics, /healthz, alert_url and the Prometheus rules."""

import json
import re
import socket
import urllib.error
import urllib.request

import pytest

from harness import ROOT, eventually
from harness.events import entry, install_function
from harness.process import run

RULES = ROOT / "conf/prometheus-rules.yml"
APPLY = "[queue q]\napply = handle\n"


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=5) as reply:
        return reply.read().decode()


def await_metric(port, line):
    eventually(lambda: f"\nhookwell_{line}\n" in get(port, "/metrics"),
               what=line, ignore=OSError)
    return get(port, "/metrics")


def texts(slack):
    return [json.loads(call.body)["text"] for call in slack.calls]


def await_alert(slack, pattern):
    eventually(lambda: any(re.search(pattern, t) for t in texts(slack)),
               what=pattern)


def test_metrics(stack, hookwell, redis, db):
    install_function(hookwell, db,
                     "IF e.id = 'private' THEN RAISE '%', e.id; END IF;")
    redis.add_all("q", [entry(1), entry(1), entry("private")])
    redis.client.hset(redis.key("q", ":requests"),
                      mapping={"queued": 3, 'odd"\n\\': 1})
    port = stack.port()
    hookwell.start("drain", "--listen", port, config="attempts = 1\n" + APPLY)
    for line in ('deliveries_dead{queue="q",destination="apply"} 1',
                 'stored_total{queue="q"} 2', 'duplicates_total{queue="q"} 1',
                 'requests_total{queue="q",result="queued"} 3', "drainers 1"):
        text = await_metric(port, line)
    assert "private" not in text
    run(["promtool", "check", "metrics"], stdin=text)

    served = set(re.findall(r"(?m)^hookwell_\w+", text))
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert served == set(re.findall(r"`(hookwell_\w+)`", manual))
    assert served > set(re.findall(r"hookwell_\w+", RULES.read_text()))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(port, "/")


def test_health_does_not_depend_on_the_servers(stack):
    port = stack.port()
    stack.hookwell(f"redis://127.0.0.1:{stack.port()}",
                   f"postgresql://127.0.0.1:{stack.port()}/x").start(
        "drain", "--listen", f"127.0.0.1:{port}")
    text = await_metric(port, "postgres_up 0")
    assert "\nhookwell_redis_up 0\n" in text
    assert "hookwell_drainers" not in text  # unknown, which is not 0
    with socket.create_connection(("127.0.0.1", port)) as silent:
        silent.sendall(b"GET /hea")
        assert get(port, "/healthz") == "ok\n"


def test_a_port_in_use_is_an_error(hookwell, redis):
    result = hookwell.run("drain", "--listen", redis.port, check=False)
    assert result.returncode == 1 and "already in use" in result.stderr


def test_dead_events_are_announced_once(stack, hookwell, redis, db):
    install_function(hookwell, db, "RAISE '%', e.payload;")
    slack = stack.receiver(lambda call: 500)
    config = f"alert_url = {slack.url}/token\nattempts = 1\n" + APPLY
    drainers = [hookwell.start(config=config) for _ in range(3)]

    def logs():
        return "".join(drainer.log() for drainer in drainers)

    redis.add("q", **entry(1, card="4242x"))
    eventually(lambda: "alert_url: HTTP 500" in logs())

    taken = []
    slack.respond = lambda call: taken.append(call.body.decode()) or 200
    eventually(lambda: taken)
    hookwell.run("dlq", "drop", "q", "1")
    eventually(lambda: "Resolved" in taken[-1])
    assert len(taken) == 2 and "q/apply: 1 delivery is dead" in taken[0]
    assert "4242x" not in "".join(texts(slack))
    assert "token" not in logs()


def test_outages_are_announced_once(stack, redis):
    db = stack.postgres().database()
    hookwell = stack.hookwell(redis, db)
    slack = stack.receiver()
    for _ in range(2):
        hookwell.start(config=f"alert_url = {slack.url}\nalert_after = 200ms"
                       ).wait_log("is draining")
    for server, name in (db.server, "Postgres"), (redis, "Redis"):
        server.stop()
        await_alert(slack, f"Problem:. {name}: unreachable")
        server.start()
        await_alert(slack, f"Resolved:. {name}: unreachable")
    assert len(slack.calls) == 4

    db.server.stop()
    redis.stop()
    await_alert(slack, "Problem:. Redis and Postgres: unreachable")


Q = '{queue="q"}'
TO = '{queue="q",destination="d"}'
REQUESTS = 'hookwell_requests_total{queue="q",result="%s"}'
HEALTHY = {
    'up{job="hookwell"}': 1, "hookwell_redis_up": 1, "hookwell_postgres_up": 1,
    'hookwell_redis_used_bytes{server="s"}': 10,
    'hookwell_redis_max_bytes{server="s"}': 100,
    'hookwell_redis_used_bytes{server="unlimited"}': 10,
    'hookwell_redis_max_bytes{server="unlimited"}': 0,
    REQUESTS % "queued": "0+5", REQUESTS % "bad_signature": "0+1",
    REQUESTS % "redis_full": 7, "hookwell_lag_seconds" + Q: 3,
    "hookwell_dead_letters" + Q: 0, "hookwell_deliveries_dead" + TO: 0,
    "hookwell_lost_total" + Q: 0, "hookwell_vanished_total" + Q: 0,
}
INCIDENTS = [
    ("NoDrainer", 'up{job="hookwell"}', 0),
    ("RedisDown", "hookwell_redis_up", 0),
    ("PostgresDown", "hookwell_postgres_up", 0),
    ("RedisFilling", 'hookwell_redis_used_bytes{server="s"}', 81),
    ("SendersRefused", REQUESTS % "redis_full", "0+1"),
    ("NothingVerifies", REQUESTS % "queued", 9),
    ("StoreBehind", "hookwell_lag_seconds" + Q, 400),
    ("StoreDown", "hookwell_store_down_seconds" + Q, 200),
    ("DeliveryBehind", "hookwell_due_lag_seconds" + TO, 400),
    ("DestinationDown", "hookwell_destination_down_seconds" + TO, 200),
    ("DeadEvents", "hookwell_dead_letters" + Q, 1),
    ("DeadEvents", "hookwell_deliveries_dead" + TO, 1),
    ("Loss", "hookwell_vanished_total" + Q, 1),
]


def rule_test(series, firing):
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x40"}
                         for name, value in series.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "30m",
            "exp_samples": [{"labels": f'{{alertname="Hookwell{name}"}}',
                             "value": 1} for name in firing]}]}


def test_each_rule_fires_for_its_incident_alone(stack):
    assert ({name for name, _, _ in INCIDENTS}
            == set(re.findall(r"alert: Hookwell(\w+)", RULES.read_text())))
    tests = [rule_test(HEALTHY, [])] + [
        rule_test({**HEALTHY, series: value}, [name])
        for name, series, value in INCIDENTS]
    run(["promtool", "test", "rules", stack.file("rules.yml", json.dumps(
        {"rule_files": [str(RULES)], "tests": tests}))])
