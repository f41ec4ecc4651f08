-- Leases. Work done outside Postgres can outlast any transaction, so its holder
-- claims deliveries by listing them in a lease, which it renews. Only the
-- holder may settle them, and they are free again once the lease has lapsed.
-- A holder is any number: nothing here knows that it is a drainer.

-- The deliveries that this holder may settle. The lock keeps that true.
CREATE OR REPLACE FUNCTION hookwell.leased(q text, dest text, me bigint)
RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM hookwell.destinations
    WHERE queue = q AND name = dest FOR UPDATE;
    RETURN ARRAY(SELECT unnest(ids) FROM hookwell.leases
                 WHERE queue = q AND destination = dest AND holder = me);
END $$;

-- The leases of other holders, less those that have lapsed. The last part of
-- a lease, its grace, runs only from when another holder finds it overdue:
-- otherwise the first one back from an outage would take everyone's calls.
CREATE OR REPLACE FUNCTION hookwell.rivals(q text, dest text, me bigint)
RETURNS SETOF hookwell.leases LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM hookwell.leases
    WHERE queue = q AND destination = dest AND holder <> me
      AND expires_at < clock_timestamp() AND grace IS NULL;
    UPDATE hookwell.leases
    SET expires_at = clock_timestamp() + grace, grace = NULL
    WHERE queue = q AND destination = dest AND holder <> me
      AND expires_at < clock_timestamp() AND grace IS NOT NULL;
    RETURN QUERY SELECT * FROM hookwell.leases
    WHERE queue = q AND destination = dest AND holder <> me;
END $$;

-- Renews a lease, for the busy deliveries that are still its own
-- and for new ones: enough to fill the concurrency that others leave, and
-- `spare` more, within a budget of bytes. `nth` grows with each request.
CREATE OR REPLACE FUNCTION hookwell.renew_lease(q text, dest text, me bigint,
    nth bigint, lease_ms bigint, busy text[], concurrency integer,
    spare integer, rate float8, bytes bigint)
RETURNS TABLE (id text, key text, attempts integer, others_succeeded boolean,
               cancelled boolean, chained boolean, type text, headers text,
               body bytea, slots integer)
LANGUAGE plpgsql AS $$
DECLARE
    -- Apart, since a query may skip a part whose value it does not need.
    own    text[] := hookwell.leased(q, dest, me);
    kept   text[] := ARRAY(SELECT unnest(busy) INTERSECT SELECT unnest(own));
    third  interval := lease_ms * interval '1 ms' / 3;
    half   integer := (concurrency + 1) / 2;
    rival  hookwell.leases;
    barred text[] := busy;
    picked tid[] := '{}';
BEGIN
    -- The network delayed this request until its sender gave up and went on.
    IF nth < (SELECT request FROM hookwell.leases
              WHERE queue = q AND destination = dest AND holder = me) THEN
        RAISE SQLSTATE '40001' USING MESSAGE = 'a later request came first';
    END IF;
    FOR rival IN SELECT * FROM hookwell.rivals(q, dest, me) LOOP
        barred := barred || rival.ids;
        concurrency := greatest(concurrency - rival.slots, 0);
    END LOOP;

    IF concurrency > 0 AND bytes > 0 THEN
        picked := hookwell.pick(q, dest, hookwell.admit(
            q, dest, concurrency + spare - cardinality(busy), rate),
            half, barred);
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
            FROM hookwell.describe(q, dest, picked) c LEFT JOIN LATERAL (
                SELECT e.type, e.headers, e.body FROM hookwell.events e
                WHERE e.queue = q AND e.id = c.id OFFSET 0) e ON true) sized
        WHERE coalesce(before, 0) < bytes),
    renewed AS (
        INSERT INTO hookwell.leases VALUES
            (q, dest, me, nth, slots, clock_timestamp() + 2 * third, third,
             kept || ARRAY(SELECT f.id FROM fitting f))
        ON CONFLICT (queue, destination, holder) DO UPDATE
            SET request = excluded.request, slots = excluded.slots,
                expires_at = excluded.expires_at, grace = excluded.grace,
                ids = excluded.ids)
    SELECT f.id, f.key, f.attempts, f.others_succeeded, f.cancelled, f.chained,
           f.type, f.headers::text, f.body, slots
    FROM fitting f;
END $$;
