-- What the doctor asks of Postgres. It needs no right but to connect.
WITH tables AS (
    SELECT c.oid, c.relname, c.relkind FROM pg_class c
    WHERE c.relnamespace = to_regnamespace('hookwell')
      AND (c.relkind = 'r' OR c.relname IN ('events_seq_seq', 'places')))
SELECT json_build_object(
    'version', current_setting('server_version'),
    'version_number', current_setting('server_version_num')::integer,
    'now_ms', floor(1e3 * extract(epoch FROM clock_timestamp()))::bigint,
    'role', quote_ident(current_user),
    'fsync', current_setting('fsync')::boolean,
    'autovacuum', current_setting('autovacuum')::boolean,
    'has_schema', EXISTS (SELECT FROM tables WHERE relname = 'migrations'),
    'may_create', coalesce(
        has_schema_privilege(to_regnamespace('hookwell'), 'CREATE'),
        has_database_privilege(current_database(), 'CREATE')),
    'denied', (SELECT string_agg(relname, ', ' ORDER BY relname) FROM tables
        WHERE NOT has_schema_privilege(to_regnamespace('hookwell'), 'USAGE')
           OR CASE relkind
              WHEN 'S' THEN NOT has_sequence_privilege(oid, 'USAGE')
              ELSE NOT (SELECT bool_and(has_table_privilege(oid, needed))
                        FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[])
                             needed) END),
    'row_security', (SELECT string_agg(relname, ', ' ORDER BY relname)
                     FROM tables WHERE row_security_active(oid)))::text
