"""What operators do in mid-run. Like a fault, each returns if it struck."""

import random
import re
import signal
import time
from pathlib import Path
from typing import Callable

from harness import Drainer, eventually

from .events import ORDERED, STAGES, Flaw, number_in, number_of
from .rig import DRAINERS, Rig


def is_rejected(flaw: Flaw) -> bool:
    return flaw.kind == "rejected"


def at_a_destination(flaw: Flaw) -> bool:
    return flaw.stage != "store"


def holds_a_key(flaw: Flaw) -> bool:
    return flaw.queue in ORDERED and flaw.type == "store.rejected"


def _replace_file(drainer: Drainer, config: str) -> None:
    # Renamed, since a drainer that is starting must not read half of it.
    draft = drainer.config_path.with_suffix(".new")
    draft.write_text(config)
    draft.rename(drainer.config_path)


def _handles_sighup(drainer: Drainer) -> bool:
    status = Path(f"/proc/{drainer.pid}/status").read_text()
    return any(int(mask, 16) & 1 << signal.SIGHUP - 1
               for mask in re.findall(r"Sig(?:Blk|Cgt):\s*(\w+)", status))


def _change_rules(rig: Rig, record: Callable[[str], object],
                  restart: range) -> bool:
    revision, began = len(rig.revisions), time.time()
    config = rig.config(revision)
    record(config)
    eventually(lambda: rig.tend() or f"revision_{revision}_"
               in rig.hookwell.run("rules").stdout, what="the new rules")
    rig.revisions.append((began, time.time()))
    # Not reloaded: one that got to its SIGHUP late could undo a later change.
    for index in restart:
        _replace_file(rig.drainers[index], config)
        rig.crash_drainer(index)
    return True


def reload_rules(rig: Rig, dice: random.Random) -> bool:
    def reload(config: str) -> None:
        drainer = rig.drainers[-1]
        eventually(lambda: rig.tend() or _handles_sighup(drainer))
        _replace_file(drainer, config)
        drainer.signal(signal.SIGHUP)

    return _change_rules(rig, reload, restart=range(DRAINERS - 1))


def apply_rules(rig: Rig, dice: random.Random) -> bool:
    return _change_rules(
        rig, lambda config: rig.hookwell.run("rules", "apply", config=config),
        restart=range(DRAINERS))


def restart_with_old_file(rig: Rig, dice: random.Random) -> bool:
    """The first drainer keeps that file until the rules change again."""
    def findings() -> list[str]:
        rig.tend()
        status = rig.hookwell.run("status", "--json").json()
        return [finding["code"] for finding in status["findings"]]

    if len(rig.revisions) == 1:
        reload_rules(rig, dice)
    _replace_file(rig.drainers[0], rig.config(len(rig.revisions) - 2))
    rig.crash_drainer(0)
    eventually(lambda: "rules_differ" in findings(),
               what="status to report the old file")
    return True


def pause_queue(rig: Rig, dice: random.Random) -> bool:
    queue = dice.choice(rig.queues)
    rig.hookwell.run("pause", queue)
    before = rig.db.count("hookwell.events WHERE queue = %s", queue)
    time.sleep(dice.uniform(0.1, 0.5))
    after = rig.db.count("hookwell.events WHERE queue = %s", queue)
    rig.hookwell.run("resume", queue)
    assert after == before, f"{queue} stored {after - before} while paused"
    return True


def _destinations(rig: Rig) -> list[str]:
    return [f"{queue}/{stage}" for queue in rig.queues
            for stage in STAGES.get(queue, []) if stage != "store"]


def pause_destination(rig: Rig, dice: random.Random) -> bool:
    destination = dice.choice(_destinations(rig))
    rig.hookwell.run("pause", destination)
    time.sleep(dice.uniform(0.1, 0.5))
    rig.hookwell.run("resume", destination)
    return True


def retry(rig: Rig, dice: random.Random) -> bool:
    rig.hookwell.run("retry", dice.choice([*rig.queues, *_destinations(rig)]))
    return True


def _choose_dead(rig: Rig, dice: random.Random) -> list[int]:
    """A dead letter and a dead delivery, of rejected events, if any."""
    rig.tend()
    letters = [number_in(fields["body"]) for _, fields in rig.dead_letters()]
    deliveries = map(number_of, rig.db.column(
        "SELECT id FROM hookwell.deliveries"
        " WHERE state = 'dead' AND NOT reserved"))
    chosen = []
    for dead in letters, deliveries:
        rejected = [n for n in dead if n in rig.events.bad
                    and is_rejected(rig.events.bad[n])
                    and n not in rig.retried and n not in rig.discarded]
        chosen += dice.sample(rejected, min(len(rejected), 1))
    if not chosen and not rig.events.planned:
        rig.events.planned.append(next(filter(is_rejected, rig.events.flaws)))
    return chosen


def retry_dead(rig: Rig, dice: random.Random) -> bool:
    chosen = _choose_dead(rig, dice)
    for number in chosen:
        rig.retried[number] = time.time()
        rig.hookwell.run("dlq", "retry", rig.events[number].queue,
                         f"evt_{number}")
    return bool(chosen)


def drop_dead(rig: Rig, dice: random.Random) -> bool:
    chosen = _choose_dead(rig, dice)
    for number in chosen:
        rig.hookwell.run("dlq", "drop", rig.events[number].queue,
                         f"evt_{number}")
        rig.discarded[number] = time.time()
    return bool(chosen)


def acknowledge_refused(rig: Rig, dice: random.Random) -> bool:
    """On a keyed queue, where later events wait for the entry."""
    flaw = dice.choice(list(filter(holds_a_key, rig.events.flaws)))
    redis = rig.redis.primary
    stream = redis.key(flaw.queue)
    rig.events.planned.append(flaw)
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        rig.tend()
        for entry in redis.client.zrange(f"{stream}:retry", 0, -1):
            for _, fields in redis.client.xrange(stream, entry, entry):
                # A good event is there too, if it was slow or cut off.
                number = number_in(fields[b"body"])
                if (rig.events.failure(number, "store")
                        and redis.client.xack(stream, "postgres", entry)):
                    rig.discarded[number] = time.time()
                    return True
        time.sleep(0.01)
    return False
