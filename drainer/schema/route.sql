-- Records a delivery of each event to each destination (or the one named)
-- that takes it and has none yet. Events come in stream order; dues are
-- milliseconds since 1970, and one in the past means now. Returns how many it
-- recorded.
CREATE FUNCTION hookwell.route(q text, ids text[], kinds text[], keys text[],
                               dues bigint[], only_to text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    recorded integer;
BEGIN
    IF cardinality(array_remove(keys, NULL)) > 0 THEN
        PERFORM hookwell.lock_lines(q);
        PERFORM hookwell.join_due(q, name, keys) FROM hookwell.destinations
        WHERE queue = q;
    END IF;
    IF EXISTS (SELECT FROM hookwell.deliveries WHERE queue = q AND reserved)
    THEN
        PERFORM hookwell.take_reserved(q, ids, dues);
    END IF;

    INSERT INTO hookwell.deliveries
        (queue, id, destination, key, due_at, place, ticket, held)
    SELECT q, e.id, e.dest, e.key, e.due_at,
           CASE WHEN e.key IS NOT NULL AND NOT e.delayed
                THEN nextval('hookwell.places') END,
           CASE WHEN e.key IS NOT NULL AND e.delayed
                THEN nextval('hookwell.places') END,
           e.key IS NOT NULL AND (e.delayed OR e.nth > 1 OR EXISTS (
               SELECT FROM hookwell.deliveries d
               WHERE d.queue = q AND d.destination = e.dest AND d.key = e.key
                 AND d.place IS NOT NULL
               ORDER BY d.place DESC OFFSET 0))
    FROM (SELECT e.id, e.key, e.n, t.name AS dest, due_at, delayed,
                 row_number() OVER (PARTITION BY t.name, e.key COLLATE "C",
                                    delayed ORDER BY e.n) AS nth
          FROM hookwell.destinations t,
               unnest(ids, kinds, keys, dues)
                   WITH ORDINALITY e (id, type, key, due, n),
               LATERAL (SELECT greatest(to_timestamp(due / 1000::float8), now())
                       ) timing (due_at),
               LATERAL (SELECT due_at > now()) waiting (delayed)
          WHERE t.queue = q AND t.name = coalesce(only_to, t.name)
            AND (t.types IS NULL OR coalesce(e.type, '') LIKE ANY (t.types))
            AND NOT EXISTS (
                SELECT FROM hookwell.deliveries d
                WHERE d.queue = q AND d.id = e.id AND d.destination = t.name
                OFFSET 0)
          ORDER BY e.n) e;
    GET DIAGNOSTICS recorded = ROW_COUNT;
    RETURN recorded;
END $$;

-- Keeps the place of an event that Postgres refuses, so that later events of
-- its key are stored but not delivered before it. If the event is still not
-- there after the wait, the reserved delivery dies like any other.
CREATE FUNCTION hookwell.reserve(q text, event text, type text, key text,
                                 wait_ms bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM hookwell.events WHERE queue = q AND id = event)
    THEN
        PERFORM hookwell.route(q, ARRAY[event], ARRAY[type], ARRAY[key], '{}');
        UPDATE hookwell.deliveries
        SET reserved = true, due_at = now() + wait_ms * interval '1 ms'
        WHERE queue = q AND id = event;
    END IF;
END $$;

-- Gives these events the places reserved for them, where those still stand.
CREATE FUNCTION hookwell.take_reserved(q text, ids text[], dues bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN
        SELECT d.*, to_timestamp(e.due / 1e3) > now() AS delayed
        FROM unnest(ids, dues) e (id, due),
        LATERAL (SELECT id, destination, key, place, reserved
                 FROM hookwell.deliveries
                 WHERE queue = q AND id = e.id OFFSET 0) d
        WHERE d.reserved
    LOOP
        IF r.place IS NULL OR r.delayed THEN
            DELETE FROM hookwell.deliveries
            WHERE queue = q AND id = r.id AND destination = r.destination;
            PERFORM hookwell.promote(q, r.destination, ARRAY[r.key]);
        ELSE
            UPDATE hookwell.deliveries
            SET reserved = false, state = 'waiting', due_at = now(),
                finished_at = NULL
            WHERE queue = q AND id = r.id AND destination = r.destination;
        END IF;
    END LOOP;
END $$;
