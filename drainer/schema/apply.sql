-- Calls the user's function on these events in turn, stopping early once the
-- time is up. If a call fails, all of them are undone: `ran` is then the
-- number before that one, or null for a deferred constraint.
CREATE FUNCTION hookwell.apply(function text, q text, ids text[],
                               budget_ms bigint, OUT ran integer,
                               OUT code text, OUT message text)
LANGUAGE plpgsql AS $$
DECLARE
    named regproc := (function || '(hookwell.events)')::regprocedure;
    stop  timestamptz := clock_timestamp() + budget_ms * interval '1 ms';
    calls refcursor;
    call  record;
BEGIN
    ran := 0;
    -- A cursor plans the call once, yet makes it only when fetched.
    OPEN calls NO SCROLL FOR EXECUTE format(
        'SELECT given.id, %s(e)::text FROM unnest($2) given (id), LATERAL ('
        '    SELECT e FROM hookwell.events e'
        '    WHERE e.queue = $1 AND e.id = given.id OFFSET 0) stored', named)
        USING q, ids;
    LOOP
        FETCH calls INTO call;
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
