-- Adds the outbox, the history of rules, and the kinds of retry. It takes no
-- lock on hookwell.events.

-- Running drainers take these in several orders, so this may have to give way.
DO $$ BEGIN
    LOOP
        BEGIN
            LOCK hookwell.queues, hookwell.destinations, hookwell.deliveries,
                 hookwell.leases;
            EXIT;
        EXCEPTION WHEN deadlock_detected THEN
            NULL;
        END;
    END LOOP;
END $$;

DROP FUNCTION IF EXISTS
    hookwell.admit, hookwell.agenda, hookwell.apply, hookwell.cannot_fill,
    hookwell.claim, hookwell.dead_page, hookwell.describe, hookwell.event_page,
    hookwell.judge, hookwell.lease, hookwell.next_steps, hookwell.pick,
    hookwell.probe_delay, hookwell.prune, hookwell.record_rules,
    hookwell.reserve, hookwell.reserve_again, hookwell.settle,
    hookwell.settle_one, hookwell.take_reserved, hookwell.tick,
    hookwell.unreserve;
DROP VIEW IF EXISTS hookwell.due, hookwell.joining;
DROP TYPE IF EXISTS hookwell.claimed, hookwell.record, hookwell.result;

-- A drainer of version 1 calls this before it writes. This answer makes it
-- hand its entries back, where any other error would make it keep them.
CREATE OR REPLACE FUNCTION hookwell.enter(q text, own_rules text,
                                          exclusive boolean, pausable boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE 'HW001' USING MESSAGE =
        'the schema has been upgraded, so this drainer must be too';
END $$;

-- In the newest row: the digest of the functions, and whose they are.
ALTER TABLE hookwell.migrations ADD functions text, ADD release text;

-- A queue whose rules are null follows the newest defaults in rule_sets.
ALTER TABLE hookwell.queues
    ALTER rules DROP DEFAULT,
    ALTER rules DROP NOT NULL,
    ALTER rules TYPE jsonb USING nullif(rules, '{}')::jsonb,
    ADD not_pruned text; -- an event that `keep` could not delete, and why

-- The rules of each file that was ever recorded.
CREATE TABLE hookwell.rule_sets (
    revision    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    defaults    jsonb NOT NULL,
    queues      jsonb NOT NULL,
    recorded_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO hookwell.rule_sets (defaults, queues)
SELECT '{}', jsonb_object_agg(name, rules) FROM hookwell.queues
WHERE rules IS NOT NULL HAVING count(*) > 0;

-- probe_at is set while a destination is unreachable. doubts counts the free
-- doubtful failures since its last success.
ALTER TABLE hookwell.destinations
    DROP serial_until,
    DROP failing,
    ADD doubts bigint NOT NULL DEFAULT 0,
    ADD rules jsonb;
UPDATE hookwell.destinations t
SET down_since = NULL, probe_at = NULL, probes = 0,
    rules = (SELECT rules -> 'destinations' -> t.name FROM hookwell.queues
             WHERE name = t.queue);

-- next_try is one of:
--   first   it has not failed
--   retry   it has, and waits until due_at
--   free    the same, but a success at its destination makes it due
--   alone   it is too slow to share a transaction
-- failed_after is its destination's count of successes when it last failed.
ALTER TABLE hookwell.deliveries
    ADD next_try text COLLATE "C" NOT NULL DEFAULT 'first',
    ADD failed_after bigint;
UPDATE hookwell.deliveries d
SET next_try = CASE WHEN alone THEN 'alone' ELSE 'retry' END,
    failed_after = (SELECT delivered FROM hookwell.destinations
                    WHERE queue = d.queue AND name = d.destination)
WHERE state = 'waiting' AND NOT held AND history -> -1 ? 'error';

-- A reserved delivery's due_at is now the time of its reservation.
DELETE FROM hookwell.deliveries WHERE reserved AND state = 'cancelled';
UPDATE hookwell.deliveries SET due_at = now() - interval '1 min' WHERE reserved;

DO $$ BEGIN
    ALTER TABLE hookwell.deliveries DROP alone;
EXCEPTION WHEN dependent_objects_still_exist THEN
    NULL; -- a user's view selects *
END $$;

DROP INDEX hookwell.deliveries_due, hookwell.deliveries_reserved;
CREATE INDEX deliveries_due
    ON hookwell.deliveries (queue, destination, next_try, due_at)
    WHERE state = 'waiting' AND NOT held AND NOT reserved;
CREATE INDEX deliveries_reserved ON hookwell.deliveries (queue, id)
    WHERE reserved;

-- Jobs made in Postgres, which the store takes as it does stream entries.
CREATE TABLE hookwell.outbox (
    queue       text COLLATE "C" NOT NULL,
    position    bigint GENERATED ALWAYS AS IDENTITY,
    id          text COLLATE "C" NOT NULL,
    type        text,
    headers     jsonb NOT NULL,
    job         jsonb NOT NULL,
    body        bytea NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (queue, position)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- It has no key, so a publication of all tables would forbid updating it.
ALTER TABLE hookwell.alerts REPLICA IDENTITY FULL;

-- See struct record in drainer/recover/record.h.
CREATE TYPE hookwell.record AS (
    destination text,
    id          text,
    type        text,
    standing    text,
    attempts    integer,
    error       text,
    history     text,
    at_ms       bigint,
    bookmark    text
);

-- The new tables get the owner and the rights that deliveries has, so that
-- drainers go on whichever role runs this.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER %s OWNER TO %s', object, relowner::regrole)
        FROM pg_class, unnest('{TABLE hookwell.outbox, TABLE hookwell.rule_sets,
                                TYPE hookwell.record}'::text[]) object
        WHERE oid = 'hookwell.deliveries'::regclass
          AND pg_get_userbyid(relowner) <> current_user
        UNION ALL
        SELECT format('GRANT %s ON hookwell.outbox, hookwell.rule_sets TO %s',
                      privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC'
                                      ELSE grantee::regrole::text END)
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'hookwell.deliveries'::regclass AND grantee <> relowner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
