-- The events with an id, each with its deliveries as JSON.
SELECT e.queue, e.type, e.key, e.stale, hookwell.epoch_ms(e.received_at),
       hookwell.epoch_ms(e.stored_at), e.headers::text, e.body,
       to_json(ARRAY(
           SELECT json_build_object(
               'destination', d.destination, 'state', d.state,
               'attempts', d.attempts, 'history', d.history,
               'at_ms', hookwell.epoch_ms(coalesce(d.finished_at, d.due_at)),
               'paused', coalesce(t.paused, false),
               'calling', EXISTS (
                   SELECT FROM hookwell.leases l
                   WHERE l.queue = d.queue AND l.destination = d.destination
                     AND l.expires_at > now() AND d.id = ANY (l.ids)),
               'behind', CASE WHEN d.held AND d.place IS NOT NULL THEN (
                   SELECT first.id FROM hookwell.deliveries first
                   WHERE first.queue = d.queue AND first.key = d.key
                     AND first.destination = d.destination
                     AND first.place IS NOT NULL
                   ORDER BY first.place LIMIT 1) END)
           FROM hookwell.deliveries d
           LEFT JOIN hookwell.destinations t
               ON t.queue = d.queue AND t.name = d.destination
           WHERE d.id = $1 AND d.queue = e.queue ORDER BY d.destination))::text
FROM hookwell.queues q,
LATERAL (SELECT * FROM hookwell.events WHERE queue = q.name AND id = $1
         OFFSET 0) e
WHERE q.name = coalesce($2, q.name) ORDER BY 1
