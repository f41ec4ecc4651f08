"""What a sender sees, and what its request becomes, while Redis is well."""

import base64
import contextlib
import hashlib
import hmac
import json
import random
import time
import uuid
from pathlib import Path

import pytest

from harness import SECRET, eventually, sign_github, sign_stripe
from harness.client import read_reply
from harness.senders import bodies, hook, outcome, together

STRIPE = hook("stripe", f"hookwell_secret {SECRET};", "stripe")
GITHUB = hook("github", f"hookwell_secret {SECRET};", "github")
LARGE = "client_max_body_size 25m;"
NCHAN = Path("/usr/lib/nginx/modules/ngx_nchan_module.so")
MB = 1024 * 1024


def test_a_signed_request_becomes_an_entry(nginx, redis):
    edge = nginx(STRIPE)
    body = b'{"id":"evt_1","type":"invoice.paid"}'
    reply = edge.post("/stripe", body,
                      {**sign_stripe(body), "Authorization": "Bearer hush"})
    assert (reply.status, reply.json()) == (202, {"id": "evt_1"})
    [entry] = redis.entries("stripe")
    assert json.loads(entry.pop("headers")) == {
        "content-type": "application/json"}
    assert entry == {"id": b"evt_1", "type": b"invoice.paid", "body": body}
    assert redis.client.smembers("hookwell:queues") == {b"stripe"}


def test_refusals_are_explained_logged_and_counted(nginx, redis):
    edge = nginx(
        f"""access_log results results; client_max_body_size 1k;
        error_page 401 405 413 503 =200 /fine;
        location = /fine {{ return 200; }} {STRIPE}""",
        http="log_format results '$status $hookwell_result $hookwell_id "
             "$hookwell_type';")
    body = b'{"id":"evt_1","type":"a.b"}'
    began = time.time() * 1000
    edge.post("/stripe", body, sign_stripe(body))
    edge.post("/stripe", body)
    edge.post("/stripe", body + b" ", sign_stripe(body))
    edge.post("/stripe", body,
              sign_stripe(body, timestamp=int(time.time()) - 550))
    assert edge.get("/stripe").headers["Allow"] == "POST"
    edge.post("/stripe", b"x" * 1025)
    edge.post("/stripe", [b"x" * 1025])
    edge.get("/fine")

    # A worker reports what it has left as it quits.
    edge.stop()
    assert (edge.dir / "results").read_text().splitlines() == [
        "202 queued evt_1 a.b", "401 bad_signature - -",
        "401 bad_signature - -", "401 stale_timestamp - -",
        "405 bad_method - -", "413 too_large - -", "413 too_large - -",
        "200 - - -"]
    counts = {name.decode(): int(value) for name, value in
              redis.client.hgetall(redis.key("stripe", ":requests")).items()}
    for result in "bad_signature", "stale_timestamp", "bad_method", "too_large":
        assert began - 1000 < counts.pop(f"last:{result}") < began + 60000
    assert counts == {"queued": 1, "bad_signature": 2, "stale_timestamp": 1,
                      "bad_method": 1, "too_large": 2}
    assert redis.length("stripe") == 1
    assert "9 minutes" in edge.log()
    assert SECRET not in edge.log()


@pytest.mark.parametrize("protocol", ["plain", "chunked", "http2"])
def test_bodies_of_every_size_arrive_exactly(nginx, redis, protocol):
    edge = nginx(LARGE + GITHUB, listen="http2" * (protocol == "http2"))
    sizes = [0, 1, 2000, 9000, 12000, 32767, 32768, 65536, 600000,
             25 * MB if protocol == "plain" else 2 * MB]
    sent = [random.Random(size).randbytes(size) for size in sizes]
    for body in sent:
        headers = sign_github(body)
        if protocol == "http2":
            reply = edge.post_http2("/github", body, headers)
        elif protocol == "chunked":
            reply = edge.post("/github", [body[:7], body[7:]], headers)
        else:
            reply = edge.post("/github", body, headers)
        assert reply.status == 202
    assert ([hashlib.md5(body).digest() for body in bodies(redis, "github")]
            == [hashlib.md5(body).digest() for body in sent])


def test_expect_and_pipelining(nginx, redis):
    edge = nginx(hook())
    head = b"POST /q HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n"
    with edge.connect() as connection:
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"a")
        assert read_reply(connection).status == 202
        connection.sendall(head + b"\r\nb" + head
                           + b"Connection: close\r\n\r\nc")
        assert connection.makefile("rb").read().count(b"HTTP/1.1 202") == 2
    assert bodies(redis) == [b"a", b"b", b"c"]


def test_large_bodies_take_turns_in_the_buffer(nginx, redis):
    edge = nginx(LARGE + hook(more="hookwell_buffer 1m;"))
    sent = [bytes([n]) * 700000 for n in range(8)]
    replies = together(lambda body: edge.post("/q", body), sent)
    assert {outcome(reply) for reply in replies} == {"queued"}
    assert sorted(bodies(redis)) == sent
    assert edge.post("/q", bytes(MB + 1)).status == 413
    assert "larger than hookwell_buffer" in edge.log()


def test_minted_ids_are_unique_and_sort_by_time(nginx):
    edge = nginx(hook(), workers=2, listen="reuseport")

    def mint():
        return [reply.json()["id"] for reply in
                together(lambda _: edge.post("/q", b"same"), range(20))]

    before = mint()
    edge.reload()
    after = mint()
    assert len(set(before + after)) == 40
    assert max(before) < min(after)
    first = uuid.UUID(min(before))
    assert first.version == 7
    assert abs((first.int >> 80) / 1000 - time.time()) < 60


def test_selectors_splitting_headers_and_replies(nginx, redis):
    edge = nginx(hook("quiet", "hookwell_reply 204;") + hook(more="""
        hookwell_split /events; hookwell_id $arg_shop json:/n;
        hookwell_type json:/kind; hookwell_header X-Trace;
        hookwell_header x-batch json:/batch;
        hookwell_header x-peer $remote_addr;
        hookwell_reply 200 "<ok/>" text/xml;"""))
    reply = edge.post("/q?shop=s", '{"batch":"b","events":[{"n":1,"kind":"k"},'
                      '{"n":2}]}', {"X-Trace": "t", "X-Other": "o"})
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (
        200, "text/xml", b"<ok/>")
    first, second = redis.entries("q")
    assert first["id"].startswith(b"s:1") and second["id"].startswith(b"s:2")
    assert (first["type"], second["body"]) == (b"k", b'{"n":2}')
    assert json.loads(second["headers"]).items() >= {
        "x-trace": "t", "x-batch": "b", "x-peer": "127.0.0.1"}.items()
    assert b"x-other" not in second["headers"]
    reply = edge.post("/quiet", b"x")
    assert (reply.status, reply.body) == (204, b"")


def test_a_long_array_is_queued_whole_and_in_order(nginx, redis):
    edge = nginx(LARGE + hook(more='hookwell_split "";'))
    elements = [b'"%d"' % n for n in range(6000)]
    elements[3000] = b'"%b"' % (b"x" * 100000)
    assert edge.post("/q", b"[%b]" % b",".join(elements)).status == 202
    assert bodies(redis) == elements


def test_each_tenant_has_its_own_secret(nginx, redis):
    edge = nginx(
        hook("q", "hookwell_secret $secret; hookwell_id $arg_t json:/id;",
             "stripe"),
        http="map $arg_t $secret { a whsec_a; b whsec_b; }")
    body = b'{"id":"1"}'
    for tenant, secret, status in [("a", "whsec_a", 202), ("b", "whsec_b", 202),
                                   ("a", "whsec_b", 401), ("c", "", 401)]:
        assert edge.post(f"/q?t={tenant}", body,
                         sign_stripe(body, secret)).status == status
    assert [entry["id"] for entry in redis.entries("q")] == [b"a:1", b"b:1"]


def test_the_signed_url_is_the_senders(nginx):
    secret = "hookwell_secret token;"
    edge = nginx("rewrite ^/old$ /a?added=1;" + hook("a", secret, "twilio")
                 + hook("b", secret + "hookwell_url https://shop$request_uri;",
                        "twilio"))

    def post(path, url):
        mac = hmac.digest(b"token", url.encode() + b"Bodyhi", "sha1")
        return edge.post(path, "Body=hi", {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Twilio-Signature": base64.b64encode(mac)}).status // 100

    assert post("/old?x=1", f"{edge.url}/old?x=1") == 2
    assert post("/b?x=1", "https://shop/b?x=1") == 2
    assert post("/b?x=1", f"{edge.url}/b?x=1") == 4


def test_a_handshake_is_answered_and_not_queued(nginx, redis):
    edge = nginx(hook("q", "hookwell_secret s;", "meta verify_token=word"))
    reply = edge.get("/q?hub.mode=subscribe&hub.verify_token=word"
                     "&hub.challenge=42")
    assert (reply.status, reply.body) == (200, b"42")
    eventually(lambda: redis.client.hgetall(redis.key("q", ":requests")),
               {b"handshake": b"1"})
    assert redis.length("q") == 0


def test_jobs_are_queued_whole_or_not_at_all(nginx, redis):
    edge = nginx(hook("q", "hookwell_secret key; hookwell_jobs on;", "bearer"))

    def post(*jobs):
        return edge.post("/q", json.dumps(jobs),
                         {"Authorization": "Bearer key"})

    job = {"id": "a", "type": "remind", "payload": {}}
    reply = post(job, {**job, "id": "b", "delay": "soon"})
    assert reply.status == 400 and "delay" in reply.text
    # As curl -d sends it, from a shell that keeps the quotes.
    reply = edge.post("/q", "'{}'", {
        "Authorization": "Bearer key",
        "Content-Type": "application/x-www-form-urlencoded"})
    assert reply.status == 400 and "after byte 0:" in reply.text
    assert redis.length("q") == 0
    answer = post(job, {**job, "id": "b", "delay": "10m"}).json()
    assert answer["ids"] == ["a", "b"]
    assert [answer["batch"].encode() in entry["job"]
            for entry in redis.entries("q")] == [True, True]


def test_it_works_within_nginx_s_other_features(nginx, redis):
    edge = nginx(
        hook("a", "if ($arg_x) { set $y 1; } limit_except GET { allow all; }")
        + hook("b", "if ($arg_x) { set $y 1; } client_body_in_file_only clean;")
        + hook("c", "mirror /copy;") + hook("copy", "internal;"))
    for path in "/a", "/b", "/b?x=1", "/c":
        assert edge.post(path, b"x" * 50000).status == 202
    for queue, count in dict(a=1, b=2, c=1, copy=1).items():
        eventually(lambda: bodies(redis, queue) == [b"x" * 50000] * count)


def test_it_can_stand_in_for_an_application_that_is_down(stack, nginx, redis):
    down = f"proxy_pass http://127.0.0.1:{stack.port()};"
    edge = nginx(f"""
        error_page 413 502 =200 @queue;
        location /app {{ {down} }}
        location /strict {{ client_max_body_size 1; }}
        location @queue {{
            hookwell q; hookwell_verify bearer; hookwell_secret key;
        }}""")
    key = {"Authorization": "Bearer key"}
    assert edge.post("/app", b"forged").status == 401
    assert edge.post("/app", b"kept", key).status == 202
    assert edge.post("/app", [b"also ", b"kept"], key).status == 202
    assert outcome(edge.post("/strict", b"discarded", key)) == "internal_error"
    assert bodies(redis) == [b"kept", b"also kept"]


def test_an_http2_body_that_was_discarded_is_refused(stack, nginx, redis):
    edge = nginx(f"""
        error_page 413 = @queue;
        location /strict {{
            client_max_body_size 10; proxy_pass http://127.0.0.1:{stack.port()};
        }}
        location @queue {{ hookwell q; hookwell_verify none; }}""",
                 listen="http2")
    assert edge.post_http2("/strict", b"x" * 100).status == 503
    assert bodies(redis) == []


def test_a_token_in_the_url_stays_out_of_the_log_and_the_entry(nginx, redis):
    edge = nginx(hook("q", "hookwell_secret hush1;", "token arg=key"))
    assert edge.post("/q?key=hush2").status == 401
    assert edge.post("/q?key=hush1").status == 202
    redis.client.config_set("maxmemory", 1)
    assert outcome(edge.post("/q?key=hush1")) == "redis_full"
    assert "bad_signature" in edge.log()
    assert "hush" not in edge.log() + repr(redis.entries("q"))


def test_nchan_s_own_hiredis_does_not_interfere(stack, nginx, redis):
    if not NCHAN.exists():
        pytest.skip("nchan is not installed")
    # No directive keeps it from taking over the system nginx's folder.
    nchan = stack.file("nchan.so", NCHAN.read_bytes().replace(
        b"/var/lib/nginx/body", b"nchan_temp_messages"))
    if "instead of" in stack.nginx_test(modules=[nchan]).stderr:
        pytest.skip("nchan was built for another version of nginx")
    edge = nginx(hook(), modules=[nchan])
    assert edge.post("/q", b"x").status == 202
    assert bodies(redis) == [b"x"]


def test_a_reply_never_goes_to_another_sender(stack, redis):
    proxy = stack.proxy(redis)
    edge = stack.nginx(hook(more="hookwell_id $arg_id;"),
                       redis=proxy.url(redis))
    assert edge.post("/q?id=first").status == 202
    trap = proxy.trap("freeze", b"gone")
    with contextlib.ExitStack() as connections:
        def send(name):
            connection = connections.enter_context(edge.connect())
            connection.sendall(b"POST /q?id=%b HTTP/1.0\r\n"
                               b"Content-Length: 0\r\n\r\n" % name)
            return connection

        send(b"gone").close()
        trap.wait()
        staying = send(b"staying")
        proxy.thaw()
        assert read_reply(staying).json() == {"id": "staying"}
    assert [entry["id"] for entry in redis.entries("q")] == [
        b"first", b"gone", b"staying"]
