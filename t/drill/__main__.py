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
from .events import FLAWS, SHARES, Events
from .faults import FAULTS, Fault
from .liveness import Liveness
from .rig import DRAINERS, Rig
from .sender import Sender

STALL_SECONDS = 60
# The drainers may fall this many faults behind before the drill waits.
LAG_FAULTS = 8
# Each round has every kind of bad event, this many faults, and then a rest.
ROUND_FAULTS = len(FAULTS)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("drill", description=__doc__)
    names = [fault.name for fault in FAULTS]
    types = sorted({flaw.type for flaw in FLAWS})
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--events", type=int, default=30_000, help="at least")
    parser.add_argument("--seed", type=int, default=random.randrange(10 ** 6),
                        help="fixes the events and the faults, not the timing")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--skip", nargs="+", choices=names, default=[])
    parser.add_argument("--queues", nargs="+", choices=SHARES,
                        default=list(SHARES))
    parser.add_argument("--bad", nargs="*", choices=types, default=types,
                        help="where and how bad events fail")
    parser.add_argument("--bound", type=float, default=20, metavar="SECONDS",
                        help="how long a good event may wait after a fault")
    parser.add_argument("--drainer", type=Path, default=BUILD, metavar="FOLDER",
                        help="holds another build of the hookwell binary")
    parser.add_argument("--logs", type=Path, default=BUILD / "drill-logs",
                        help="where a failed drill leaves the servers' logs")
    args = parser.parse_args()
    args.flaws = [flaw for flaw in FLAWS
                  if flaw.queue in args.queues and flaw.type in args.bad]
    args.kinds = [fault for fault in FAULTS if fault.name in args.only
                  and fault.name not in args.skip
                  and (not fault.needs or any(map(fault.needs, args.flaws)))]
    if not args.kinds:
        parser.error("none of those faults can strike those events")
    return args


def schedule(faults: Sequence[Fault], dice: random.Random) -> Iterator[Fault]:
    """Every kind once, then by weight."""
    yield from dice.sample(faults, len(faults))
    while True:
        yield dice.choices(faults, [fault.weight for fault in faults])[0]


def strike(rig: Rig, fault: Fault, luck: random.Random) -> None:
    time.sleep(luck.uniform(0, 0.03))
    began = time.time()
    eventually(lambda: fault.strike(rig, luck), timeout=STALL_SECONDS,
               what=f"traffic for {fault.name} to strike")
    for stage in fault.delays:
        rig.disturbed[stage].append((began, time.time()))


def rest(rig: Rig, sender: Sender, bound: float) -> None:
    """Sends only good events, until all that came before them have ended.

    Otherwise the next fault would always excuse a wait. The good events are
    needed because a doubtful failure counts only after another's success.
    """
    rig.events.some_bad = False
    sender.flush(STALL_SECONDS)
    rig.mend("postponed")
    began = time.time()
    eventually(lambda: rig.has_work_from_before(began), False,
               timeout=3 * bound, what="work from before the rest to end")


def inject(rig: Rig, sender: Sender, args: argparse.Namespace,
           struck: collections.Counter[Fault]) -> None:
    dice = random.Random(args.seed)
    faults = schedule(args.kinds, dice)
    share = -(-args.events // args.faults)
    began = time.monotonic()
    for count in range(1, args.faults + 1):
        if not rig.events.some_bad:
            rig.events.planned.extend(rig.events.flaws)
            rig.events.some_bad = True
        fault, luck = next(faults), random.Random(dice.random())
        sender.quota = count * share
        strike(rig, fault, luck)
        struck[fault] += 1
        eventually(lambda: rig.backlog() <= LAG_FAULTS * share + 1000
                   and sender.finished >= sender.quota, timeout=STALL_SECONDS,
                   what=f"events to flow after {fault.name}")
        if count % ROUND_FAULTS == 0 or count == args.faults:
            rest(rig, sender, args.bound)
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
        rig.mend("unreachable")
        eventually(lambda: rig.backlog() + rig.undelivered(), 0,
                   what="unfinished work to run out",
                   timeout=STALL_SECONDS + args.events / 2000)
        eventually(rig.stray_places, [], timeout=args.bound,
                   what="the places of discarded events to go")
        return True
    except AssertionError as stall:
        print(f"  {verdict(False)}: {stall}")
        return False
    finally:
        heading("Faults")
        table([*((f.name, f.description, struck[f]) for f in FAULTS
                 if struck[f]), ("", "in all", struck.total())], "<<>")


def report(rig: Rig, sender: Sender, bound: float) -> bool:
    heading("Requests")
    meanings = {0: "no reply", 202: "202 accepted", 401: "401 forged",
                503: "503 try again"}
    table([(meanings.get(status, status), count)
           for status, count in sorted(sender.statuses.items())], "<>")
    audit = Audit(rig, sender)
    checks = audit.checks() + Liveness(rig, audit.accepted, bound).checks()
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
        events = Events(args.seed, args.queues, args.flaws)
        rig = Rig(stack, events, args.queues, args.seed,
                  replicated=any(f.name == "failover" for f in args.kinds),
                  drainer_build=args.drainer.resolve())
        sender = Sender(rig.nginx.port, events)
        good = all([exercise(rig, sender, args),
                    report(rig, sender, args.bound)])
        if not good:
            args.logs.mkdir(parents=True, exist_ok=True)
            for log in stack.logs:
                shutil.copy(log, args.logs / f"{log.parent.name}.log")
    print("\n" + verdict(
        good, "PASSED: every accepted event landed once, and on time.",
        f"FAILED with seed {args.seed}. The logs are in {args.logs}."))
    return 0 if good else 1


if __name__ == "__main__":
    exit_with(main)
