"""Sends events through an outage, and shows that each landed once."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness import SECRET, Reply, Stack, eventually, sign_stripe
from harness.terminal import exit_with, heading, table, verdict

from .servers import PATH, Servers

BURST = 2000
BEFORE_OUTAGE = 500


def event(number: int) -> bytes:
    return json.dumps({"id": f"evt_{number}", "type": "invoice.paid",
                       "data": {"object": {"amount": 1900 + number}}}).encode()


def send(servers: Servers, number: int, secret: str = SECRET) -> Reply:
    body = event(number)
    return servers.nginx.post(PATH, body, sign_stripe(body, secret))


def first_events(servers: Servers) -> bool:
    heading("Sending an event, the same again, and a forgery")
    replies = {"signed": send(servers, 0), "duplicate": send(servers, 0),
               "forgery": send(servers, -1, "whsec_guess")}
    table([(name, reply.status, reply.text.strip())
           for name, reply in replies.items()], "<<<")
    eventually(lambda: servers.redis.length("stripe"), 0, what="the backlog")

    query = ("SELECT id, type, payload #>> '{data,object,amount}'"
             " FROM hookwell.events")
    heading(query)
    table(servers.db.sql(query), "<<>")
    return [reply.status for reply in replies.values()] == [202, 202, 401]


def burst_through_outage(servers: Servers) -> bool:
    heading(f"Sending {BURST:,} more, and stopping Postgres on the way")
    with ThreadPoolExecutor(8) as senders:
        def burst(first: int, last: int) -> list[int]:
            return list(senders.map(lambda n: send(servers, n).status,
                                    range(first, last + 1)))

        statuses = burst(1, BEFORE_OUTAGE)
        servers.postgres.stop()
        print(f"  Postgres stopped after {BEFORE_OUTAGE} events")
        statuses += burst(BEFORE_OUTAGE + 1, BURST)
    print(f"  {statuses.count(202):,} of {BURST:,} were answered 202")
    print(f"  {servers.redis.length('stripe'):,} are waiting on Redis's disk")

    heading("Starting Postgres again")
    servers.postgres.start()
    eventually(lambda: servers.redis.length("stripe"), 0, what="the backlog")
    print("  The drainer has caught up, and the stream is empty")
    return statuses == [202] * BURST


def compare(servers: Servers) -> bool:
    heading("Comparing the table with what was sent")
    sent = {event(number) for number in range(BURST + 1)}
    stored = servers.db.column("SELECT body FROM hookwell.events")
    faults = {"lost": len(sent - set(stored)),
              "stored twice": len(stored) - len(set(stored)),
              "forged or altered": len(set(stored) - sent)}
    table([("signed events", len(sent)), ("rows", len(stored)),
           *faults.items()], "<>")
    return not any(faults.values())


def main() -> int:
    with Stack() as stack:
        servers = Servers(stack)
        good = all([step(servers) for step in
                    (first_events, burst_through_outage, compare)])
    print("\n" + verdict(good, "Every event landed exactly once.",
                         "Something went wrong: see the figures above."))
    print("Next, `make dev` leaves these servers running for you to try.")
    return 0 if good else 1


if __name__ == "__main__":
    exit_with(main)
