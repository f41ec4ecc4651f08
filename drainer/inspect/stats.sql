-- Events that arrived since $2, with their deliveries, grouped in three ways.
WITH seen AS (
    SELECT q.name AS queue, e.type, d.destination, d.state,
           date_bin($3 * interval '1 ms', e.received_at, 'epoch') AS period,
           coalesce(d.nth, 1) = 1 AS first,
           1e3 * date_part('epoch', e.stored_at - e.received_at) AS store_ms,
           1e3 * date_part('epoch', d.finished_at - e.received_at) AS done_ms
    FROM hookwell.queues q,
    LATERAL (SELECT to_timestamp($2 / 1e3)) asked (since),
    LATERAL (SELECT hookwell.seq_before(q.name, since) OFFSET 0) start (seq),
    LATERAL (SELECT id, type, received_at, stored_at FROM hookwell.events
             WHERE queue = q.name AND seq > start.seq AND seq > 0
               AND received_at >= since OFFSET 0) e
    LEFT JOIN LATERAL (
        SELECT destination, state, finished_at, row_number() OVER () AS nth
        FROM hookwell.deliveries WHERE id = e.id AND queue = q.name) d ON true
    WHERE q.name = coalesce($1, q.name)),
grouped AS (
    SELECT CASE WHEN grouping(period) = 0 THEN 'periods'
                WHEN grouping(type) = 0 THEN 'types'
                WHEN grouping(destination) = 0 THEN 'destinations'
                ELSE 'queues' END AS part,
           to_char(period AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
               AS period,
           queue, type, destination,
           count(*) FILTER (WHERE first) AS stored,
           count(*) AS routed,
           count(*) FILTER (WHERE state = 'done') AS done,
           count(*) FILTER (WHERE state = 'waiting') AS waiting,
           count(*) FILTER (WHERE state = 'dead') AS dead,
           percentile_disc(0.95) WITHIN GROUP (ORDER BY store_ms)
               FILTER (WHERE first) AS store_ms,
           percentile_disc(0.95) WITHIN GROUP (ORDER BY done_ms)
               FILTER (WHERE state = 'done') AS done_ms
    FROM seen GROUP BY GROUPING SETS
        ((period), (queue), (queue, type), (queue, destination))),
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY part, queue
                                 ORDER BY stored DESC) AS rank
    FROM grouped WHERE part <> 'destinations' OR destination IS NOT NULL)
SELECT coalesce(json_object_agg(part, list), '{}')::text
FROM (SELECT part, json_agg(json_strip_nulls(json_build_object(
          'period', period, 'queue', queue, 'type', type,
          'destination', destination,
          'events', CASE part WHEN 'destinations' THEN routed ELSE stored END,
          'done', done, 'waiting', waiting, 'dead', dead,
          'success', done::float8 / nullif(done + dead, 0),
          'store_p95_ms', CASE WHEN part <> 'destinations'
                               THEN ceil(greatest(store_ms, 0))::bigint END,
          'done_p95_ms', ceil(done_ms)::bigint))
          ORDER BY period, queue, destination, rank) AS list
      FROM ranked WHERE part <> 'types' OR rank <= 50 GROUP BY part) parts
