-- Calls the user's function on these events in turn, stopping early once the
-- time is up. If a call fails, all of them are undone: `ran` is then the
-- number before that one, or null for a deferred constraint.
--
-- It leaves every setting at its default, so the caller must set its own again.
CREATE OR REPLACE FUNCTION hookwell.apply(function text, q text, ids text[],
    budget_ms bigint, lock_ms text, OUT ran integer, OUT code text,
    OUT message text)
LANGUAGE plpgsql AS $$
DECLARE
    stop  timestamptz := clock_timestamp() + budget_ms * interval '1 ms';
    calls refcursor;
    call  record;
BEGIN
    ran := 0;
    -- A cursor plans the call once, yet makes it only when fetched.
    OPEN calls NO SCROLL FOR EXECUTE format(
        'SELECT given.id, %s(e)::text FROM unnest($2) given (id), LATERAL ('
        '    SELECT e FROM hookwell.events e'
        '    WHERE e.queue = $1 AND e.id = given.id OFFSET 0) stored',
        (function || '(hookwell.events)')::regprocedure::regproc)
        USING q, ids;
    LOOP
        lock_ms := set_config('lock_timeout', lock_ms, true);
        FETCH calls INTO call;
        -- What one call sets must reach neither the next nor our statements.
        RESET ROLE;
        RESET ALL;
        IF call.id IS DISTINCT FROM ids[ran + 1] THEN
            RAISE no_data_found USING MESSAGE = 'the event has been deleted';
        END IF;
        ran := ran + 1;
        EXIT WHEN ran = cardinality(ids) OR clock_timestamp() > stop;
    END LOOP;
    CLOSE calls;

    DECLARE
        all_ran integer := ran;
    BEGIN
        ran := NULL;
        SET CONSTRAINTS ALL IMMEDIATE;
        ran := all_ran;
    END;
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    code := SQLSTATE;
    message := SQLERRM;
END $$;
