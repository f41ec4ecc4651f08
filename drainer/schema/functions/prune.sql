-- `keep`: deleting events that finished long enough ago.

CREATE OR REPLACE FUNCTION hookwell.keep_cutoff(q text) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN now() - (hookwell.rules_of(q) -> 'keep_ms')::bigint * interval '1 ms';

-- Those of these events that nothing needs any longer.
CREATE OR REPLACE FUNCTION hookwell.expired(q text, ids text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := hookwell.keep_cutoff(q);
    roots  text[] := ARRAY(SELECT job ->> 'root' FROM hookwell.outbox
                           WHERE queue = q AND job ? 'root');
BEGIN
    RETURN ARRAY(
        SELECT e FROM unnest(ids) e WHERE cutoff IS NOT NULL AND NOT EXISTS (
            SELECT FROM hookwell.deliveries WHERE queue = q AND id = e
            AND (state IN ('waiting', 'dead') OR finished_at >= cutoff)
            OFFSET 0)
        -- A job stays as long as its steps, whose ids it would need again.
        AND e <> ALL (roots) AND NOT EXISTS (
            SELECT FROM hookwell.events step
            WHERE queue = q AND id > e || ':' AND id < e || ';'
              AND received_at = (SELECT received_at FROM hookwell.events
                                 WHERE queue = q AND id = e) OFFSET 0)
        -- A cancellation stays as long as the job that it may have yet to stop,
        -- or the chain that may yet come to that job.
        AND NOT EXISTS (
            SELECT FROM unnest((
                SELECT ARRAY[cancels,
                             regexp_replace(cancels, ':([0-9]+|catch)$', '')]
                FROM hookwell.jobs WHERE queue = q AND id = e)) job,
            LATERAL (SELECT FROM hookwell.events
                     WHERE queue = q AND id = job OFFSET 0) stored
            OFFSET 0));
END $$;

-- Looks at the next events after a sequence number. Returns the last number
-- with each that has expired, or with a null if none has; no row at the end.
CREATE OR REPLACE FUNCTION hookwell.next_expired(q text, after bigint)
RETURNS TABLE (last bigint, event text) LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := hookwell.keep_cutoff(q);
    ids    text[];
BEGIN
    SELECT array_agg(id), max(seq) INTO ids, last
    FROM (SELECT id, seq, stored_at FROM hookwell.events
          WHERE queue = q AND seq > after AND seq > 0
          ORDER BY seq LIMIT 500) step
    WHERE stored_at < cutoff;
    IF last IS NOT NULL THEN
        RETURN QUERY SELECT last, e FROM (SELECT) one
        LEFT JOIN unnest(hookwell.expired(q, ids)) e ON true;
    END IF;
END $$;

-- Users' foreign keys and triggers may make deleting slow, so the lock that
-- the store needs too is taken only afterwards.
CREATE OR REPLACE FUNCTION hookwell.prune(q text, ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH deleted AS (DELETE FROM hookwell.events
                     WHERE queue = q AND id = ANY (ids) RETURNING id)
    SELECT coalesce(array_agg(id), '{}') INTO ids FROM deleted;
    PERFORM hookwell.lock_lines(q);
    IF cardinality(hookwell.expired(q, ids)) < cardinality(ids) THEN
        RAISE SQLSTATE '40001' USING MESSAGE = 'it is needed again';
    END IF;
    DELETE FROM hookwell.deliveries WHERE queue = q AND id = ANY (ids);
    DELETE FROM hookwell.jobs WHERE queue = q AND id = ANY (ids);
END $$;
