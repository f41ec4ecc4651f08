-- A history keeps its last 50 notes.
CREATE FUNCTION hookwell.noted(history jsonb, note jsonb) RETURNS jsonb
LANGUAGE sql
RETURN CASE WHEN jsonb_array_length(history) < 50 THEN history
            ELSE history - 0 END
       || (note || jsonb_build_object('at', clock_timestamp()));

CREATE TYPE hookwell.result AS (
    id       text,
    outcome  text,  -- see enum outcome in drainer/deliver/delivery.h
    delay_ms bigint,
    note     jsonb, -- for the history
    n        bigint -- its place among the results, from 1
);

-- Updates a destination's health from so many successes, the last of them at
-- this place among the other results. Five events failing in a row put it
-- down; one success brings it up. An event that fails just as it did before
-- says nothing new: otherwise five bad events would keep each other from dying.
CREATE FUNCTION hookwell.judge(q text, dest text, done integer,
                               last_done bigint, results hookwell.result[])
RETURNS hookwell.destinations LANGUAGE plpgsql AS $$
DECLARE
    t        hookwell.destinations;
    failures hookwell.result[] := ARRAY(
        SELECT r FROM unnest(results) r
        WHERE outcome IN ('failed', 'postponed'));
    earlier  text[];
BEGIN
    SELECT * INTO t FROM hookwell.destinations
    WHERE queue = q AND name = dest FOR UPDATE;

    IF done > 0 THEN
        t.failing := '{}';
        t.down_since := NULL;
        t.probe_at := NULL;
        t.probes := 0;
    END IF;
    IF t.down_since IS NULL AND failures <> '{}' THEN
        earlier := t.failing;
        t.failing := earlier || ARRAY(
            SELECT r.id FROM unnest(failures) r
            WHERE r.n > last_done AND r.id <> ALL (earlier) AND NOT coalesce(
                (SELECT history -> -1 FROM hookwell.deliveries
                 WHERE queue = q AND id = r.id AND destination = dest)
                @> (r.note - '{error,response,retry_after}'::text[]), false)
            LIMIT 5);
        IF cardinality(t.failing) >= 5 THEN
            t.down_since := clock_timestamp();
            t.probe_at := t.down_since + hookwell.probe_delay(0);
            -- The first few met the same outage: give their attempts back.
            UPDATE hookwell.deliveries
            SET attempts = attempts - 1, due_at = least(due_at, t.probe_at),
                history = history #- '{-1,attempt}'
            WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM hookwell.deliveries
                WHERE queue = q AND id = ANY (earlier) AND destination = dest
                  AND finished_at IS NULL AND history -> -1 ? 'attempt'
                FOR UPDATE SKIP LOCKED));
        END IF;
    END IF;
    IF t.down_since IS NOT NULL THEN
        -- What was said of some events holds the others back only briefly.
        SELECT greatest(t.probe_at, clock_timestamp() + interval '1 s'
                        * min(least((r.note ->> 'retry_after')::integer, 60)))
        INTO t.probe_at FROM unnest(failures) r WHERE r.note ? 'retry_after';
    END IF;

    UPDATE hookwell.destinations
    SET failing = t.failing, down_since = t.down_since, probes = t.probes,
        probe_at = t.probe_at, delivered = delivered + done,
        failed = failed + cardinality(failures),
        last_failure = coalesce((failures[1]).note, last_failure),
        serial_until = CASE WHEN EXISTS (SELECT FROM unnest(results) r
                                         WHERE r.note ->> 'code' = '40P01')
                            THEN now() + interval '1 min' ELSE serial_until END
    WHERE queue = q AND name = dest;
    RETURN t;
END $$;

-- Records a result other than success. Returns the delivery, or null if it
-- is finished already.
CREATE FUNCTION hookwell.settle_one(t hookwell.destinations, r hookwell.result,
                                    attempts_max integer)
RETURNS hookwell.deliveries LANGUAGE plpgsql AS $$
DECLARE
    d hookwell.deliveries;
BEGIN
    SELECT * INTO d FROM hookwell.deliveries
    WHERE queue = t.queue AND id = r.id AND destination = t.name
      AND finished_at IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    IF r.outcome = 'cancelled'
        OR hookwell.is_cancelled(t.queue, r.id, d.replayed_at) THEN
        d.state := 'cancelled';
    ELSIF r.outcome = 'failed' AND t.down_since IS NOT NULL THEN
        r.delay_ms := 1e3 * date_part('epoch', hookwell.probe_delay(t.probes));
    ELSIF r.outcome = 'failed' THEN
        d.attempts := d.attempts + 1;
        r.note := r.note || jsonb_build_object('attempt', d.attempts);
        IF d.attempts >= attempts_max THEN
            d.state := 'dead';
        END IF;
    ELSIF r.outcome = 'missing' AND d.reserved AND (
        SELECT paused FROM hookwell.queues WHERE name = t.queue) THEN
        r.delay_ms := 24 * 3600 * 1000; -- its event has had no chance to come
    ELSIF r.outcome = 'missing' AND NOT EXISTS (
        SELECT FROM hookwell.events WHERE queue = t.queue AND id = r.id) THEN
        d.state := 'dead';
    END IF;

    UPDATE hookwell.deliveries
    SET state = d.state, attempts = d.attempts,
        due_at = CASE WHEN d.state = 'waiting' AND r.delay_ms > 0
                      THEN clock_timestamp() + r.delay_ms * interval '1 ms'
                      ELSE due_at END,
        finished_at = CASE WHEN d.state <> 'waiting' THEN clock_timestamp() END,
        place = CASE WHEN d.state = 'waiting'
                       OR d.state = 'dead' AND t.on_dead = 'hold'
                     THEN place END,
        held = held AND d.state = 'waiting',
        alone = alone OR r.outcome = 'alone'
                OR coalesce(r.note ->> 'code' IN ('57014', '40P01'), false),
        history = CASE WHEN r.note IS NULL OR r.outcome = 'alone' THEN history
                       ELSE hookwell.noted(history, r.note) END
    WHERE queue = t.queue AND id = r.id AND destination = t.name
    RETURNING * INTO d;
    RETURN d;
END $$;

-- Records what became of claimed deliveries, and moves their lines on. `me`
-- is the holder of their lease, or null for row locks. Returns those that are
-- dead or wait again, each with its index.
CREATE FUNCTION hookwell.settle(q text, dest text, me bigint,
                                attempts_max integer, ids text[],
                                outcomes text[], delays bigint[], notes jsonb[])
RETURNS TABLE (index integer, dead boolean, down boolean)
LANGUAGE plpgsql AS $$
DECLARE
    own       text[];
    last_done bigint;
    results   hookwell.result[];
    t         hookwell.destinations;
    d         hookwell.deliveries;
    result    hookwell.result;
    keys      text[];
    noted     jsonb;
BEGIN
    IF me IS NOT NULL THEN
        own := hookwell.leased(q, dest, me);
    END IF;
    SELECT coalesce(array_agg(id) FILTER (WHERE outcome = 'done'), '{}'),
           coalesce(max(n) FILTER (WHERE outcome = 'done'), 0),
           jsonb_object_agg(id, note)
               FILTER (WHERE outcome = 'done' AND note IS NOT NULL),
           coalesce(array_agg(r::hookwell.result)
               FILTER (WHERE outcome NOT IN ('done', 'released')), '{}')
    INTO ids, last_done, noted, results
    FROM unnest(ids, outcomes, delays, notes)
        WITH ORDINALITY r (id, outcome, delay_ms, note, n)
    WHERE me IS NULL OR id IN (SELECT unnest(own));

    WITH done AS (
        UPDATE hookwell.deliveries
        SET state = 'done', finished_at = clock_timestamp(), place = NULL,
            held = false, alone = false,
            history = CASE WHEN noted ? id
                           THEN hookwell.noted(history, noted -> id)
                           ELSE history END
        WHERE queue = q AND id = ANY (ids) AND destination = dest
          AND finished_at IS NULL
        RETURNING key)
    SELECT array_agg(key) FILTER (WHERE key IS NOT NULL) INTO keys FROM done;

    -- Calls come in the order that they ended. The run of apply that succeeds
    -- is the last of its batch.
    IF me IS NULL AND last_done > 0 THEN
        last_done := cardinality(outcomes);
    END IF;
    t := hookwell.judge(q, dest, cardinality(ids), last_done, results);
    FOREACH result IN ARRAY results LOOP
        d := hookwell.settle_one(t, result, attempts_max);
        keys := keys || d.key;
        IF d.state <> 'cancelled' THEN
            index := result.n - 1;
            dead := d.state = 'dead';
            down := t.down_since IS NOT NULL;
            RETURN NEXT;
        END IF;
    END LOOP;
    PERFORM hookwell.promote(q, dest, array_remove(keys, NULL));
END $$;
