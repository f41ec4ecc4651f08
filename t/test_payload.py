"""The payload column and JSON pointers, against Postgres's own reading."""

import base64
import json
import random

import pytest

from harness import ROOT

SUITE = ROOT.parent / "shared" / "json-suite.jsonl"
FORM = "application/x-www-form-urlencoded"
KEYS = ['"a"', '"b"', '"\\u0061"', '"c/~"', '"1"', '""', '"\\u00e9"']
SCALARS = ["null", "true", "false", "0", "-12.50", "1E+3", '"x"', '"é🎉"',
           '"\\ud83c\\udf89"', '"\\\\u0000\\"\\n"', '"%s"' % ("long " * 9)]
NOISE = [*(bytes([c]) for c in b'{}[],:"\\ 0e.-\0\t\xff\xc3'), b"",
         b"\\u0000", b"\\ud800", b"\xed\xa0\x80"]
READING = """
    CREATE FUNCTION reading(body bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
    BEGIN
        RETURN convert_from(body, 'UTF8')::jsonb;
    EXCEPTION WHEN OTHERS THEN
        RETURN NULL;
    END $$"""


def store(redis, hookwell, bodies, kind="application/json", config=None):
    headers = json.dumps({"content-type": kind})
    redis.add_all("q", ({"id": n, "headers": headers, "body": body}
                        for n, body in enumerate(bodies)))
    hookwell.drain(config)


def check_against_postgres(redis, hookwell, db, bodies, config=None):
    """A payload that jsonb refused would cost its event its row."""
    store(redis, hookwell, bodies, config=config)
    db.sql(READING)
    assert db.count() == len(bodies)
    assert db.value("SELECT count(reading(body)) FROM hookwell.events") > 5
    assert db.column("""
        SELECT id FROM hookwell.events WHERE reading(body) IS NOT NULL
        AND payload IS DISTINCT FROM reading(body)""") == []


def value(dice, depth=0):
    kind = dice.randrange(2 if depth > 3 else 5) if depth else 4
    if kind < 2:
        return dice.choice(SCALARS)
    items = [value(dice, depth + 1) for _ in range(dice.randrange(5))]
    if kind == 2:
        return "[%s]" % ", ".join(items)
    return "{%s}" % ",\r\n".join(f"{dice.choice(KEYS)} :{item}"
                                 for item in items)


@pytest.mark.skipif(not SUITE.exists(), reason="no copy of JSONTestSuite")
def test_json_test_suite(redis, hookwell, db):
    check_against_postgres(redis, hookwell, db, [
        base64.b64decode(json.loads(line)["body_b64"])
        for line in SUITE.read_text().splitlines()])


def test_limits_of_numbers_and_nesting(redis, hookwell, db):
    numbers = [f"{digits}e{edge + offset}"
               for digits in ("1", "-10", "0.01", "1.50", "0", "0.0")
               for edge in (131071, -16383, 2**30 - 1, 2**70)
               for offset in range(-3, 4)]
    # Newer servers take this one exponent more; we keep to the oldest's limit.
    if int(db.value("SHOW server_version_num")) >= 160000:
        numbers = [n for n in numbers if not n.endswith(f"e{2**30 - 1}")]
    for extra in 0, 1:
        numbers += ["9" * (131072 + extra), "0." + "1" * (16383 + extra)]
    nested = [opener * depth + "1" + closer * depth for depth in (5000, 50_000)
              for opener, closer in (("[", "]"), ('{"a":', "}"))]
    check_against_postgres(redis, hookwell, db, numbers + nested)


def test_damaged_documents(redis, hookwell, db):
    dice, bodies = random.Random(1), []
    for _ in range(4000):
        body = value(dice).encode()
        at = dice.randrange(len(body))
        bodies.append(body[:at] + dice.choice(NOISE)
                      + body[at + dice.randrange(2):])
    check_against_postgres(redis, hookwell, db, bodies)


@pytest.mark.parametrize("pointer, path", [
    ("/a/1", "{a,1}"), ("/c~1~0/a", "{c/~,a}")])
def test_pointers_find_what_jsonb_finds(redis, hookwell, db, pointer, path):
    dice = random.Random(2)
    check_against_postgres(redis, hookwell, db,
                           [value(dice) for _ in range(3000)],
                           f"[queue q]\nkey = json:{pointer}\n")
    found = f"payload #>> '{path}'"
    assert db.value("SELECT count(key) FROM hookwell.events") > 20
    assert db.column(f"""
        SELECT id FROM hookwell.events
        WHERE (key IS NULL) <> ({found} IS NULL) OR key <> {found}
        AND jsonb_typeof(payload #> '{path}') = 'string'
        AND strpos({found}, chr(10)) = 0""") == []


@pytest.mark.parametrize("kind, cases", [
    ("text/plain", {
        b'\xef\xbb\xbf{"a":1}': {"a": 1},
        b'{"\\u0000":"\\udc00\xff\\\\u0000"}':
            {"\ufffd": "\ufffd\ufffd\\u0000"},
        b"<a/>": None, b"\0\xff": None, b"": None}),
    (FORM + "; charset=utf-8", {
        b"b=2&a=x+%22%0A&b=1&&c&d=%00%zz": {
            "a": 'x "\n', "b": ["2", "1"], "c": "", "d": "\ufffd%zz"},
        b"payload=%5B1%5D": [1], b"payload=x": {"payload": "x"},
        b"payload=1&a=2": {"payload": "1", "a": "2"},
        b'{"from":"curl -d"}': {"from": "curl -d"}}),
])
def test_what_is_not_plain_json(redis, hookwell, db, kind, cases):
    store(redis, hookwell, cases, kind)
    assert db.column("SELECT payload FROM hookwell.events ORDER BY seq") == [
        *cases.values()]
