"""`make demo` and `make dev`, as a newcomer runs them."""

import re
import sys

from harness import BUILD, ROOT, eventually
from harness.process import listening, run, running

ENV = {"PYTHONPATH": ROOT / "t", "HOOKWELL_TEST_BUILD": BUILD}


def test_the_demo_survives_its_outage():
    said = run([sys.executable, "-m", "demo.tour"], ENV).stdout
    assert re.search(r"duplicate +202.*\n +forgery +401", said)
    waiting = re.search(r"([\d,]+) are waiting", said)[1]
    assert int(waiting.replace(",", "")) >= 1500
    assert re.search(r"rows +2,001\n", said)
    assert "Every event landed exactly once." in said


def test_what_dev_suggests_works_and_it_cleans_up(stack):
    dev = stack.process("dev", sys.executable, "-m", "demo.dev", env=ENV)
    script = dev.wait_log(r"(?s)another terminal\n(.*?)\n\n")[1]
    assert run(["sh", "-ec", script]).stdout.count("202") >= 2

    query = "\n".join(line for line in script.splitlines()
                      if line.split()[0] in (".", "psql"))
    eventually(lambda: "(2 rows)" in run(["sh", "-ec", query]).stdout)

    ports = {int(port) for port in re.findall(r"0\.1:(\d+)", dev.log())}
    eventually(lambda: sum(map(listening, ports)), 4)
    # Not by their ports, which a parallel test may take at once.
    servers = dev.children()
    assert len(servers) >= 4
    assert dev.stop() == 0
    assert not any(map(running, servers))
