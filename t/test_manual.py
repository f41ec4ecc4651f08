"""The manual's examples load, its recipes work, and its links lead on."""

import re

import pytest

from harness import ROOT, SECRET
from harness.events import WEBHOOK_SECRET, entry, states

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(),
                      re.M | re.S)


def examples(language, wanted=""):
    return pytest.mark.parametrize("text", [
        pytest.param(block, id=f"{page.stem}-{n}") for page in sorted(PAGES)
        for n, block in enumerate(blocks(page, language))
        if block.startswith(wanted)])


def with_secret(text, path):
    return re.sub(r"[\w/]*\.secret\b", str(path), text)


@examples("ini")
def test_settings_load(stack, hookwell, text):
    text = with_secret(text, stack.file("secret", WEBHOOK_SECRET))
    assert "version 2" in hookwell.run("migrate", config=text).stdout


@examples("nginx", "location")
def test_locations_load(stack, text):
    result = stack.nginx_test(with_secret(text, stack.file("secret", SECRET)))
    assert result.returncode == 0, result.stderr


def test_links_lead_to_headings():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)}

    links = [(page, *link) for page in PAGES for link in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page, path)
        assert not anchor or anchor in anchors(target), (page, path, anchor)


def test_the_first_function(hookwell, db, redis):
    page = ROOT / "docs/delivery.md"
    hookwell.run("migrate")
    db.sql("CREATE TABLE orders (id text, total numeric);"
           + blocks(page, "sql")[0])
    redis.add("shop", body='{"id": "o1", "total": 19.99}')
    hookwell.drain(blocks(page, "ini")[0])
    assert db.sql("SELECT id, total::text FROM orders") == [("o1", "19.99")]


def test_the_scheduled_redrive(stack, hookwell, db, redis):
    page, receiver = ROOT / "docs/jobs.md", stack.receiver(lambda call: 500)
    hookwell.run("migrate")
    db.sql(blocks(page, "sql")[-1])
    config = blocks(page, "ini")[-1] + (
        f"[endpoint shop/crm]\nurl = {receiver.url}\nattempts = 1\n"
        f"secret_file = {stack.file('secret', WEBHOOK_SECRET)}")
    redis.add_all("shop", [entry("a")])
    hookwell.drain(config)
    assert states(db)["a"] == "dead"

    receiver.respond = lambda call: 200
    db.sql("UPDATE hookwell.schedules SET done_until = '2001-01-01'")
    hookwell.drain(config)
    assert states(db)["a"] == "done"
