"""What nginx -t refuses, how settings combine, and their reference page."""

import re
import time

import pytest

from harness import ROOT, sign_stripe
from harness.senders import hook

PAGE = (ROOT / "docs/directives.md").read_text()
SOURCE = "".join(path.read_text() for path in ROOT.glob("ngx_module/**/*.c"))


def stripe(more):
    return hook(more=more, verify="stripe")


MISTAKES = [
    ("location / { hookwell q; }", "hookwell_verify is missing"),
    ("location / { hookwell a/b; }", "expected a queue name"),
    (hook(verify="strype"), "strype"),
    (hook(more="hookwell_health;"), "already has hookwell"),
    (hook(more="empty_gif;"), "another handler"),
    (hook(more="hookwell_verify none;"), "is duplicate"),
    (stripe(""), "needs a secret"),
    (stripe('hookwell_secret " ";'), "the secret is empty"),
    (stripe("hookwell_secret hush$arg_a;"), "a single variable"),
    (stripe("hookwell_secret $arg_a;"), "variable"),
    (stripe("hookwell_secret_file absent;"), "absent\": No such file"),
    (stripe("hookwell_secret_file /dev/null;"), "empty"),
    (stripe("hookwell_secret_file /dev/zero;"), "over 1 MB"),
    (stripe("hookwell_secret_file .;"), "Is a directory"),
    (stripe("hookwell_secret_env ABSENT;"), "ABSENT is empty or not set"),
    (hook(more="hookwell_secret hush;", verify="discord"), "key"),
    (stripe("hookwell_secret hush;")
     + "location /b { hookwell q; hookwell_verify none; }", "share this queue"),
    ("hookwell_tolerance soon;", "a time such as 5m"),
    ("hookwell_id /id;", "json:"),
    (hook(more="hookwell_split events;"), "pointer"),
    ("hookwell_reply 302;", "from 200 to 299"),
    ("hookwell_reply 204 text;", "204 has no body"),
    (r'hookwell_reply 200 a "b\r\nc: d";', "a content type"),
    ("hookwell_redis http://:hush@host;", "redis://"),
    (hook(more="hookwell_redis rediss://host?ca=/dev/null;"), "check ca="),
    (hook(more="hookwell_redis redis://host?password_file=/absent;"),
     "No such file"),
    (hook(more="hookwell_redis redis+cluster://host:1;"), "replicas=1"),
    (hook(more="hookwell_redis redis+sentinel://host:1/main;"), "replicas=1"),
    ("hookwell_durability always;", "disk or trust"),
    ("hookwell_durability disk replicas=all;", "replicas=N"),
    ("hookwell_timeout 0;", "more than 0"),
    ("hookwell_buffer 0;", "more than 0"),
    ("hookwell_max_backlog 0;", "more than 0"),
]


@pytest.mark.parametrize("server, advice", MISTAKES)
def test_a_mistake_is_named_with_its_line(stack, server, advice):
    result = stack.nginx_test(server)
    assert result.returncode == 1
    assert advice in result.stderr
    assert re.search(r"nginx.conf:\d+", result.stderr)
    assert "hush" not in result.stderr


def test_secrets_of_all_forms_add_up_and_are_inherited_together(stack, nginx):
    file = stack.file("secrets", "\ufeffone \r\n\r\ntwo")
    edge = nginx(
        f"hookwell_secret_file {file}; hookwell_secret_env KEY; "
        "hookwell_secret four; location = /all { hookwell all; }"
        + stripe("hookwell_secret five;"),
        http="hookwell_verify stripe;", env={"KEY": "three\n"})

    def accepted(path):
        return [secret for secret in "one two three four five six".split()
                if edge.post(path, b"", sign_stripe(b"", secret)).status == 202]

    assert accepted("/all") == ["one", "two", "three", "four"]
    assert accepted("/q") == ["five"]
    file.write_text("six\n")
    edge.reload()
    assert accepted("/all") == ["three", "four", "six"]


def test_the_tolerance_can_be_changed(nginx):
    edge = nginx("hookwell_secret s; hookwell_tolerance 1h;" + stripe("")
                 + hook("any", "hookwell_tolerance off;", "stripe"))

    def status(path, age):
        headers = sign_stripe(b"", "s", int(time.time()) - age)
        return edge.post(path, b"", headers).status

    assert (status("/q", 3500), status("/q", 3700)) == (202, 401)
    assert status("/any", 10 ** 8) == 202


def test_each_directive_is_documented_with_its_context():
    commands = re.findall(r'ngx_string\("(hookwell\w*)"\),\s+NGX_HTTP_(\w+)',
                          SOURCE)
    contexts = {"LOC_CONF": "location",
                "HOOKWELL_ANYWHERE": "http, server, location"}
    assert re.findall(r"### (\w+)\n\n```text\nSyntax:  \1\b.*;\nDefault: .+\n"
                      r"Context: (.+)", PAGE) == sorted(
        (name, contexts[flags]) for name, flags in commands)
    assert len(commands) == SOURCE.count("NGX_HTTP_LOC_CONF_OFFSET")


def test_each_variable_and_result_is_documented():
    assert re.findall(r"^\| `\$(hookwell_\w+)`", PAGE, re.M) == re.findall(
        r'ngx_string\("(hookwell_\w+)"\), NULL', SOURCE)
    shared = "".join(path.read_text() for path in ROOT.glob("common/**/*.c"))
    results = re.findall(r'(?:\[NGX_HOOKWELL_\w+\]|\[\]) = "(\w+)"', SOURCE)
    results += re.findall(r'\[HW_(?:ACCEPTED|HANDSHAKE|BAD_\w+|STALE_\w+)\] = '
                          r'"(\w+)"', shared)
    assert sorted(re.findall(r"^\| `(\w+)` \| \d", PAGE, re.M)) == sorted(
        set(results))


def test_the_page_s_defaults_and_examples_load(stack):
    _, *examples = re.findall(r"```nginx\n(.*?)```", PAGE, re.S)
    defaults = re.findall(r"Default: (hookwell_(?!redis).*)", PAGE)
    assert len(examples) == 2 and len(defaults) == 4
    http = "".join(examples + defaults).replace(
        "server {", f"server {{ listen 127.0.0.1:{stack.port()};")
    assert stack.nginx_test(http=http).returncode == 0
