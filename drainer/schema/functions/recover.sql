-- What hookwell dlq and hookwell replay read and do, a page at a time.

CREATE OR REPLACE FUNCTION hookwell.last_error(history jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_array(history, '$[*].error') ->> -1;

-- Dead deliveries: of these events, or else the next after a bookmark.
CREATE OR REPLACE FUNCTION hookwell.dead_page(q text, ids text[],
    after_dest text, after timestamptz, until timestamptz)
RETURNS SETOF hookwell.record LANGUAGE plpgsql AS $$
DECLARE
    page hookwell.deliveries[];
BEGIN
    IF ids <> '{}' THEN
        page := ARRAY(
            SELECT d FROM unnest(ids) e,
            LATERAL (SELECT d FROM hookwell.deliveries d
                     WHERE d.queue = q AND d.id = e OFFSET 0) found
            WHERE (d).state = 'dead' AND NOT (d).reserved
              AND (d).finished_at <= until
            ORDER BY (d).destination, (d).finished_at);
    ELSE
        page := ARRAY(
            SELECT d FROM hookwell.deliveries d
            WHERE queue = q AND state = 'dead' AND NOT reserved
              AND finished_at <= until
              AND (destination, finished_at) > (after_dest, after)
            ORDER BY destination, finished_at FETCH FIRST 1000 ROWS WITH TIES);
    END IF;
    RETURN QUERY
    SELECT d.destination, d.id,
           (SELECT type FROM hookwell.events WHERE queue = q AND id = d.id),
           CASE WHEN d.destination = '-' THEN 'unrouted'
                WHEN NOT EXISTS (SELECT FROM hookwell.destinations t
                                 WHERE t.queue = q AND t.name = d.destination)
                    THEN 'orphan'
                ELSE 'dead' END,
           d.attempts, hookwell.last_error(d.history), d.history::text,
           hookwell.epoch_ms(d.finished_at), to_json(d.finished_at) #>> '{}'
    FROM unnest(page) d;
END $$;

-- Events in order of arrival, with their deliveries to one destination: those
-- with these ids, those with these numbers, and the next that are numbered
-- between two. A bookmark is the number, then the arrival in microseconds.
CREATE OR REPLACE FUNCTION hookwell.event_page(q text, dest text, ids text[],
                                               seqs bigint[], after bigint,
                                               until bigint)
RETURNS SETOF hookwell.record LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT dest, e.id, e.type,
           CASE WHEN d.state IS NOT NULL THEN d.state
                WHEN (t.types IS NULL
                      OR coalesce(e.type, '') LIKE ANY (t.types))
                 AND NOT EXISTS (SELECT FROM hookwell.jobs j
                                 WHERE j.queue = q AND j.id = e.id
                                   AND j.cancels IS NOT NULL OFFSET 0)
                    THEN 'missing'
                ELSE 'unwanted' END,
           d.attempts, hookwell.last_error(d.history), NULL::text,
           hookwell.epoch_ms(e.received_at),
           e.seq || ' ' || hookwell.epoch_us(e.received_at)
    FROM (SELECT named.* FROM unnest(ids) given,
          LATERAL (SELECT id, type, received_at, seq FROM hookwell.events
                   WHERE queue = q AND id = given OFFSET 0) named
          UNION ALL
          SELECT numbered.* FROM unnest(seqs) given,
          LATERAL (SELECT id, type, received_at, seq FROM hookwell.events
                   WHERE queue = q AND seq = given AND seq > 0
                   OFFSET 0) numbered
          UNION ALL
          (SELECT id, type, received_at, seq FROM hookwell.events
           WHERE queue = q AND seq > after AND seq <= until AND seq > 0
           ORDER BY seq LIMIT 1000)) e
    LEFT JOIN hookwell.destinations t ON t.queue = q AND t.name = dest
    LEFT JOIN LATERAL (SELECT state, attempts, history FROM hookwell.deliveries
                       WHERE queue = q AND id = e.id AND destination = dest
                       OFFSET 0) d ON true
    ORDER BY e.received_at, e.seq;
END $$;

-- A row for each id in turn, until they come to some megabytes.
CREATE OR REPLACE FUNCTION hookwell.contents(q text, ids text[])
RETURNS TABLE (headers text, body bytea, lacks_payload boolean)
LANGUAGE plpgsql AS $$
DECLARE
    given text;
    bytes bigint := 0;
BEGIN
    FOREACH given IN ARRAY ids LOOP
        SELECT e.headers::text, e.body, e.payload IS NULL
        INTO headers, body, lacks_payload
        FROM hookwell.events e WHERE e.queue = q AND e.id = given;
        RETURN NEXT;
        bytes := bytes + coalesce(length(body), 0);
        EXIT WHEN bytes > 4 * 1024 * 1024;
    END LOOP;
END $$;

-- Gives stored events, in order, what today's rules would have given them.
-- Doing so twice changes nothing.
CREATE OR REPLACE FUNCTION hookwell.backfill(q text, ids text[], keys text[],
                                             versions numeric[],
                                             ranks integer[], payloads jsonb[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e       record;
    stored  record;
    newest  record;
    overdue boolean;
BEGIN
    FOR e IN SELECT * FROM unnest(ids, keys, versions, ranks, payloads)
                               given (id, key, version, rank, payload)
    LOOP
        SELECT hookwell.epoch_us(received_at) AS arrival, seq, key INTO stored
        FROM hookwell.events WHERE queue = q AND id = e.id;
        CONTINUE WHEN NOT FOUND;
        SELECT ARRAY[l.version, l.rank] AS age, coalesce((
            SELECT (l.arrival, seq) > (stored.arrival, stored.seq)
            FROM hookwell.events WHERE queue = q AND id = l.id), false)
            AS came_later
        INTO newest FROM hookwell.latest l WHERE l.queue = q AND l.key = e.key;

        -- An event that had its key was not made stale by later arrivals.
        overdue := coalesce(e.version IS NOT NULL
            AND ARRAY[e.version, e.rank] < newest.age
            AND (NOT newest.came_later OR stored.key IS DISTINCT FROM e.key),
            false);
        IF overdue OR stored.key IS DISTINCT FROM e.key
           OR e.payload IS NOT NULL THEN
            UPDATE hookwell.events
            SET key = e.key, stale = stale OR overdue,
                payload = coalesce(payload, e.payload)
            WHERE queue = q AND id = e.id;
        END IF;
        -- advance() would give a tie in arrival to this event.
        IF e.version IS NOT NULL AND (newest.came_later
            AND ARRAY[e.version, e.rank] <= newest.age) IS NOT TRUE THEN
            PERFORM hookwell.advance(q, ARRAY[e.id], ARRAY[e.key],
                                     ARRAY[e.version], ARRAY[e.rank],
                                     ARRAY[stored.arrival]);
        END IF;
    END LOOP;
END $$;

-- Routes stored events, in order, to one destination or to all. A delayed job
-- keeps its time, and one that nothing took is not dead once something does.
-- Returns how many events got a delivery.
CREATE OR REPLACE FUNCTION hookwell.reroute(q text, dest text, ids text[])
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    routed  integer;
    adopted integer;
BEGIN
    PERFORM hookwell.lock_lines(q); -- so that none is pruned meanwhile
    SELECT hookwell.route(q, array_agg(e.id ORDER BY n),
                          array_agg(e.type ORDER BY n),
                          array_agg(e.key ORDER BY n),
                          array_agg(sibling.due ORDER BY n), dest)
    INTO routed
    FROM unnest(ids) WITH ORDINALITY asked (given, n),
    LATERAL (SELECT id, type,
                    -- A catch, received with its job, stands in no line.
                    CASE WHEN id LIKE '%:catch' AND received_at = (
                             SELECT received_at FROM hookwell.events
                             WHERE queue = q AND id = left(given, -6))
                         THEN NULL ELSE key END AS key
             FROM hookwell.events WHERE queue = q AND id = given OFFSET 0) e,
    LATERAL (SELECT hookwell.epoch_ms(max(due_at)) AS due
             FROM (SELECT * FROM hookwell.deliveries
                   WHERE queue = q AND id = given OFFSET 0) d
             WHERE history = '[]' OR destination = '-') sibling
    WHERE NOT EXISTS (SELECT FROM hookwell.jobs
                      WHERE queue = q AND id = given AND cancels IS NOT NULL
                      OFFSET 0);

    DELETE FROM hookwell.deliveries WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM hookwell.deliveries
                WHERE queue = q AND id = given AND destination = '-')
        FROM unnest(ids) given
        WHERE EXISTS (SELECT FROM hookwell.deliveries
                      WHERE queue = q AND id = given AND destination <> '-'
                      OFFSET 0)));
    GET DIAGNOSTICS adopted = ROW_COUNT;
    RETURN CASE WHEN dest IS NULL THEN adopted ELSE routed END;
END $$;

-- Withdraws those that are still dead: another operator may have retried some.
CREATE OR REPLACE FUNCTION hookwell.drop_dead(q text, dest text, ids text[])
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hookwell.lock_lines(q);
    RETURN hookwell.withdraw(q, dest, ARRAY(
        SELECT given FROM unnest(ids) given
        WHERE (SELECT state FROM hookwell.deliveries
               WHERE queue = q AND id = given AND destination = dest)
              = 'dead'));
END $$;
