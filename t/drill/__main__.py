"""Injects faults under load, then accounts for every event."""

import argparse
import collections
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Iterator, Sequence

from harness import BUILD, Stack, eventually
from harness.terminal import exit_with, heading, table, verdict

from .audit import Audit
from .events import SHARES, Events
from .faults import FAULTS, Fault
from .rig import DRAINERS, Rig
from .sender import Sender

STALL_SECONDS = 60
# The drainers may fall this many faults behind before the drill waits.
LAG_FAULTS = 8


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("drill", description=__doc__)
    names = [fault.name for fault in FAULTS]
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--events", type=int, default=30_000, help="at least")
    parser.add_argument("--seed", type=int, default=random.randrange(10 ** 6),
                        help="fixes the events and the faults, not the timing")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--queues", nargs="+", choices=SHARES,
                        default=list(SHARES))
    parser.add_argument("--logs", type=Path, default=BUILD / "drill-logs",
                        help="where a failed drill leaves the servers' logs")
    return parser.parse_args()


def schedule(faults: Sequence[Fault], dice: random.Random) -> Iterator[Fault]:
    """Every kind once, then by weight."""
    yield from dice.sample(faults, len(faults))
    while True:
        yield dice.choices(faults, [fault.weight for fault in faults])[0]


def inject(rig: Rig, sender: Sender, args: argparse.Namespace,
           struck: collections.Counter[Fault]) -> None:
    dice = random.Random(args.seed)
    faults = schedule([f for f in FAULTS if f.name in args.only], dice)
    share = -(-args.events // args.faults)
    began = time.monotonic()
    for count in range(1, args.faults + 1):
        fault, luck = next(faults), random.Random(dice.random())
        sender.quota = count * share
        time.sleep(luck.uniform(0, 0.03))
        eventually(lambda: fault.strike(rig, luck), timeout=STALL_SECONDS,
                   what=f"traffic for {fault.name} to strike")
        struck[fault] += 1
        eventually(lambda: rig.backlog() <= LAG_FAULTS * share + 1000
                   and sender.finished >= sender.quota, timeout=STALL_SECONDS,
                   what=f"events to flow after {fault.name}")
        if count * 10 // args.faults > (count - 1) * 10 // args.faults:
            print(f"  {time.monotonic() - began:4.0f} s  {count:5,} faults  "
                  f"{sender.finished:9,} events  {rig.backlog():6,} in Redis  "
                  f"{rig.undelivered():6,} to deliver")


def exercise(rig: Rig, sender: Sender, args: argparse.Namespace) -> bool:
    """Returns whether the system kept going, and came to rest."""
    struck: collections.Counter[Fault] = collections.Counter()
    sender.start()
    try:
        try:
            inject(rig, sender, args, struck)
        finally:
            sender.stop()
        eventually(lambda: rig.backlog() + rig.undelivered(), 0,
                   what="unfinished work to run out",
                   timeout=STALL_SECONDS + args.events / 2000)
        return True
    except AssertionError as stall:
        print(f"  {verdict(False)}: {stall}")
        return False
    finally:
        heading("Faults")
        table([*((f.name, f.description, struck[f]) for f in FAULTS
                 if struck[f]), ("", "in all", struck.total())], "<<>")


def report(rig: Rig, events: Events, sender: Sender) -> bool:
    heading("Requests")
    meanings = {0: "no reply", 202: "202 accepted", 401: "401 forged",
                503: "503 try again"}
    table([(meanings.get(status, status), count)
           for status, count in sorted(sender.statuses.items())], "<>")
    checks = Audit(rig, events, sender).checks()
    heading("Audit")
    table([("", "found", "among", ""),
           *((check.what, len(check.wrong), check.examined,
              verdict(check.passed)) for check in checks)], "<>><")
    for check in checks:
        if check.wrong:
            print(f"  {check.what}, for example: {check.wrong[:5]}")
    return all(check.passed for check in checks)


def main() -> int:
    args = options()
    # The sender and the proxies are threads, and must not starve each other.
    sys.setswitchinterval(0.0005)
    heading(f"Drill with seed {args.seed}: {args.faults:,} faults, "
            f"{args.events:,} events, {DRAINERS} drainers")
    with Stack() as stack:
        rig = Rig(stack, args.queues, args.seed)
        events = Events(args.seed, args.queues)
        sender = Sender(rig.nginx.port, events)
        good = all([exercise(rig, sender, args), report(rig, events, sender)])
        if not good:
            args.logs.mkdir(parents=True, exist_ok=True)
            for log in stack.logs:
                shutil.copy(log, args.logs / f"{log.parent.name}.log")
    print("\n" + verdict(
        good, "PASSED: every accepted event landed exactly once.",
        f"FAILED with seed {args.seed}. The logs are in {args.logs}."))
    return 0 if good else 1


if __name__ == "__main__":
    exit_with(main)
