"""Job documents, and settings for the queue `jobs`."""

import json
from typing import Any

from .events import WEBHOOK_SECRET
from .nginx import Nginx
from .receiver import Receiver

LOCATION = """
    location = /jobs {
        hookwell        jobs;
        hookwell_verify bearer;
        hookwell_secret letmein;
        hookwell_jobs   on;
    }"""
APPLY = "backoff = 20ms\nattempts = 2\n[queue jobs]\napply = handle\n"
FAILS = "IF e.type = 'bad' THEN RAISE 'no'; END IF;"


def post(edge: Nginx, document: Any) -> Any:
    if not isinstance(document, bytes):
        document = json.dumps(document).encode()
    reply = edge.post("/jobs", document, {"Authorization": "Bearer letmein"})
    assert reply.status == 202, reply.body
    return reply.json()


def job(id: str, type: str = "t", **more: Any) -> dict[str, Any]:
    return {"id": id, "type": type, "payload": {}, **more}


def endpoint(stack: Any, name: str, receiver: Receiver,
             settings: str = "") -> str:
    secret = stack.file(f"{name}.secret", WEBHOOK_SECRET)
    return (f"[endpoint jobs/{name}]\nurl = {receiver.url}\n"
            f"secret_file = {secret}\n{settings}\n")
