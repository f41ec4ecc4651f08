"""The command line, whatever the command."""

import os
import re
import subprocess
import socket

import pytest

from harness import ROOT


@pytest.fixture
def hookwell(stack):
    return stack.hookwell()


def test_version(hookwell):
    version = re.search(r'"(.*)"', (ROOT / "common/version.h").read_text())[1]
    assert hookwell.run("--version").stdout == f"hookwell {version}\n"


def test_every_command_has_help_with_examples(hookwell):
    overview = hookwell.run("--help").stdout
    commands = re.findall(r"^  ([a-z]+)  ", overview, re.M)
    assert {"drain", "migrate", "send"} <= set(commands)
    for command in commands:
        text = hookwell.run(command, "--help").stdout
        manual, examples = text.split("\nExamples:\n")
        assert manual.startswith(f"Usage: hookwell {command} ")
        assert max(map(len, manual.splitlines())) <= 80
        assert f"hookwell {command}" in examples
        assert hookwell.run("help", command).stdout == text


@pytest.mark.parametrize("words, error, hint", [
    ("", "no command is given", 'see "hookwell --help"'),
    ("drian", 'unknown command "drian"', 'did you mean "drain"?'),
    ("xyzzy", 'unknown command "xyzzy"', 'see "hookwell --help"'),
    ("\033[2J", r'unknown command "\x1b[2J"', "--help"),
    ("drain --until_empty", "unknown option", 'mean "--until-empty"?'),
    ("drain --reddis=redis://:SECRET@x", '"--reddis"', 'mean "--redis"?'),
    ("drain -x", 'unknown option "-x"', 'see "hookwell drain --help"'),
    ("drain --json", 'unknown option "--json"', "drain --help"),
    ("--json drain", "drain has no --json", "drain --help"),
    ("drain -c", "--config needs a value", "drain --help"),
    ("drain --redis --until-empty", "--redis needs a value", "drain --help"),
    ("drain --until-empty=no", "takes no value", "drain --help"),
    ("-c a drain -c b", "--config is given twice", "drain --help"),
    ("drain redis://:SECRET@x", "too many arguments", "drain --help"),
    ("drain -- --help", "too many arguments", "drain --help"),
    ("send", "too few arguments", "send --help"),
])
def test_wrong_usage(hookwell, words, error, hint):
    result = hookwell.run(*words.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    first, second = result.stderr.splitlines()
    assert first.startswith("error: ") and error in first
    assert second.startswith("hint: ") and hint in second
    assert "SECRET" not in result.stderr


@pytest.mark.parametrize("words", [
    "drain -c absent", "drain -cabsent", "drain --config=absent",
    "--config absent drain"])
def test_ways_to_give_an_option(hookwell, words):
    result = hookwell.run(*words.split(), check=False)
    assert result.returncode == 1
    assert result.stderr == (
        "error: cannot read absent: No such file or directory\n")


def help_into(hookwell, output):
    result = subprocess.run([hookwell.program, "--help"], stdout=output,
                            stderr=subprocess.PIPE, text=True)
    return result.returncode, result.stderr


def test_a_reader_that_left_is_no_failure(hookwell):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as output:
        assert help_into(hookwell, output) == (0, "")


def test_a_full_disk_is_a_failure(hookwell):
    with open("/dev/full", "w") as output:
        assert help_into(hookwell, output) == (
            1, "error: cannot write the output: No space left on device\n")


def test_send_reads_a_stdin_that_cannot_be_reopened(stack):
    """As under `sudo -u`, where the pipe belongs to another user."""
    receiver = stack.receiver(lambda call: 200)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b'{"id":"piped"}')
        ours.shutdown(socket.SHUT_WR)
        subprocess.run([stack.hookwell().program, "send", receiver.url,
                        "--as", "stripe", "--secret-file",
                        stack.file("secret", "whsec_x")],
                       stdin=theirs, check=True)
    assert [call.body for call in receiver.calls] == [b'{"id":"piped"}']
