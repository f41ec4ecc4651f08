"""Compares the ledger with what Postgres, Redis and the receiver hold."""

import collections
import contextlib
import hashlib
import json
from typing import Any, Iterable, NamedTuple

from .events import CHAIN_STEPS, Events, number_in, step_payload
from .rig import Rig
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


def inversions(sequence: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """The (key, number) pairs that came after a later one of their key."""
    highest: dict[str, int] = {}
    late = []
    for key, number in sequence:
        if number < highest.get(key, number):
            late.append((key, number))
        else:
            highest[key] = number
    return late


class Audit:
    def __init__(self, rig: Rig, events: Events, sender: Sender) -> None:
        self._rig = rig
        self._events = events
        self._statuses = sender.statuses
        self._fates = dict(sender.ledger())
        self._stored: dict[str, list[int]] = {q: [] for q in rig.queues}

    def checks(self) -> list[Check]:
        checks = self._rows() + self._dead_letters()
        for queue, more in (("keyed", self._effects), ("chains", self._chains),
                            ("endpoint", self._calls)):
            if queue in self._rig.queues:
                checks += more()
        return checks

    def _expected(self, number: int) -> tuple[str, str]:
        event = self._events[number]
        body = (json.dumps(step_payload(number, 0)).encode()
                if event.queue == "chains" else event.body)
        return event.queue, hashlib.md5(body).hexdigest()

    def _rows(self) -> list[Check]:
        unsent, altered = [], []
        with contextlib.closing(self._rig.db.connect()) as connection:
            rows = connection.cursor("rows")
            rows.execute("SELECT queue, id, substring(body FOR 32), md5(body)"
                         " FROM hookwell.events"
                         " WHERE queue <> 'chains' OR id NOT LIKE '%:%'")
            for queue, name, start, digest in rows:
                number = number_in(bytes(start))
                if (number not in self._fates
                        or self._events[number].forged):
                    unsent.append(name)
                    continue
                self._stored[queue].append(number)
                if (queue, digest) != self._expected(number):
                    altered.append(number)
        stored = [n for numbers in self._stored.values() for n in numbers]
        accepted = {n for n, fate in self._fates.items()
                    if fate == Fate.ACCEPTED}
        rejected = [n for n, fate in self._fates.items()
                    if fate == Fate.REJECTED and not self._events[n].forged]
        return [
            Check("accepted, but not stored", len(accepted),
                  sorted(accepted.difference(stored))),
            Check("stored, but forged or never sent", len(stored) + len(unsent),
                  unsent),
            Check("stored twice", len(stored), repeated(stored)),
            Check("stored with other bytes", len(stored), altered),
            Check("signed, but rejected", len(self._fates), rejected),
            Check("replies other than 202, 401 and 503", self._statuses.total(),
                  sorted(set(self._statuses) - {0, 202, 401, 503})),
        ]

    def _dead_letters(self) -> list[Check]:
        rig = self._rig
        dead = [(entry.get("id"), entry.get("error")) for queue in rig.queues
                for entry in rig.redis.entries(queue, ":dead")]
        dead += rig.db.sql("SELECT id, state FROM hookwell.deliveries"
                           " WHERE state <> 'done'")
        return [Check("dead-lettered, or left undelivered", len(self._fates),
                      dead)]

    def _applied(self, queue: str, what: str,
                 wanted: set[tuple[str, int]]) -> list[Check]:
        effects = self._rig.db.sql("SELECT key, n FROM effects WHERE queue = %s"
                                   " ORDER BY position", queue)
        return [Check(f"{what} missing or unasked for", len(wanted),
                      sorted(wanted.symmetric_difference(effects))),
                Check(f"{what} applied twice", len(effects), repeated(effects)),
                Check(f"{what} out of order", len(effects),
                      inversions(effects))]

    def _effects(self) -> list[Check]:
        return self._applied("keyed", "keyed effects", {
            (self._events[n].key, n) for n in self._stored["keyed"]})

    def _chains(self) -> list[Check]:
        return self._applied("chains", "chain steps", {
            (f"chain_{n}", step) for n in self._stored["chains"]
            for step in range(CHAIN_STEPS)})

    def _calls(self) -> list[Check]:
        calls, wanted = self._rig.receiver.calls, set(self._stored["endpoint"])
        # Delivery is at least once, so order is that of first successes.
        answered = list(dict.fromkeys(self._rig.answered))
        names = {(number_in(call.body), call.headers["webhook-id"])
                 for call in calls}
        altered = [call.headers["webhook-id"] for call in calls
                   if (n := number_in(call.body)) is None
                   or call.body != self._events[n].body]
        return [
            Check("endpoint calls missing or unasked for", len(wanted),
                  list(wanted.symmetric_difference(answered))),
            Check("endpoint calls with other bytes", len(calls), altered),
            Check("webhook-ids changed or shared", len(calls),
                  repeated(part for pair in names for part in pair)),
            Check("endpoint calls out of order", len(answered),
                  inversions((self._events[n].key, n) for n in answered
                             if n in wanted)),
        ]
