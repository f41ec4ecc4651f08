-- Ends the transactions of drainers that fell silent. No timeout of Postgres
-- does that in the middle of a COPY, or of sending a result.
SELECT pg_terminate_backend(a.pid)
FROM pg_stat_activity a JOIN pg_locks l USING (pid)
WHERE a.datname = current_database() AND a.usename = current_user
  AND a.wait_event IN ('ClientRead', 'ClientWrite')
  AND l.locktype = 'advisory' AND l.classid = x'686b7701'::int
  AND a.state_change < now() - l.objid::int8 * interval '1 ms'
