-- Standbys share their primary's identifier, so it survives a failover.
--
-- The long string is for speed. Once a backend has freed that much at once,
-- glibc lets it keep the memory of one COPY for the next, rather than have it
-- fault every page in again.
SELECT system_identifier || '/' || current_database(),
       current_setting('server_encoding'),
       octet_length(repeat(repeat('x', 4096), 1500))
FROM pg_control_system()
