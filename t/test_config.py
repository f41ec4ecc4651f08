"""Mistakes in the settings. unit/test_config.c checks the values read."""

import re

import pytest

KEY = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
PUBLIC_KEY = "whpk_11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo="
ENDPOINT = "[endpoint q/e]\nurl = http://x\nsecret_file = ../key\n"
SCHEDULE = "[schedule s]\nqueue = q\n"


@pytest.fixture
def refusal(stack):
    """What `drain` says, when it has no server to go on to."""
    for name, content in {"key": KEY, "blank": "\r\n", "public": PUBLIC_KEY,
                          "bad": "whsec_SECRET!"}.items():
        (stack.dir / name).write_text(content)

    def run(config=None, *words, **options):
        result = stack.hookwell().run("drain", *words, config=config,
                                      check=False, **options)
        assert result.returncode != 0
        assert "SECRET" not in result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize("text, line, said", [
    ("; a\n\nbatchsize = 1", 3, 'unknown setting.*\n.*mean "batch_size"'),
    ("; a\r\n\r\ncolour = 1\r\n", 3, "unknown setting.*\n.*docs/settings"),
    ("attempts = 1\nATTEMPTS = 2", 2, "already set on line 1"),
    ("apply = f", 1, r"does not belong here\n.*under \[queue NAME\]"),
    ("[queue q]\nredis = redis://x", 2, "belong here\n.*top of the file"),
    (ENDPOINT + "keep = 1d", 4, "does not belong here"),
    ("attempts", 1, "not a setting.*\n.*NAME = VALUE"),
    (ENDPOINT + "header Bearer SECRET==", 4, "not a setting"),
    ("attempts = ; none", 1, "bad attempts: it has no value"),
    ("attempts = 0", 1, "bad attempts.*\n.*from 1 to"),
    ("batch_size = 1,000", 1, "bad batch_size.*\n.*whole number"),
    ("connections = 1", 1, "bad connections.*\n.*from 2 to"),
    ("timeout = 20", 1, "bad timeout.*\n.*with its unit"),
    ("keep = 0", 1, "bad keep.*\n.*forever"),
    ("backoff = 1h..1s", 1, "bad backoff.*\n.*SHORTEST..LONGEST"),
    ("rate = nan", 1, "bad rate"),
    ("rate = 5/m", 1, "bad rate.*\n.*a second"),
    ("payload = maybe", 1, r"bad payload.*\n.*yes\|no"),
    ("log_format = xml", 1, r"bad log_format.*\n.*text\|json"),
    ("listen = localhost", 1, "bad listen.*\n.*HOST:PORT"),
    ("redis = redis://:SECRET@x:y", 1, "bad redis: a port"),
    ("database = postgresql://u:SECRET%@x", 1, "bad database.*\n.*%25"),
    ("alert_url = ftp://SECRET", 1, "bad alert_url"),
    ("[queue q", 1, "must end with ]"),
    ("[queue]", 1, "needs a name"),
    ("[hookwell]", 1, "unknown heading"),
    ("[queue a b]", 1, "not a valid name"),
    (f"[queue {'q' * 65}]", 1, "not a valid name"),
    ("[queue q]\n[queue r]\n[queue q]", 3, "already on line 1"),
    ("payload = no\n[queue q]\napply = f", 3, 'with "payload = no"'),
    ("[queue q]\nversion = json:/v", 2, 'needs "key"'),
    ("[queue q]\nkey = hash\nrank = a, b", 3, 'needs "version"'),
    ("[queue q]\nkey = data.id", 2, "bad key"),
    ("[queue q]\nkey = $host", 2, "only in nginx"),
    ("[queue q]\nkey = json:/a, json:/b", 2, "ends with a comma"),
    ("[queue q]\nkey = hash\nversion = hash hash", 3, "one selector"),
    ("[endpoint e]", 1, r"belongs to a queue\n.*\[endpoint QUEUE/e\]"),
    ("[endpoint q/apply]", 1, "queue's function"),
    ("[endpoint q/-]", 1, "jobs that nothing takes"),
    ("[endpoint q/e]\nurl = http://x", 1, 'lacks "secret_file"'),
    ("[endpoint q/e]\nsecret_file = ../key", 1, 'lacks "url"'),
    ("[endpoint q/e]\nurl = x/hooks", 2, "bad url"),
    ("[endpoint q/e]\nsecret_file = absent", 2, "cannot read /.*/absent"),
    ("[endpoint q/e]\nsecret_file = ../blank", 2, "empty"),
    ("[endpoint q/e]\nsecret_file = ../bad", 2, "bad secret_file"),
    ("[endpoint q/e]\nsecret_file = ../public", 2, "public key.*cannot sign"),
    (ENDPOINT + "types = a.* b.*", 4, "bad types.*\n.*commas"),
    (ENDPOINT + "types = [a, b]", 4, "bracket"),
    (ENDPOINT + "types = a, 'b'", 4, "quote"),
    (ENDPOINT + "header = SECRET", 4, "header is malformed"),
    (ENDPOINT + "header = A: SECRET\vB: c", 4, "header is malformed"),
    (ENDPOINT + "header = Webhook-Id: 1", 4, "sets Webhook-Id itself"),
    (ENDPOINT + "header_file = ../bad", 4, "bad: a header is malformed"),
    (SCHEDULE, 1, 'lacks "cron"'),
    (SCHEDULE + "cron = 0 25 * * *", 3, 'bad cron: bad hour "25"'),
    (SCHEDULE + "timezone = Paris", 3, "unknown time zone"),
    (SCHEDULE + "payload = {a: 1}", 3, "not JSON"),
    ("[queue q]\nkey = json:/id\u00a0", 2, "no-break space"),
    ("attempts = 1".encode("utf-16"), 1, "not UTF-8"),
])
def test_a_mistake_is_shown_with_its_line(refusal, text, line, said):
    assert re.match(rf"error: /\S+/hookwell.conf:{line}: .*{said}",
                    refusal(text))


def test_a_bad_url_names_its_source(refusal):
    url = "redis://:SECRET@"
    assert "error: bad REDIS_URL: " in refusal(env={"REDIS_URL": url})
    assert "error: bad --redis: " in refusal(None, "--redis", url)


def test_an_endless_file_is_refused(refusal):
    assert "cannot read /dev/zero: it is over" in refusal(
        None, "-c", "/dev/zero")
