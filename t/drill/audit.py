"""Compares the ledger with what Postgres, Redis and the receiver hold."""

import collections
import contextlib
import hashlib
import json
import math
from typing import Any, Iterable, Iterator, NamedTuple

from harness import Database

from .events import (CHAIN_STEPS, FATAL, STAGES, number_in, number_of,
                     step_payload)
from .rig import ATTEMPTS, Rig, takes_copies
from .sender import Fate, Sender


class Check(NamedTuple):
    what: str
    examined: int
    # The offenders, usually by event number.
    wrong: list[Any]

    @property
    def passed(self) -> bool:
        return self.examined > 0 and not self.wrong


def repeated(items: Iterable[Any]) -> list[Any]:
    return [item for item, times in collections.Counter(items).items()
            if times > 1]


def inversions(sequence: Iterable[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """The (key, number) pairs that came after a later one of their key."""
    highest: dict[Any, int] = {}
    late = []
    for key, number in sequence:
        if number < highest.get(key, number):
            late.append((key, number))
        else:
            highest[key] = number
    return late


def rows_of(db: Database, query: str) -> Iterator[tuple[Any, ...]]:
    """A few at a time, since there may be millions."""
    with contextlib.closing(db.connect()) as connection:
        rows = connection.cursor("rows")
        rows.execute(query)
        yield from rows


class Audit:
    def __init__(self, rig: Rig, sender: Sender) -> None:
        self._rig = rig
        self._events = rig.events
        self._statuses = sender.statuses
        self._fates = dict(sender.ledger())
        self._stored: dict[str, list[int]] = {q: [] for q in rig.queues}
        self.accepted = {n for n, fate in self._fates.items()
                         if fate == Fate.ACCEPTED}

    def checks(self) -> list[Check]:
        checks = self._rows()
        for queues, more in (({"keyed"}, self._keyed_effects),
                             ({"unkeyed"}, self._unkeyed_effects),
                             ({"chains"}, self._chains),
                             ({"endpoint", "unkeyed"}, self._calls),
                             ({"endpoint"}, self._call_order),
                             ({"unkeyed"}, self._rules)):
            if queues.intersection(self._rig.queues):
                checks += more()
        if any(flaw.type == "receiver.rejected" for flaw in self._events.flaws):
            checks += self._rejected_calls()
        return checks

    def _expected(self, number: int) -> tuple[str, str]:
        event = self._events[number]
        body = (json.dumps(step_payload(number, 0)).encode()
                if event.queue == "chains" else event.body)
        return event.queue, hashlib.md5(body).hexdigest()

    def _rows(self) -> list[Check]:
        unsent, altered = [], []
        for queue, name, start, digest in rows_of(
                self._rig.db,
                "SELECT queue, id, substring(body FOR 32), md5(body)"
                " FROM hookwell.events"
                " WHERE queue <> 'chains' OR id NOT LIKE '%:%'"):
            number = number_in(bytes(start))
            if number not in self._fates or self._events[number].forged:
                unsent.append(name)
                continue
            self._stored[queue].append(number)
            if (queue, digest) != self._expected(number):
                altered.append(number)
        stored = [n for numbers in self._stored.values() for n in numbers]
        storable = {n for n in self.accepted
                    if not self._events.failure(n, "store")}
        rejected = [n for n, fate in self._fates.items()
                    if fate == Fate.REJECTED and not self._events[n].forged]
        return [
            Check("accepted, but not stored", len(storable),
                  sorted(storable.difference(stored))),
            Check("stored, but forged or never sent", len(stored) + len(unsent),
                  unsent),
            Check("stored twice", len(stored), repeated(stored)),
            Check("stored with other bytes", len(stored), altered),
            Check("signed, but rejected", len(self._fates), rejected),
            Check("replies other than 202, 401 and 503", self._statuses.total(),
                  sorted(set(self._statuses) - {0, 202, 401, 503})),
        ]

    def _owed(self, queue: str, destination: str) -> list[int]:
        """The events that must have got there."""
        failure = self._events.failure
        if destination == "absent":
            return [n for n in self._stored[queue] if failure(n, destination)]
        return [n for n in self._stored[queue]
                if failure(n, destination) not in FATAL]

    def _applied(self, queue: str, what: str, wanted: set[tuple[str, int]],
                 ordered: bool = True) -> list[Check]:
        effects = self._rig.db.sql("SELECT key, n FROM effects WHERE queue = %s"
                                   " ORDER BY position", queue)
        checks = [
            Check(f"{what} missing or unasked for", len(wanted),
                  sorted(wanted.symmetric_difference(effects))),
            Check(f"{what} applied twice", len(effects), repeated(effects))]
        if ordered:
            checks.append(Check(f"{what} out of order", len(effects),
                                inversions(effects)))
        return checks

    def _effects_of(self, queue: str) -> set[tuple[str, int]]:
        return {(self._events[n].key, n) for n in self._owed(queue, "apply")}

    def _keyed_effects(self) -> list[Check]:
        return self._applied("keyed", "keyed effects",
                             self._effects_of("keyed"))

    def _unkeyed_effects(self) -> list[Check]:
        return self._applied("unkeyed", "unkeyed effects",
                             self._effects_of("unkeyed"), ordered=False)

    def _chains(self) -> list[Check]:
        return self._applied("chains", "chain steps", {
            (f"chain_{n}", step) for n in self._stored["chains"]
            for step in range(CHAIN_STEPS)})

    def _calls(self) -> list[Check]:
        rig = self._rig
        calls = [call for one in rig.receivers for call in one.calls]
        wanted = {(f"{queue}/{name}", n) for queue in rig.queues
                  for name in ("receiver", "absent")
                  if name in STAGES.get(queue, [])
                  for n in self._owed(queue, name)}
        answered = {(name, n) for name, numbers in rig.answered.items()
                    for n in numbers if name != "unkeyed/copy"}
        names = {(number_in(call.body), call.headers["webhook-id"])
                 for call in calls}
        altered = [call.headers["webhook-id"] for call in calls
                   if (n := number_in(call.body)) is None
                   or call.body != self._events[n].body]
        return [
            Check("endpoint calls missing or unasked for", len(wanted),
                  list(wanted ^ answered)),
            Check("endpoint calls with other bytes", len(calls), altered),
            Check("webhook-ids changed or shared", len(calls),
                  repeated(part for pair in names for part in pair)),
        ]

    def _rejected_calls(self) -> list[Check]:
        # A call whose record was lost is repeated under the same number.
        tries = collections.defaultdict(set)
        for call in self._rig.receivers[0].calls:
            number = number_in(call.body)
            if self._events.failure(number, "receiver") == "rejected":
                tries[number].add(int(call.headers["hookwell-attempt"]))
        return [Check(f"rejected calls not numbered 1 to {ATTEMPTS}",
                      len(tries), [(n, seen) for n, seen in tries.items()
                                   if seen != set(range(1, ATTEMPTS + 1))])]

    def _call_order(self) -> list[Check]:
        # Delivery is at least once, so order is that of first successes.
        answered = [((name, self._events[n].key), n)
                    for name in ("endpoint/receiver", "endpoint/absent")
                    for n in dict.fromkeys(self._rig.answered[name])
                    if n is not None]
        return [Check("endpoint calls out of order", len(answered),
                      inversions(answered))]

    def _rules(self) -> list[Check]:
        """Examines the events that came and were stored between changes."""
        copied = set(self._rig.answered["unkeyed/copy"])
        changes = self._rig.revisions
        ends = [began for began, _ in changes[1:]] + [math.inf]
        examined, wrong = 0, []
        for revision, ((_, start), end) in enumerate(zip(changes, ends)):
            names = self._rig.db.column(
                "SELECT id FROM hookwell.events"
                " WHERE queue = 'unkeyed' AND type = 'good'"
                " AND received_at > to_timestamp(%s)"
                " AND inserted_at < to_timestamp(%s)", start, end)
            examined += len(names)
            wrong += [(name, revision) for name in names
                      if (number_of(name) in copied) != takes_copies(revision)]
        return [Check("events routed by other rules than the newest", examined,
                      wrong)]
