-- What Postgres knows. It reads no event, so a lock on them does not stop it.
SELECT json_build_object(
    'rules', hookwell.recorded_rules(),
    'queues', ARRAY(
        SELECT to_json(found) FROM (
            SELECT name, paused, not_pruned FROM hookwell.queues
            ORDER BY name) found),
    'destinations', ARRAY(
        SELECT to_json(found) FROM (
            SELECT queue, name, t.name IS NOT NULL AS in_rules,
                   coalesce(t.paused, false) AS paused,
                   hookwell.age_ms(t.down_since) AS down_ms,
                   t.last_failure ->> 'error' AS last_error,
                   coalesce(t.delivered, 0) AS delivered_total,
                   coalesce(t.failed, 0) AS failed_total, w.*
            FROM (SELECT DISTINCT queue COLLATE "C", name COLLATE "C"
                  FROM hookwell.all_destinations()) known
            LEFT JOIN hookwell.destinations t USING (queue, name),
            hookwell.workload(queue, name, $1) w
            ORDER BY queue, name) found),
    'locks', ARRAY(
        SELECT json_build_object('pid', l.pid, 'table', min(c.relname))
        FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
        JOIN pg_database d ON d.oid = l.database
        WHERE d.datname = current_database() AND l.granted
          AND c.relnamespace = 'hookwell'::regnamespace AND c.relkind = 'r'
          AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock',
                         'AccessExclusiveLock')
        GROUP BY l.pid))::text
