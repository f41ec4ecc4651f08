"""conf/nginx.conf works, with only its paths, ports and timeout changed."""

from harness import (BUILD, ROOT, SECRET, Nginx, eventually, sign_github,
                     sign_stripe)
from harness.senders import PATIENT


def test_the_example_takes_both_providers(stack, redis):
    edge = Nginx(stack, redis=redis)
    text = (ROOT / "conf/nginx.conf").read_text()
    temp_paths = next(line for line in edge.conf_path.read_text().splitlines()
                      if "temp_path" in line)
    for theirs, ours in {
        "modules/": f"{BUILD}/",
        "worker_processes auto;": "daemon off; pid pid; error_log stderr;",
        "http {": f"http {{ access_log off; {PATIENT} {temp_paths}",
        "redis://127.0.0.1:6379": redis.url,
        "listen 8080": f"listen 127.0.0.1:{edge.port}",
        "/var/log/nginx": str(edge.dir),
        "/etc/hookwell": str(stack.dir),
    }.items():
        assert theirs in text
        text = text.replace(theirs, ours)
    edge.conf_path.write_text(text)
    stack.file("stripe.secret", SECRET + "\n")
    stack.file("github.secret", SECRET + "\n")
    edge.start()

    body = b'{"id":"evt_1","type":"paid"}'
    assert edge.post("/webhooks/stripe", body, sign_stripe(body)).status == 202
    assert edge.post("/webhooks/github", body, sign_github(body)).status == 202
    assert edge.get("/webhooks/health").status == 200
    assert redis.length("stripe") == redis.length("github") == 1
    eventually(lambda: '202 queued "evt_1" "paid"'
               in (edge.dir / "webhooks.log").read_text())
