-- Recording how tries ended. drainer/base/failure.c has decided what each
-- failure costs.

-- A history keeps its last 50 notes.
CREATE OR REPLACE FUNCTION hookwell.noted(history jsonb, note jsonb)
RETURNS jsonb LANGUAGE sql
RETURN CASE WHEN jsonb_array_length(history) < 50 THEN history
            ELSE history - 0 END
       || (note || jsonb_build_object('at', clock_timestamp()));

-- Records the ids that succeeded, with their notes, and the other results. `me`
-- is the holder of their lease, or null for row locks. Each of the others has:
--
--   id
--   state     'waiting', 'dead' or 'cancelled'
--   next_try  or null to leave it as it is
--   kind      of failure; null if it was only set aside, or cancelled
--   spent     whether it costs an attempt
--   delay_ms  until it is due, or null to leave that as it is
--   note      for the history
--   after     how many of the successes came before it
--
-- Returns the id of each that is recorded as dead or waiting.
CREATE OR REPLACE FUNCTION hookwell.settle(q text, dest text, me bigint,
                                           ids text[], notes jsonb[],
                                           others jsonb)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    t     hookwell.destinations;
    own   text[];
    noted jsonb;
    keys  text[];
    done  integer;
    r     record;
    d     hookwell.deliveries;
BEGIN
    IF me IS NOT NULL THEN
        own := hookwell.leased(q, dest, me);
    END IF;
    SELECT coalesce(array_agg(id), '{}'),
           jsonb_object_agg(id, note) FILTER (WHERE note IS NOT NULL)
    INTO ids, noted FROM unnest(ids, notes) e (id, note)
    WHERE me IS NULL OR id IN (SELECT unnest(own));

    WITH finished AS (
        UPDATE hookwell.deliveries
        SET state = 'done', finished_at = clock_timestamp(), place = NULL,
            held = false,
            history = CASE WHEN noted ? id
                           THEN hookwell.noted(history, noted -> id)
                           ELSE history END
        WHERE queue = q AND id = ANY (ids) AND destination = dest
          AND finished_at IS NULL
        RETURNING key)
    SELECT count(*), array_agg(key) FILTER (WHERE key IS NOT NULL)
    INTO done, keys FROM finished;

    SELECT * INTO t FROM hookwell.destinations
    WHERE queue = q AND name = dest FOR UPDATE;
    IF done > 0 THEN
        t.doubts := 0;
        t.probe_at := NULL;
        t.down_since := NULL;
    END IF;

    FOR r IN
        SELECT * FROM jsonb_to_recordset(others)
            e (id text, state text, next_try text, kind text, spent boolean,
               delay_ms bigint, note jsonb, after integer)
        WHERE me IS NULL OR id IN (SELECT unnest(own))
    LOOP
        SELECT * INTO d FROM hookwell.deliveries
        WHERE queue = q AND id = r.id AND destination = dest
          AND finished_at IS NULL FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        IF hookwell.is_cancelled(q, r.id, d.replayed_at) THEN
            r.state := 'cancelled';
        END IF;

        UPDATE hookwell.deliveries
        SET state = r.state, attempts = attempts + (r.spent IS TRUE)::integer,
            next_try = coalesce(r.next_try, next_try),
            failed_after = CASE WHEN r.kind IS NULL THEN failed_after
                                ELSE t.delivered + least(r.after, done) END,
            due_at = coalesce(clock_timestamp() + r.delay_ms * interval '1 ms',
                              due_at),
            finished_at = CASE WHEN r.state <> 'waiting'
                               THEN clock_timestamp() END,
            place = CASE WHEN r.state = 'waiting' OR r.state = 'dead'
                              AND t.on_dead IS DISTINCT FROM 'skip'
                         THEN place END,
            held = held AND r.state = 'waiting',
            history = coalesce(hookwell.noted(history, r.note), history)
        WHERE queue = q AND id = r.id AND destination = dest;
        keys := keys || d.key;
        ids := ids || r.id;
        CONTINUE WHEN r.kind IS NULL;

        t.failed := t.failed + 1;
        t.last_failure := r.note;
        IF r.after >= done THEN
            t.doubts := t.doubts + (r.kind = 'doubtful' AND NOT r.spent)::int;
            t.probe_at := CASE r.kind WHEN 'unreachable' THEN coalesce(
                t.probe_at, clock_timestamp() + interval '100 ms') END;
            -- An answer that counts, or a 429, shows that it is up.
            t.down_since := CASE
                WHEN t.doubts > 0
                  OR NOT r.spent AND NOT r.note @> '{"status": 429}'
                THEN coalesce(t.down_since, now()) END;
        END IF;
        CONTINUE WHEN r.state = 'cancelled';
        RETURN NEXT r.id;
    END LOOP;

    UPDATE hookwell.destinations
    SET delivered = delivered + done, failed = t.failed,
        last_failure = t.last_failure, doubts = t.doubts, probe_at = t.probe_at,
        probes = CASE WHEN t.probe_at IS NULL THEN 0 ELSE probes END,
        down_since = t.down_since
    WHERE queue = q AND name = dest;

    -- A success makes free failures due. Those that then succeed wake more.
    IF done > 0 THEN
        UPDATE hookwell.deliveries
        SET next_try = 'retry', due_at = least(due_at, now())
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hookwell.deliveries
            WHERE queue = q AND destination = dest AND next_try = 'free'
              AND state = 'waiting' AND NOT held AND NOT reserved
              AND failed_after < t.delivered + done
            ORDER BY due_at LIMIT 1000 FOR UPDATE SKIP LOCKED));
    END IF;
    PERFORM hookwell.promote(q, dest, array_remove(keys, NULL));
    PERFORM hookwell.queue_next_steps(q, ids);
END $$;
