-- An entry that Postgres refuses keeps its place in its key's lines, by
-- reserved deliveries. Later events of the key are stored, but wait behind it.

CREATE OR REPLACE FUNCTION hookwell.reserve(q text, event text, type text,
                                            key text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM hookwell.deliveries WHERE queue = q AND id = event)
    THEN
        RETURN;
    END IF;
    PERFORM hookwell.lock_lines(q); -- a copy of it may be being stored
    IF NOT EXISTS (SELECT FROM hookwell.events WHERE queue = q AND id = event)
    THEN
        PERFORM hookwell.route(q, ARRAY[event], ARRAY[type], ARRAY[key], '{}');
        UPDATE hookwell.deliveries
        SET reserved = true, due_at = clock_timestamp()
        WHERE queue = q AND id = event;
    END IF;
END $$;

-- Brings the places of these events into line with their entries, each of which
-- is 'waiting', 'dead', 'gone' or 'stored'. Once stored, an event has the place
-- that was reserved for it, if that still stands.
CREATE OR REPLACE FUNCTION hookwell.move_places(q text, ids text[],
                                                states text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    PERFORM hookwell.lock_lines(q);
    FOR r IN
        SELECT d.*, e.id, e.state AS entry,
               e.state = 'dead' AND (
                   SELECT on_dead FROM hookwell.destinations
                   WHERE queue = q AND name = d.destination) = 'skip' AS skipped
        FROM unnest(ids, states) e (id, state),
        LATERAL (SELECT destination, key, place, reserved
                 FROM hookwell.deliveries
                 WHERE queue = q AND id = e.id OFFSET 0) d
        WHERE d.reserved
    LOOP
        IF r.entry = 'gone' OR r.entry = 'stored' AND r.place IS NULL THEN
            DELETE FROM hookwell.deliveries
            WHERE queue = q AND id = r.id AND destination = r.destination;
        ELSE
            UPDATE hookwell.deliveries
            SET reserved = r.entry <> 'stored', due_at = now(),
                state = CASE r.entry WHEN 'dead' THEN 'dead' ELSE 'waiting' END,
                finished_at = CASE r.entry WHEN 'dead' THEN now() END,
                place = CASE WHEN r.skipped THEN NULL ELSE place END,
                held = held AND r.skipped IS NOT TRUE
            WHERE queue = q AND id = r.id AND destination = r.destination;
        END IF;
        PERFORM hookwell.promote(q, r.destination, ARRAY[r.key]);
    END LOOP;
END $$;

-- The next places of one queue, or of the first queue after it that has any.
-- The entry of a new one may not yet have been marked in Redis.
CREATE OR REPLACE FUNCTION hookwell.reserved_places(q text, after text)
RETURNS TABLE (queue text, id text, state text, is_new boolean)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT page.queue, page.id, min(page.state), bool_or(page.is_new)
    FROM (SELECT d.queue, d.id, d.state, min(d.queue) OVER () AS first,
                 d.due_at BETWEEN now() - interval '2 s' AND clock_timestamp()
                     AS is_new
          FROM (SELECT * FROM hookwell.deliveries d
                WHERE d.reserved AND (d.queue, d.id) > (q, after)
                ORDER BY d.queue, d.id LIMIT 100) d) page
    WHERE page.queue = first GROUP BY 1, 2 ORDER BY 2;
END $$;
