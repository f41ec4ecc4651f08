-- Whoever owns the tables must be able to replace the functions next time,
-- though an administrator has run this script.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER FUNCTION %s OWNER TO %s', p.oid::regprocedure,
                      c.relowner::regrole)
        FROM pg_proc p JOIN pg_class c ON c.relnamespace = p.pronamespace
        WHERE c.oid = 'hookwell.deliveries'::regclass
          AND p.proowner <> c.relowner AND age(p.xmin) <= 0
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
