SET LOCAL client_min_messages = warning;
DO $$
DECLARE
    expected CONSTANT integer := %d;
    version  integer := 0;
BEGIN
    PERFORM pg_advisory_xact_lock(x'686b7700'::int, 0);
    IF to_regclass('hookwell.migrations') IS NOT NULL THEN
        version := (SELECT max(m.version) FROM hookwell.migrations m);
    END IF;
    IF version <> expected THEN
        RAISE 'this script starts from version %%, but the schema is at %%',
            expected, version
            USING HINT = 'use hookwell migrate --print --from ' || version;
    END IF;
END $$;

