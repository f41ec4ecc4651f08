-- For each id, in order: a sequence number if it is new, or else the hash of
-- the body that is stored under it.
CREATE FUNCTION hookwell.weed(q text, ids text[])
RETURNS TABLE (seq bigint, known bytea) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT CASE WHEN stored.hash IS NULL
                THEN nextval('hookwell.events_seq_seq') END, stored.hash
    FROM unnest(ids) given (id)
    LEFT JOIN LATERAL (
        SELECT sha256(e.body) AS hash FROM hookwell.events e
        WHERE e.queue = q AND e.id = given.id OFFSET 0) stored ON true;
END $$;

-- For each new event, in order: whether its key already has a newer one. One
-- that Postgres had refused is stored after others that arrived later.
CREATE FUNCTION hookwell.staleness(q text, keys text[], versions numeric[],
                                   ranks integer[], arrivals bigint[])
RETURNS SETOF boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(ARRAY[e.version, e.rank, e.arrival] < greatest(
        (SELECT ARRAY[l.version, l.rank, l.arrival] FROM hookwell.latest l
         WHERE l.queue = q AND l.key = e.key),
        max(ARRAY[e.version, e.rank, e.arrival])
            OVER (PARTITION BY e.key COLLATE "C" ORDER BY e.n
                  ROWS UNBOUNDED PRECEDING)), false)
    FROM unnest(keys, versions, ranks, arrivals)
         WITH ORDINALITY e (key, version, rank, arrival, n)
    ORDER BY e.n;
END $$;

-- Moves latest to these stored events, given in order.
CREATE FUNCTION hookwell.advance(q text, ids text[], keys text[],
                                 versions numeric[], ranks integer[],
                                 arrivals bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO hookwell.latest AS l
        (queue, key, version, id, payload, rank, arrival)
    SELECT q, e.key, e.version, e.id,
           (SELECT payload FROM hookwell.events WHERE queue = q AND id = e.id),
           e.rank, e.arrival
    FROM (SELECT DISTINCT ON (key COLLATE "C") *
          FROM unnest(ids, keys, versions, ranks, arrivals)
               WITH ORDINALITY given (id, key, version, rank, arrival, n)
          ORDER BY key COLLATE "C", version DESC, rank DESC, arrival DESC,
                   n DESC) e
    ON CONFLICT (queue, key) DO UPDATE
        SET version = excluded.version, id = excluded.id,
            payload = excluded.payload, rank = excluded.rank,
            arrival = excluded.arrival
        WHERE (excluded.version, excluded.rank, excluded.arrival)
           >= (l.version, l.rank, l.arrival);
END $$;

-- Whether this column would have been null for any event at all. It may have
-- been mended or dropped since.
CREATE FUNCTION hookwell.cannot_fill(schema_name name, table_name name,
                                     column_name name)
RETURNS boolean LANGUAGE sql STABLE
RETURN (schema_name, table_name) = ('hookwell', 'events')
   AND NOT EXISTS (SELECT FROM pg_attribute
                   WHERE attrelid = 'hookwell.events'::regclass
                     AND attname = column_name
                     AND (attnum <= 12 OR attgenerated <> '')) -- from the event
   AND NOT EXISTS (SELECT FROM pg_trigger
                   WHERE tgrelid = 'hookwell.events'::regclass
                     AND tgtype & 7 = 7); -- BEFORE INSERT, FOR EACH ROW

-- Looks at the next events after a sequence number, and deletes those that
-- finished before the cutoff. Returns where to go on, or null at the end.
CREATE FUNCTION hookwell.prune(q text, cutoff timestamptz, after bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ids  text[];
    last bigint;
BEGIN
    SELECT array_agg(id), max(seq) INTO ids, last
    FROM (SELECT id, seq, stored_at FROM hookwell.events
          WHERE queue = q AND seq > after AND seq > 0
          ORDER BY seq LIMIT 500) step
    WHERE stored_at < cutoff;
    IF last IS NULL THEN
        RETURN NULL;
    END IF;

    PERFORM hookwell.lock_lines(q); -- so that no replay revives one meanwhile
    ids := ARRAY(
        SELECT e FROM unnest(ids) e WHERE NOT EXISTS (
            SELECT FROM hookwell.deliveries WHERE queue = q AND id = e
            AND (state IN ('waiting', 'dead') OR finished_at >= cutoff)
            OFFSET 0)
        -- A job stays as long as its steps, whose ids it would need again.
        AND NOT EXISTS (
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
    DELETE FROM hookwell.deliveries WHERE queue = q AND id = ANY (ids);
    DELETE FROM hookwell.jobs WHERE queue = q AND id = ANY (ids);
    DELETE FROM hookwell.events WHERE queue = q AND id = ANY (ids);
    RETURN last;
END $$;
