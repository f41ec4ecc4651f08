-- Leases. A call can outlast any transaction, so a drainer claims an
-- endpoint's deliveries by listing them in its lease, which it renews. One
-- that lapses still stands, until other drainers take what it lists.

-- The deliveries that this drainer may settle. The lock keeps that true.
CREATE FUNCTION hookwell.leased(q text, dest text, me bigint) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM hookwell.destinations
    WHERE queue = q AND name = dest FOR UPDATE;
    RETURN ARRAY(SELECT unnest(ids) FROM hookwell.leases
                 WHERE queue = q AND destination = dest AND holder = me);
END $$;

-- Takes what this drainer has just leased from those that let theirs lapse.
CREATE FUNCTION hookwell.take_over(q text, dest text, me bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE hookwell.leases
    SET ids = ARRAY(SELECT unnest(ids) EXCEPT
                    SELECT unnest(hookwell.leased(q, dest, me)))
    WHERE queue = q AND destination = dest AND holder <> me
      AND expires_at < clock_timestamp();
    -- After a day, what is left can only be deliveries that were deleted.
    DELETE FROM hookwell.leases
    WHERE queue = q AND destination = dest AND expires_at < clock_timestamp()
      AND (ids = '{}' OR expires_at < now() - interval '1 day');
END $$;

-- Renews a drainer's lease, for the busy deliveries that are still its own
-- and for new ones: enough to fill the concurrency that others leave, and
-- `spare` more, within a budget of bytes.
CREATE FUNCTION hookwell.lease(q text, dest text, me bigint, lease_ms bigint,
                               busy text[], concurrency integer, spare integer,
                               rate float8, bytes bigint)
RETURNS TABLE (id text, key text, attempts integer, verdict text,
               chained boolean, alone boolean, type text, headers text,
               body bytea, slots integer)
LANGUAGE plpgsql AS $$
DECLARE
    kept   text[] := ARRAY(SELECT unnest(busy) INTERSECT
                           SELECT unnest(hookwell.leased(q, dest, me)));
    other  hookwell.leases;
    barred text[] := busy;
    lapsed boolean := false;
    picked tid[] := '{}';
BEGIN
    FOR other IN
        SELECT * FROM hookwell.leases
        WHERE queue = q AND destination = dest AND holder <> me
    LOOP
        IF other.expires_at < clock_timestamp() THEN
            lapsed := true;
        ELSE
            barred := barred || other.ids;
            concurrency := greatest(concurrency - other.slots, 0);
        END IF;
    END LOOP;

    IF concurrency > 0 AND bytes > 0 THEN
        picked := hookwell.pick(q, dest, hookwell.admit(
            q, dest, concurrency + spare - cardinality(busy), rate),
            false, barred);
    END IF;
    IF busy = '{}' AND picked = '{}' THEN
        DELETE FROM hookwell.leases
        WHERE queue = q AND destination = dest AND holder = me;
        RETURN;
    END IF;
    slots := least(concurrency, cardinality(busy) + cardinality(picked));

    RETURN QUERY
    WITH fitting AS (
        SELECT * FROM (
            SELECT c.*, e.*,
                   sum(length(e.body)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING
                                             AND 1 PRECEDING) AS before
            FROM hookwell.describe(q, picked) c LEFT JOIN LATERAL (
                SELECT e.type, e.headers, e.body FROM hookwell.events e
                WHERE e.queue = q AND e.id = c.id OFFSET 0) e ON true) sized
        WHERE coalesce(before, 0) < bytes),
    renewed AS (
        INSERT INTO hookwell.leases VALUES
            (q, dest, me, slots, clock_timestamp() + lease_ms * interval '1 ms',
             kept || ARRAY(SELECT f.id FROM fitting f))
        ON CONFLICT (queue, destination, holder) DO UPDATE
            SET slots = excluded.slots, expires_at = excluded.expires_at,
                ids = excluded.ids)
    SELECT f.id, f.key, f.attempts,
           CASE WHEN f.body IS NULL THEN 'missing' ELSE f.verdict END,
           f.chained, f.alone, f.type, f.headers::text, f.body, slots
    FROM fitting f;
    IF lapsed THEN
        PERFORM hookwell.take_over(q, dest, me);
    END IF;
END $$;
