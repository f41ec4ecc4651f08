-- Records a delivery of each event to each destination (or the one named)
-- that takes it and has none yet. Events come in stream order; dues are
-- milliseconds since 1970, and one in the past means now. Returns how many it
-- recorded.
CREATE OR REPLACE FUNCTION hookwell.route(q text, ids text[], kinds text[],
                                          keys text[], dues bigint[],
                                          only_to text DEFAULT NULL)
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
        -- A delayed job gives its place up, and gets another when it is due.
        PERFORM hookwell.move_places(q, ids, ARRAY(
            SELECT CASE WHEN to_timestamp(due / 1e3) > now() THEN 'gone'
                        ELSE 'stored' END FROM unnest(ids, dues) e (id, due)));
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
