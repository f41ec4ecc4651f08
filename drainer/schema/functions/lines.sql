-- Order. The unfinished deliveries of one key to one destination stand in a
-- line, by place. All but the first are held, which keeps them out of the
-- index of due work. Whoever owns the first may take those behind it too.
--
-- Lines change only under this lock, which is taken after any user code has
-- run, so that user code never makes the store wait.
CREATE OR REPLACE FUNCTION hookwell.lock_lines(q text) RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(x'686b7703'::int, hashtext(q));

-- Lets the first of each of these lines go.
CREATE OR REPLACE FUNCTION hookwell.promote(q text, dest text, keys text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(keys) > 0 THEN
        PERFORM hookwell.lock_lines(q);
        UPDATE hookwell.deliveries SET held = false
        WHERE ctid = ANY (ARRAY(
            SELECT first.ctid
            FROM (SELECT DISTINCT unnest(keys) COLLATE "C") line (key),
            LATERAL (SELECT d.ctid, d.held FROM hookwell.deliveries d
                     WHERE d.queue = q AND d.destination = dest
                       AND d.key = line.key AND d.place IS NOT NULL
                     ORDER BY d.place LIMIT 1) first
            WHERE first.held));
    END IF;
END $$;

-- Sends these deliveries, in this order, to the ends of their lines. Those
-- that stand in line already keep their places.
CREATE OR REPLACE FUNCTION hookwell.line_up(q text, dest text, ids text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    places jsonb;
    keys   text[];
BEGIN
    PERFORM hookwell.lock_lines(q);
    SELECT jsonb_object_agg(e, nextval('hookwell.places')) INTO places
    FROM unnest(ids) e;
    WITH joined AS (
        UPDATE hookwell.deliveries
        SET place = (places -> id)::bigint, held = true
        WHERE queue = q AND id = ANY (ids) AND destination = dest
          AND key IS NOT NULL AND place IS NULL AND state = 'waiting'
        RETURNING key)
    SELECT array_agg(key) INTO keys FROM joined;
    PERFORM hookwell.promote(q, dest, keys);
END $$;

-- Delayed jobs that have come due join their lines. A crowd of them joins a
-- part at a time, and so do those with these keys, which others will follow.
CREATE OR REPLACE FUNCTION hookwell.join_due(q text, dest text,
                                             keys text[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 10000;
    ids  text[] := ARRAY(
        SELECT id FROM hookwell.deliveries
        WHERE queue = q AND destination = dest AND held AND place IS NULL
          AND due_at <= now()
        ORDER BY due_at, ticket LIMIT most);
BEGIN
    IF ids <> '{}' THEN
        PERFORM hookwell.line_up(q, dest, ids);
    END IF;
    IF cardinality(ids) = most AND keys <> '{}' THEN
        -- IS TRUE makes it a lookup in a hash table, rather than a join.
        PERFORM hookwell.line_up(q, dest, ARRAY(
            SELECT id FROM hookwell.deliveries
            WHERE queue = q AND destination = dest AND held AND place IS NULL
              AND due_at <= now() AND (key IN (SELECT unnest(keys))) IS TRUE
            ORDER BY due_at, ticket LIMIT most));
    END IF;
END $$;

-- For on_dead = skip: takes the dead out of the lines that they hold.
CREATE OR REPLACE FUNCTION hookwell.skip_dead(q text, dest text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    keys text[];
BEGIN
    PERFORM hookwell.lock_lines(q);
    WITH skipped AS (
        UPDATE hookwell.deliveries SET place = NULL, held = false
        WHERE queue = q AND destination = dest AND state = 'dead'
          AND place IS NOT NULL
        RETURNING key)
    SELECT array_agg(key) INTO keys FROM skipped;
    PERFORM hookwell.promote(q, dest, keys);
END $$;

-- Cancels waiting or dead deliveries, except those being run at this moment.
-- Returns how many it cancelled.
CREATE OR REPLACE FUNCTION hookwell.withdraw(q text, dest text, ids text[])
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    locked tid[];
    keys   text[];
BEGIN
    PERFORM hookwell.lock_lines(q);
    -- A statement of its own, so that the next sees any lease taken till now.
    locked := ARRAY(
        SELECT ctid FROM hookwell.deliveries
        WHERE queue = q AND id = ANY (ids) AND destination = dest
          AND state IN ('waiting', 'dead') FOR UPDATE SKIP LOCKED);
    WITH withdrawn AS (
        UPDATE hookwell.deliveries
        SET state = 'cancelled', finished_at = clock_timestamp(),
            place = NULL, held = false
        WHERE ctid = ANY (locked) AND id NOT IN (
            SELECT unnest(l.ids) FROM hookwell.leases l
            WHERE l.queue = q AND l.destination = dest)
        RETURNING key)
    SELECT array_agg(key) INTO keys FROM withdrawn;
    PERFORM hookwell.promote(q, dest, array_remove(keys, NULL));
    RETURN coalesce(cardinality(keys), 0);
END $$;

-- Gives deliveries that are in one of these states a fresh start, in the
-- order given. Returns how many there were.
CREATE OR REPLACE FUNCTION hookwell.revive(q text, dest text, ids text[],
                                           states text[], why text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    revived integer;
BEGIN
    PERFORM hookwell.lock_lines(q);
    UPDATE hookwell.deliveries
    SET state = 'waiting', attempts = 0, due_at = now(), finished_at = NULL,
        next_try = 'first', failed_after = NULL,
        replayed_at = CASE why WHEN 'replay' THEN now() ELSE replayed_at END,
        history = hookwell.noted(history, jsonb_build_object('action', why))
    WHERE queue = q AND id = ANY (ids) AND destination = dest
      AND state = ANY (states) AND NOT reserved;
    GET DIAGNOSTICS revived = ROW_COUNT;
    PERFORM hookwell.line_up(q, dest, ids);
    RETURN revived;
END $$;

-- Retries up to `most` dead deliveries, oldest first; for scheduled redrives.
CREATE OR REPLACE FUNCTION hookwell.redrive(queue text, destination text,
                                            most integer)
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    -- Revived under any other name, they would wait unseen for ever.
    IF NOT EXISTS (SELECT FROM hookwell.destinations t
                   WHERE t.queue = redrive.queue AND t.name = destination) THEN
        RAISE undefined_object USING MESSAGE = format(
            '%s/%s is not a destination: name an endpoint or apply, '
            'or use hookwell dlq retry', queue, destination);
    END IF;
    RETURN hookwell.revive(queue, destination, ARRAY(
        SELECT d.id FROM hookwell.deliveries d
        WHERE d.queue = redrive.queue AND d.destination = redrive.destination
          AND d.state = 'dead' AND NOT d.reserved
        ORDER BY d.finished_at LIMIT most), '{dead}', 'retry');
END $$;

-- Makes failed deliveries due now: those to one destination, or to all if it
-- is null. Returns how many had to wait.
CREATE OR REPLACE FUNCTION hookwell.retry_now(q text, dest text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    waiting integer;
BEGIN
    UPDATE hookwell.deliveries SET due_at = now() WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM hookwell.deliveries
        WHERE queue = q AND destination = coalesce(dest, destination)
          AND state = 'waiting' AND NOT held AND NOT reserved
          AND next_try <> 'first' AND due_at > now() FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS waiting = ROW_COUNT;
    UPDATE hookwell.destinations SET probe_at = now(), probes = 0
    WHERE queue = q AND name = coalesce(dest, name) AND probe_at IS NOT NULL;
    RETURN waiting;
END $$;
