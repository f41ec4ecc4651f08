"""Stream entries, and a function that records what it is applied to."""

import json
from typing import Any

from .drainer import Hookwell
from .postgres import Database

WEBHOOK_SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


def entry(id: Any, type: str = "t", **payload: Any) -> dict[str, str]:
    return {"id": str(id), "type": type, "body": json.dumps(payload),
            "headers": '{"content-type":"application/json"}'}


def job_entry(id: Any, job: dict[str, Any], **payload: Any) -> dict[str, str]:
    return {**entry(id, **payload), "job": json.dumps(job)}


def install_function(hookwell: Hookwell, db: Database, body: str = "") -> None:
    """`handle` adds the event `e` to `effects`, then runs this PL/pgSQL."""
    hookwell.run("migrate")
    db.sql("""
        CREATE TABLE IF NOT EXISTS effects (
            n serial, id text, key text, stale boolean, payload jsonb,
            xact xid8 DEFAULT pg_current_xact_id(),
            at timestamptz DEFAULT clock_timestamp());
        CREATE OR REPLACE FUNCTION handle(e hookwell.events) RETURNS void
        LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO effects (id, key, stale, payload)
            VALUES (e.id, e.key, e.stale, e.payload);
        """ + body + " END $$")


def effects(db: Database) -> list[str]:
    return db.column("SELECT id FROM effects ORDER BY n")


def states(db: Database) -> dict[str, str]:
    """Each event's delivery state, where it has one destination."""
    return dict(db.sql("SELECT id, state FROM hookwell.deliveries"))
