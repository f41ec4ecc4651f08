-- For each id, in order: a sequence number if it is new, or else the hash of
-- the body that is stored under it.
CREATE OR REPLACE FUNCTION hookwell.weed(q text, ids text[])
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
CREATE OR REPLACE FUNCTION hookwell.staleness(q text, keys text[],
    versions numeric[], ranks integer[], arrivals bigint[])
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
CREATE OR REPLACE FUNCTION hookwell.advance(q text, ids text[], keys text[],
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
