-- Our functions reach a few rows by index, in tables that grow from
-- nothing to millions between two runs of ANALYZE. A plan made while one was
-- empty must stay good, so the planner gets no other choice. For the same
-- reason they never join a list to a table, but use = ANY, or a LATERAL
-- subquery that OFFSET 0 keeps in its place.
DO $$
DECLARE
    f regprocedure;
BEGIN
    FOR f IN
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace = 'hookwell'::regnamespace
          AND age(p.xmin) <= 0 -- made by this script, so not a user's
          AND l.lanname = 'plpgsql'
          AND p.proname <> 'apply' -- the user's code would inherit them
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET enable_seqscan = off'
            ' SET enable_bitmapscan = off SET enable_hashjoin = off'
            ' SET enable_mergejoin = off SET enable_material = off'
            ' SET enable_memoize = off SET jit = off'
            ' SET plan_cache_mode = force_generic_plan', f);
    END LOOP;
END $$;
