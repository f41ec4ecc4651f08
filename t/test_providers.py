"""Every provider through nginx. t/unit/test_vectors.c has the timestamps."""

import base64
import hashlib
import hmac
import json
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness import SECRET, sign_github

VECTORS = [json.loads(line) for line in
           (Path(__file__).parent / "vectors.jsonl").read_text().splitlines()]
PROVIDERS = list(dict.fromkeys(vector["provider"] for vector in VECTORS))
STATUS = dict.fromkeys("slack paddle zoom meta mailgun linear discord".split(),
                       200) | {"twilio": 204}
JSON = {"Content-Type": "application/json"}
FORM = "application/x-www-form-urlencoded"
KEY = "00112233445566778899aabbccddeeff"


def location(name, verify, secret=None, more=""):
    secret = f'hookwell_secret "{secret}";' if secret else ""
    return f"""location = /{name} {{
        hookwell {name}; hookwell_verify {verify}; {secret} {more} }}"""


def mac(secret, message, algorithm="sha256"):
    return hmac.digest(secret.encode(), message, algorithm)


def ids(redis, queue):
    return [entry["id"].decode() for entry in redis.entries(queue)]


def vector_location(name, vector):
    words = [f'"{key}={vector[key]}"' for key in
             ("verify_token", "endpoint_id") if key in vector]
    secrets = [f'hookwell_secret "{each}";' for each in vector["secrets"]]
    public = vector["url"].partition("?")[0]
    return location(name, " ".join([vector["provider"], *words]), more=f"""
        {" ".join(secrets)} hookwell_tolerance off;
        hookwell_url {public}$is_args$args;""")


def replay(edge, name, vector):
    query = "".join(vector["url"].partition("?")[1:])
    return edge.request(vector["method"], f"/{name}{query}",
                        base64.b64decode(vector["body_b64"]) or None,
                        dict(vector["headers"]))


def test_vectors(nginx, redis):
    vectors = {f"v{n}": vector for n, vector in enumerate(VECTORS)
               if not {"policy", "boundary"} & set(vector.get("tags", []))
               and not any(word in vector["name"] for word in
                           ("stale", "future", "in-seconds"))}
    assert len({v["provider"] for v in vectors.values()}) == 19
    edge = nginx("".join(vector_location(*item) for item in vectors.items()))
    for name, vector in vectors.items():
        reply = replay(edge, name, vector)
        got = vector["name"], reply.status, redis.length(name)
        if vector["expect"] == "reject":
            assert got == (vector["name"], 401, 0)
        elif answer := vector.get("response"):
            assert got == (vector["name"], answer["status"], 0)
            assert reply.text == answer["body"]
        else:
            status = (204 if vector.get("variant") == "webhook-events"
                      else STATUS.get(vector["provider"], 202))
            assert got == (vector["name"], status, vector.get("event_count", 1))
            assert vector["provider"] != "slack" or reply.body == b""
            for secret in vector["secrets"]:
                assert secret not in str(redis.entries(name))
        if vector["name"] == "twilio/get":
            entry, = redis.entries(name)
            assert entry["body"].decode() == vector["url"].partition("?")[2]
            assert json.loads(entry["headers"]) == {"content-type": FORM}


def test_send_signs_as_every_scheme_with_a_shared_secret(
        stack, nginx, redis):
    cases = [(name, "application/json", b'{"a":1}') for name in [
        *(p for p in PROVIDERS if p not in ("discord", "sendgrid")),
        "bearer", "basic", "token header=X-Key", "token arg=key",
        "hmac header=X-S timestamp=X-T algorithm=sha512 encoding=base64"]]
    cases += [("twilio", FORM, b"b=2&a=1+1"), ("mailgun", FORM, b"a=1"),
              ("adyen", "application/json",
               b'{"notificationItems":[{"NotificationRequestItem":{"a":1}}]}')]
    secrets = {"basic": "user:password"}
    edge = nginx("".join(location(f"q{n}", scheme, secrets.get(scheme, KEY))
                         for n, (scheme, _, _) in enumerate(cases)))
    program = stack.hookwell(redis)
    for n, (scheme, kind, body) in enumerate(cases):
        saved = f"\ufeff\r\n {secrets.get(scheme, KEY)} \r\n".encode()
        program.run("send", f"{edge.url}/q{n}", "--as", scheme,
                    "--secret-file", stack.file(f"key{n}", saved),
                    "--content-type", kind, stdin=body)
        assert (scheme, redis.length(f"q{n}")) == (scheme, 1)
        assert KEY not in str(redis.entries(f"q{n}"))

    key = stack.file("wrong", "ab" * 32)
    for scheme, said in ("stripe", "401"), ("discord", "public key"):
        result = program.run("send", f"{edge.url}/q0", "--as", scheme,
                             "--secret-file", key, check=False)
        assert result.returncode == 1 and said in result.stderr


def test_general_hmac(nginx):
    edge = nginx(location("q", """hmac header=X-S algorithm=sha1 prefix=v=
        timestamp=X-T "signed={timestamp}:{header:X-N}:{body}" """, KEY * 3))
    for age, nonce, status in (0, "n", 202), (0, "m", 401), (900, "n", 401):
        stamp = int(time.time()) - age
        signature = mac(KEY * 3, b"%d:n:{}" % stamp, "sha1").hex()
        assert edge.post("/q", b"{}", {"X-S": f"v={signature}", "X-T": stamp,
                                       "X-N": nonce}).status == status
    edge.wait_log("15 minutes old")


def test_standard_webhooks_challenge(nginx, redis):
    key = b"k" * 32
    edge = nginx(location("q", "svix", base64.b64encode(key).decode()))
    reply = edge.post("/q", b"", {"webhook-challenge": "abc"})
    answer = hmac.digest(mac(key.decode(), b"wev-v1"), b"abc", "sha256")
    assert (reply.status, redis.length("q")) == (204, 0)
    assert reply.headers["webhook-challenge-response"] == (
        "v1," + base64.b64encode(answer).decode())


def test_mailgun_multipart(nginx, hookwell, db):
    edge = nginx(location("q", "mailgun", KEY))
    fields = {"timestamp": str(int(time.time())), "token": "t" * 50}
    fields["signature"] = mac(KEY, "".join(fields.values()).encode()).hex()
    part = '--b\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    body = part % ("file", '; filename="a;b"', "x" * 500_000) + "".join(
        part % (name, "", value) for name, value in fields.items()) + "--b--"
    kind = {"Content-Type": 'multipart/form-data; boundary="b"'}
    assert edge.post("/q", body.replace("ttt", "ttu"), kind).status == 401
    assert edge.post("/q", body, kind).status == 200
    hookwell.drain()
    assert db.value("SELECT payload FROM hookwell.events") == fields


def test_ids(nginx, redis):
    edge = nginx(
        location("one", "none", more="hookwell_id json:/a;")
        + location("two", "none", more="hookwell_id json:/a json:/b;")
        + location("split", "none", more='hookwell_split "";'))
    for value in "x", 7, "x" * 256, "a\0", "\ud83d", "\ud83e", "", None, "":
        edge.post("/one", json.dumps({"a": value}), JSON)
    assert len(set(ids(redis, "one"))) == 9
    assert ids(redis, "one")[:4] == ["x", "7", *(
        hashlib.sha256(raw).hexdigest() for raw in (b"x" * 256, b"a\0"))]

    for a, b in ("x:y", "z"), ("x", "y:z"):
        edge.post("/two", json.dumps({"a": a, "b": b}), JSON)
    assert ids(redis, "two") == [r"x\:y:z", r"x:y\:z"]

    reply = edge.post("/split", "[1, {} ]", {"Idempotency-Key": "k"})
    assert reply.json() == {"ids": ["k:0", "k:1"]}
    assert [e["body"] for e in redis.entries("split")] == [b"1", b"{}"]
    for count, entries in (10_000, 10_000), (10_001, 1), (0, 1):
        before = redis.length("split")
        assert edge.post("/split", json.dumps([0] * count)).status == 202
        assert redis.length("split") - before == entries


def test_cases_that_have_hurt_others(nginx, hookwell, db):
    edge = nginx("client_max_body_size 8k;"
                 + location("github", "github", SECRET)
                 + location("linear", "linear", SECRET)
                 + location("batch", "none", more='hookwell_split "";'))
    form = b"payload=%7B%22a%22%3A+%22%5Cud83d%22%7D"
    assert edge.post("/github", form, sign_github(form)
                     | {"Content-Type": FORM}).status == 202
    large = b" " * 9000
    assert edge.post("/github", large, sign_github(large)).status == 413
    now_ms = int(time.time() * 1000)
    for n in range(2):
        body = json.dumps({"webhookId": "same", "n": n,
                           "webhookTimestamp": now_ms}).encode()
        signed = {"Linear-Signature": mac(SECRET, body).hex()}
        assert edge.post("/linear", body, signed).status == 200
    edge.post("/batch", json.dumps([{"a": "\0"}] + [{"a": "b"}] * 99))
    hookwell.drain()

    def payloads(queue):
        return db.column("SELECT payload FROM hookwell.events"
                         f" WHERE queue = '{queue}' ORDER BY seq")

    assert payloads("github") == [{"a": "\ufffd"}]
    assert len(payloads("linear")) == 2
    assert payloads("batch") == [{"a": "\ufffd"}] + [{"a": "b"}] * 99


@pytest.mark.parametrize("verify, secret, more, said", [
    ("strype", "s", "", "use one of: stripe"),
    ("hmac", "s", "", "needs header=NAME"),
    ("hmac header=X algorithm=md5", "s", "", "sha256 sha1 sha512"),
    ('hmac header=X timestamp=T "signed={body}"', "s", "", "not signed"),
    ("token", "s", "", "either header=NAME or arg=NAME"),
    ("basic", "s", "", "USER:PASSWORD"),
    ("discord", "abcd", "", "64 hex digits"),
    ("bearer", "s", "hookwell_header Authorization;", "credential"),
    ("gitlab", "s", "hookwell_id $http_x_gitlab_token;", "credential"),
    ("stripe", "s", "hookwell_header a $cookie_a;", "credential"),
    ("stripe", "s", "hookwell_id json:id;", "JSON pointer"),
])
def test_mistakes_are_named(stack, verify, secret, more, said):
    result = stack.nginx_test(location("q", verify, secret, more))
    assert result.returncode == 1 and said in result.stderr


def test_long_headers_are_not_multiplied_by_a_split(nginx, redis):
    edge = nginx(location("q", "none", more='hookwell_split "";'))
    body = json.dumps([0] * 10000).encode()
    edge.post("/q", body, {"traceparent": "a" * 8000})
    assert [entry["body"] for entry in redis.entries("q")] == [body]
    reply = edge.post("/q", b"[0, 0]", {"Idempotency-Key": ":" * 8000})
    digest = hashlib.sha256(b":" * 8000).hexdigest()
    assert reply.json() == {"ids": [f"{digest}:0", f"{digest}:1"]}


def test_ids_that_only_look_alike_stay_apart(nginx, redis):
    edge = nginx(location("split", "none", more='hookwell_split "";')
                 + location("whole", "none", more="hookwell_id json:/id;"))
    edge.post("/split", b"[1, 2]", {"Idempotency-Key": "order"})
    edge.post("/split", b"{}", {"Idempotency-Key": "order:1"})
    for nothing in [False, [], {}] * 2:
        edge.post("/whole", json.dumps({"id": nothing}))
    assert len(set(ids(redis, "split"))) == 3
    assert len(set(ids(redis, "whole"))) == 6


def test_a_timestamp_cannot_take_the_start_of_the_body(nginx):
    edge = nginx(location("q", "zoom", SECRET))
    signature = "v0=" + mac(SECRET, b'v0:1700000000:{"a":{"b":1}}').hex()
    assert [edge.post("/q", body, {"x-zm-signature": signature,
                                   "x-zm-request-timestamp": stamp}).status
            for stamp, body in [("1700000000", b'{"a":{"b":1}}'),
                                ('1700000000:{"a"', b'{"b":1}}')]] == [200, 401]


def test_ed25519_has_a_size_limit(nginx):
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    edge = nginx(location("q", "discord", public.hex(),
                          "client_max_body_size 9m;"))
    assert [edge.post("/q", body, {
        "X-Signature-Timestamp": "1",
        "X-Signature-Ed25519": key.sign(b"1" + body).hex()}).status < 300
        for body in (b"x" * (4 << 20), b"x" * (5 << 20))] == [True, False]
    assert "4 MB at most" in edge.log()
