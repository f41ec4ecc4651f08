-- What the commands that report read. None of it counts without a limit.

-- Each destination that is in the rules, or has unfinished deliveries. The
-- indexes are skipped through, a destination a step.
CREATE OR REPLACE FUNCTION hookwell.all_destinations()
RETURNS TABLE (queue text, name text) LANGUAGE plpgsql AS $$
DECLARE
    unfinished text;
BEGIN
    RETURN QUERY SELECT t.queue, t.name FROM hookwell.destinations t;
    FOREACH unfinished IN ARRAY ARRAY[
        'state = ''waiting'' AND NOT held AND NOT reserved',
        'held AND place IS NULL', 'state = ''dead''']
    LOOP
        RETURN QUERY EXECUTE format(
            'WITH RECURSIVE step (q, dest) AS ('
            '    VALUES ('''' COLLATE "C", '''' COLLATE "C") UNION ALL'
            '    SELECT next.* FROM step, LATERAL ('
            '        SELECT queue, destination FROM hookwell.deliveries'
            '        WHERE %s AND (queue, destination) > (q, dest)'
            '        ORDER BY 1, 2 LIMIT 1) next)'
            'SELECT * FROM step WHERE q <> ''''', unfinished);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION hookwell.age_ms(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE RETURN 1e3 * extract(epoch FROM now() - moment);

CREATE OR REPLACE FUNCTION hookwell.epoch_ms(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE RETURN floor(1e3 * extract(epoch FROM moment));

CREATE OR REPLACE FUNCTION hookwell.epoch_us(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE RETURN 1e6 * extract(epoch FROM moment);

-- The deliveries that wait only for a time between these two: the first so
-- many of each kind.
CREATE OR REPLACE FUNCTION hookwell.waiting(q text, dest text,
                                            after timestamptz,
                                            until timestamptz, most integer)
RETURNS TABLE (next_try text, due_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT kind, d.due_at FROM unnest('{retry,free,alone,first}'::text[]) kind,
    LATERAL (SELECT due_at FROM hookwell.ready(q, dest, kind)
             WHERE due_at > after AND due_at <= until
             ORDER BY due_at LIMIT most) d
    UNION ALL
    (SELECT 'first', due_at FROM hookwell.deliveries
     WHERE queue = q AND destination = dest AND held AND place IS NULL
       AND due_at > after AND due_at <= until ORDER BY due_at LIMIT most)
$$;

-- Counts a destination's unfinished deliveries, each kind up to the cap.
CREATE OR REPLACE FUNCTION hookwell.workload(q text, dest text, cap integer,
    OUT due bigint, OUT lag_ms bigint, OUT later bigint, OUT retrying bigint,
    OUT held bigint, OUT held_capped boolean, OUT dead bigint,
    OUT held_keys bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT count(*), hookwell.age_ms(min(due_at)) INTO due, lag_ms
    FROM (SELECT * FROM hookwell.waiting(q, dest, '-infinity', now(), cap)
          ORDER BY due_at LIMIT cap) found;

    SELECT count(*), count(*) FILTER (WHERE next_try <> 'first')
    INTO later, retrying
    FROM (SELECT * FROM hookwell.waiting(q, dest, now(), 'infinity', cap)
          ORDER BY due_at LIMIT cap) found;

    SELECT count(*) FILTER (WHERE found.held), count(*) = cap
    INTO held, held_capped
    FROM (SELECT d.held FROM hookwell.deliveries d
          WHERE d.queue = q AND d.destination = dest AND d.place IS NOT NULL
          ORDER BY d.key, d.place LIMIT cap) found;

    SELECT count(*) FILTER (WHERE NOT reserved), count(place)
    INTO dead, held_keys
    FROM (SELECT d.place, d.reserved FROM hookwell.deliveries d
          WHERE d.queue = q AND d.destination = dest AND d.state = 'dead'
          ORDER BY d.finished_at LIMIT cap) found;
END $$;

-- Where to start reading a queue, for the events stored since a time. seq
-- follows stored_at but for the length of a transaction, hence the margin.
CREATE OR REPLACE FUNCTION hookwell.seq_before(q text, moment timestamptz)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    low    bigint := 0;
    high   bigint := hookwell.last_seq(q);
    middle bigint;
BEGIN
    WHILE low < high LOOP
        middle := high - (high - low) / 2;
        IF (SELECT stored_at < moment - interval '1 hour' FROM hookwell.events
            WHERE queue = q AND seq >= middle AND seq > 0 ORDER BY seq LIMIT 1)
        THEN
            low := middle;
        ELSE
            high := middle - 1;
        END IF;
    END LOOP;
    RETURN low;
END $$;

CREATE OR REPLACE FUNCTION hookwell.last_seq(q text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT seq FROM hookwell.events WHERE queue = q AND seq > 0
                     ORDER BY seq DESC LIMIT 1), 0);
END $$;

-- The seq that this many of a queue's events come after.
CREATE OR REPLACE FUNCTION hookwell.seq_back(q text, count bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT seq FROM hookwell.events WHERE queue = q AND seq > 0
                     ORDER BY seq DESC OFFSET count LIMIT 1), 0);
END $$;

-- The next events between two numbers, until they come to some megabytes.
CREATE OR REPLACE FUNCTION hookwell.tail(q text, after bigint, until bigint,
                                         with_bodies boolean)
RETURNS TABLE (seq bigint, id text, type text, key text, received_ms bigint,
               headers text, body bytea)
LANGUAGE plpgsql AS $$
DECLARE
    bytes bigint := 0;
BEGIN
    FOR seq, id, type, key, received_ms, headers, body IN
        SELECT e.seq, e.id, e.type, e.key, hookwell.epoch_ms(e.received_at),
               CASE WHEN with_bodies THEN e.headers::text END,
               CASE WHEN with_bodies THEN e.body END
        FROM hookwell.events e
        WHERE e.queue = q AND e.seq > after AND e.seq <= until AND e.seq > 0
        ORDER BY e.seq LIMIT 1000
    LOOP
        RETURN NEXT;
        bytes := bytes + coalesce(length(body), 0);
        EXIT WHEN bytes > 4 * 1024 * 1024;
    END LOOP;
END $$;
