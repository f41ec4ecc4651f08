"""Audits how long events waited, and what became of the bad ones."""

import bisect
import collections
import json
import time
from typing import Any, Iterator, NamedTuple, Sequence

from .audit import Check, rows_of
from .events import FATAL, MENDABLE, ORDERED, number_in, number_of
from .rig import ATTEMPTS, Rig, entry_time

# A fault may cut off or stall a good event's try, which then costs an attempt.
# These are a lost connection or a timeout, in Postgres's codes and in curl's.
INTERRUPTED = {"08006", "57P01", "57P02", "25P03", "57014",
               "curl 28", "curl 52", "curl 55", "curl 56"}


class Passage(NamedTuple):
    """An event's way through the store, or to one destination."""

    number: int | None
    id: str
    queue: str
    stage: str
    began: float
    ended: float
    state: str
    attempts: int = 0
    history: Sequence[dict[str, Any]] = ()


def longest_calm(start: float, end: float,
                 faults: Sequence[tuple[float, float]]) -> float:
    """The longest time from `start` to `end` that is free of `faults`."""
    longest = 0.0
    first = bisect.bisect(faults, start, key=lambda fault: fault[1])
    for index in range(first, len(faults)):
        began, ended = faults[index]
        if began >= end:
            break
        longest, start = max(longest, began - start), ended
    return max(longest, end - start)


def _spent(passage: Passage) -> list[dict[str, Any]]:
    return [note for note in passage.history if "attempt" in note]


class Liveness:
    def __init__(self, rig: Rig, accepted: set[int], bound: float) -> None:
        self._rig = rig
        self._events = rig.events
        self._accepted = accepted
        self._bound = bound
        self._now = time.time()
        self._good: list[Passage] = []
        self._fatal: list[Passage] = []
        # By queue and key: the bad events, each with its stage and end.
        self._blockers = collections.defaultdict(list)
        for passage in self._passages():
            failure = self._events.failure(passage.number, passage.stage)
            (self._fatal if failure in FATAL else self._good).append(passage)
            if failure:
                self._block(passage.number, passage.ended)
        for number, moment in rig.discarded.items():
            self._block(number, moment)

    def _block(self, number: int, until: float) -> None:
        event, flaw = self._events[number], self._events.bad[number]
        self._blockers[event.queue, event.key].append(
            (number, flaw.stage, until))

    def _passages(self) -> Iterator[Passage]:
        db = self._rig.db
        for name, queue, received, inserted in rows_of(
                db, "SELECT id, queue, date_part('epoch', received_at),"
                " date_part('epoch', inserted_at) FROM hookwell.events"):
            yield Passage(number_of(name), name, queue, "store", received,
                          inserted, "done")
        redis = self._rig.redis.primary
        for queue in self._rig.queues:
            for entry, fields in redis.client.xrange(redis.key(queue)):
                yield Passage(number_in(fields[b"body"]), entry.decode(), queue,
                              "store", entry_time(entry), self._now, "in Redis")
        for died, letter in self._rig.dead_letters():
            number = number_in(letter["body"])
            yield Passage(number, letter["id"].decode(),
                          self._events[number].queue, "store",
                          entry_time(letter["entry"]), died, "dead",
                          int(letter["attempts"]),
                          json.loads(letter["history"]))
        for name, queue, stage, inserted, finished, *rest in rows_of(
                db, "SELECT id, queue, destination,"
                " date_part('epoch', inserted_at),"
                " date_part('epoch', finished_at), state, attempts, history"
                " FROM hookwell.deliveries"
                " JOIN hookwell.events USING (queue, id)"):
            yield Passage(number_of(name), name, queue, stage, inserted,
                          finished or self._now, *rest)

    def _wait(self, passage: Passage) -> float:
        """The longest that it waited with nothing to excuse that."""
        if passage.stage == "store":
            return longest_calm(passage.began, passage.ended,
                                self._rig.disturbed["store"])
        start = passage.began
        failure = self._events.failure(passage.number, passage.stage)
        if failure in MENDABLE:
            start = max(start, self._rig.mended.get(passage.number, self._now))
        if passage.queue in ORDERED:
            key = self._events[passage.number].key
            for number, stage, until in self._blockers[passage.queue, key]:
                if (number < passage.number
                        and stage in ("store", passage.stage)):
                    start = max(start, until)
        return longest_calm(start, passage.ended,
                            self._rig.disturbed["deliver"])

    def _late(self, what: str, passages: list[Passage], bound: float) -> Check:
        waits = [self._wait(passage) for passage in passages]
        return Check(f"{what} waited over {bound:g} s "
                     f"(longest {max(waits, default=0):.1f} s)", len(waits),
                     [(passage.id, passage.queue, passage.stage, round(wait, 1))
                      for passage, wait in zip(passages, waits)
                      if wait > bound])

    def checks(self) -> list[Check]:
        good = self._good
        checks = [
            self._late("good events that", good, self._bound),
            Check("good events dead, or left undelivered", len(good),
                  [(one.id, one.stage, one.state, one.history[-1:])
                   for one in good if one.state != "done"]),
            self._overcharged("good events that spent attempts for nothing",
                              good),
        ]
        for kind in MENDABLE:
            if any(flaw.kind == kind for flaw in self._events.flaws):
                checks.append(self._overcharged(
                    f"{kind} events that spent attempts",
                    [one for one in good if kind
                     == self._events.failure(one.number, one.stage)]))
        if any(flaw.kind in FATAL for flaw in self._events.flaws):
            checks += self._deaths()
        return checks

    def _overcharged(self, what: str, passages: list[Passage]) -> Check:
        def excused(note: dict[str, Any]) -> bool:
            if "unlucky" in (note.get("error"), note.get("response")):
                return note["attempt"] == 1
            return note.get("code") in INTERRUPTED

        return Check(what, len(passages), [
            (one.id, one.stage, one.attempts, _spent(one)) for one in passages
            if one.attempts != sum(map(excused, _spent(one)))])

    def _deaths(self) -> list[Check]:
        rig, fatal = self._rig, self._fatal
        doomed = {number for number, flaw in self._events.bad.items()
                  if flaw.kind in FATAL and number in self._accepted}
        # One that was retried must have died again.
        died = {one.number for one in fatal if one.state == "dead"
                and one.ended > rig.retried.get(one.number, 0) - 0.001}
        untouched = [one for one in fatal if one.number not in rig.retried
                     and one.number not in rig.discarded]
        checks = [
            Check("bad events that did not die", len(doomed),
                  sorted(doomed - died - set(rig.discarded))),
            self._late("bad events that", untouched, 2 * self._bound),
            Check(f"bad events not given exactly {ATTEMPTS} attempts",
                  len(fatal), [(one.id, one.stage, one.attempts, _spent(one))
                               for one in fatal if not self._is_exact(one)]),
        ]
        if dropped := [one for one in fatal if one.stage != "store"
                       and one.number in rig.discarded]:
            checks.append(Check(
                "deliveries dropped, but not cancelled", len(dropped),
                [one.id for one in dropped if one.state != "cancelled"]))
        return checks

    def _is_exact(self, passage: Passage) -> bool:
        counted = [note["attempt"] for note in _spent(passage)]
        # A history is short, and free failures may have pushed these out.
        if self._events.bad[passage.number].kind == "doubtful":
            return passage.attempts == ATTEMPTS
        if passage.number in self._rig.retried:
            counted = counted[-ATTEMPTS:]
        return (passage.attempts == ATTEMPTS
                and counted == list(range(1, ATTEMPTS + 1)))
