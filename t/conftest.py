"""Fixtures for every test; README.md shows how to use them."""

import functools

import pytest

from harness import MissingBuild, Stack, jobs

LOG_LINES = 40


@pytest.fixture
def stack():
    with Stack() as servers:
        yield servers


@pytest.fixture(scope="session")
def shared_postgres():
    """One for each pytest worker. Never stop or reconfigure it."""
    with Stack() as servers:
        yield servers.postgres()


@pytest.fixture
def db(shared_postgres, stack):
    database = shared_postgres.database()
    stack.callback(database.drop)
    return database


@pytest.fixture
def redis(stack):
    return stack.redis()


@pytest.fixture
def nginx(stack, redis):
    """Call it with a server block's text to start one."""
    return functools.partial(stack.nginx, redis=redis)


@pytest.fixture
def publish(nginx):
    """Call it with a job document; it returns the reply's JSON."""
    return functools.partial(jobs.post, nginx(jobs.LOCATION))


@pytest.fixture
def hookwell(stack, redis, db):
    return stack.hookwell(redis, db)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    if call.excinfo and call.excinfo.errisinstance(MissingBuild):
        skip = pytest.skip.Exception(str(call.excinfo.value),
                                     _use_item_location=True)
        call.excinfo = pytest.ExceptionInfo.from_exc_info(
            (type(skip), skip, call.excinfo.tb))
    report = (yield).get_result()
    servers = (getattr(item, "funcargs", None) or {}).get("stack")
    if report.failed and servers:
        for log in servers.logs:
            if log.exists():
                lines = log.read_text(errors="replace").splitlines()
                report.sections.append((f"{log.parent.name} log",
                                        "\n".join(lines[-LOG_LINES:])))


def pytest_unconfigure(config):
    """Ends the output with "N passed, N failed"."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        def tests(*outcomes):
            return {report.nodeid for outcome in outcomes
                    for report in reporter.stats.get(outcome, [])}

        failed = tests("failed", "error")
        print(f"{len(tests('passed') - failed)} passed, {len(failed)} failed")
