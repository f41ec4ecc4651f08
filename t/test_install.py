"""`make install` and what it installs; needs neither root nor a network."""

import os
import re
import subprocess

import pytest

from harness import builds

PREFIX = "opt/hook"


def run(*command, check=True):
    done = subprocess.run(command, cwd=builds.ROOT, capture_output=True,
                          text=True, env={"PATH": os.environ["PATH"]})
    assert not check or done.returncode == 0, done.stderr
    return done


def make(target, destdir, build):
    """Takes the programs as they are, since other tests are running them."""
    programs = ["hookwell", "ngx_http_hookwell_module.so"]
    for name in programs:
        if not (build / name).exists():
            (build / name).symlink_to(builds.BUILD / name)
    run("make", target, f"BUILD={build}", f"PREFIX=/{PREFIX}",
        f"DESTDIR={destdir}", *(f"--old-file={build / n}" for n in programs))


def files(folder):
    return {str(p.relative_to(folder)) for p in folder.rglob("*")
            if p.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    destdir = tmp_path_factory.mktemp("staging") / "with space"
    make("install", destdir, tmp_path_factory.mktemp("build"))
    assert all(name.startswith(PREFIX) for name in files(destdir))
    return destdir / PREFIX


@pytest.fixture(scope="module")
def commands(prefix):
    """Each command's long options, from the installed program."""
    def usage(*words):
        return run(prefix / "bin/hookwell", *words, "--help").stdout

    names = re.findall(r"^  ([a-z]+)  ", usage(), re.M)
    assert {"drain", "migrate"} <= set(names)
    return {name: set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", usage(name),
                                 re.M)) for name in names}


def complete(prefix, line):
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _hookwell hookwell "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    return set(run("bash", "-c", script,
                   prefix / "share/bash-completion/completions/hookwell",
                   "hookwell", *line.split(" ")).stdout.split())


def test_everything_lands_under_the_prefix(prefix):
    assert files(prefix) >= {"lib/nginx/modules/ngx_http_hookwell_module.so",
                             "share/doc/hookwell/conf/hookwell.conf",
                             "share/doc/hookwell/docs/install.md"}
    unit = (prefix / "lib/systemd/system/hookwell@.service").read_text()
    assert f"\nExecStart=/{PREFIX}/bin/hookwell drain " in unit


def test_uninstall_leaves_no_file(tmp_path):
    make("install", tmp_path / "root", tmp_path)
    assert files(tmp_path / "root")
    make("uninstall", tmp_path / "root", tmp_path)
    assert not files(tmp_path / "root")


def test_the_man_page_has_every_command_and_option(prefix, commands):
    page = (prefix / "share/man/man1/hookwell.1").read_text()
    shared, *sections = page.replace("\\-", "-").split("\n.SS ")
    sections = {text.split()[0]: text for text in sections}
    assert sections.keys() == commands.keys()
    for name, options in commands.items():
        listed = re.findall(r"^\.B (?:-\w, )?(--[\w-]+)",
                            shared + sections[name], re.M)
        assert options <= set(listed)


def test_completion_has_every_command_and_option(prefix, commands):
    assert complete(prefix, "") == commands.keys()
    for name, options in commands.items():
        assert complete(prefix, f"{name} --") == options


@pytest.mark.parametrize("line, offered", [
    ("dra", {"drain"}),
    ("-c my.conf dra", {"drain"}),
    ("-c my.conf drain --unt", {"--until-empty"}),
    ("-c ", set()),
    ("drain ", set()),
    ("dlq re", {"retry"}),
    ("dlq retry re", set()),
])
def test_completion_follows_the_line(prefix, line, offered):
    assert complete(prefix, line) == offered


def test_one_version_everywhere(prefix):
    version = run(prefix / "bin/hookwell", "--version").stdout.split()[1]
    debian = (builds.ROOT / "debian/changelog").read_text()
    changes = (builds.ROOT / "CHANGELOG.md").read_text()
    assert debian.startswith(f"hookwell ({version}) ")
    assert re.search(r"^## (\S+)", changes, re.M)[1] == version


@pytest.mark.parametrize("header, cause", [
    (None, "there is no nginx source in"),
    ('#define NGINX_VERSION      "1.2.3"\n', "holds 1.2.3"),
])
def test_module_for_names_the_source_it_needs(tmp_path, header, cause):
    if header:
        (tmp_path / "src/core").mkdir(parents=True)
        (tmp_path / "src/core/nginx.h").write_text(header)
    version = re.search(r"/([\d.]+)", run(builds.nginx(), "-v").stderr)[1]
    done = run("make", "module-for", f"NGINX_SRC={tmp_path}",
               f"NGINX_BIN={builds.nginx()}", check=False)
    assert done.returncode != 0
    assert cause in done.stderr
    assert f"unpack the source of nginx {version}," in done.stderr
