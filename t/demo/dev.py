"""Leaves the demo's servers running, and says what to try."""

import signal
import sys

from harness import BUILD, Stack
from harness.terminal import exit_with, heading, table

from .servers import PATH, Servers

ACTIONS = ("stop", "start", "restart", "kill", "freeze", "thaw")
NAMES = ("nginx", "redis", "postgres", "drainer")
USAGE = f"  {'|'.join(ACTIONS)} {'|'.join(NAMES)}"
ENVIRONMENT = """\
export PATH="{build}:$PATH"
export REDIS_URL={servers.redis.url}
export DATABASE_URL={servers.db.url}
"""
SUGGESTIONS = """\
  . {environment}
  echo '{{"id":"evt_1","type":"invoice.paid"}}' > {folder}/event.json
  hookwell send {url}{path} --as stripe \\
      --secret-file {servers.secret} {folder}/event.json
  curl -si {url}/webhooks/open -d hello=world
  psql "$DATABASE_URL" -c 'SELECT queue, id, type, payload FROM hookwell.events'
  hookwell status"""


def explain(stack: Stack, servers: Servers) -> None:
    heading("Files (restart a server after changing its configuration)")
    table([("nginx", servers.nginx.conf_path, servers.nginx.log_path),
           ("drainer", servers.drainer.config_path, servers.drainer.log_path)],
          "<<<")
    heading("Try this in another terminal")
    print(SUGGESTIONS.format(
        environment=stack.file(
            "env", ENVIRONMENT.format(build=BUILD, servers=servers)),
        folder=stack.dir, url=servers.nginx.url, path=PATH, servers=servers))
    heading("Type here to stage an outage; Ctrl-C removes everything")
    print(USAGE)


def obey(servers: Servers, line: str) -> str:
    action, _, name = line.strip().lower().partition(" ")
    if action not in ACTIONS or name.strip() not in NAMES:
        return USAGE
    try:
        getattr(getattr(servers, name.strip()), action)()
    except AssertionError as refusal:
        return f"  {refusal}"
    return "  done"


def main() -> int:
    with Stack() as stack:
        servers = Servers(stack)
        try:
            explain(stack, servers)
            for line in sys.stdin:
                print(obey(servers, line))
            signal.pause()
        except KeyboardInterrupt:
            print("\nStopping")
    return 0


if __name__ == "__main__":
    exit_with(main)
