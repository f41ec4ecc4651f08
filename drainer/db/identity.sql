-- Standbys share their primary's identifier, so it survives a failover.
SELECT system_identifier || '/' || current_database(),
       current_setting('server_encoding')
FROM pg_control_system()
