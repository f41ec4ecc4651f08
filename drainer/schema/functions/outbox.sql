-- The outbox: what puts jobs in it, and how the store takes them out.

-- Queues what follows a job: its next step, or its catch if it is dead.
CREATE OR REPLACE FUNCTION hookwell.queue_step(q text, ended text, job jsonb,
    is_dead boolean, headers jsonb, received_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    root text := coalesce(job ->> 'root', ended);
    nth  numeric := coalesce((job ->> 'step')::numeric, 0) + 1;
    step jsonb := job #> CASE WHEN is_dead THEN '{catch}'::text[]
                              ELSE '{then,0}' END;
    next jsonb := (job - 'at') #- '{then,0}'
               || jsonb_build_object('root', root, 'step', nth);
BEGIN
    IF is_dead THEN
        -- It is unordered, as the dead job may hold its key.
        next := job - '{at,then,catch,root,step}'::text[]
             || '{"unordered": true}';
    END IF;
    IF step ? 'delay' THEN
        next := next || jsonb_build_object('at', (step ->> 'delay')::numeric
            + ceil(1e3 * extract(epoch FROM clock_timestamp())));
    END IF;
    INSERT INTO hookwell.outbox
        (queue, id, type, headers, job, body, received_at)
    SELECT q, root || ':' || CASE WHEN is_dead THEN 'catch' ELSE nth::text END,
           step ->> 'type', headers, next, convert_to(step ->> 'body', 'UTF8'),
           received_at
    WHERE step IS NOT NULL;
END $$;

-- The same for each of these jobs that is done everywhere, or dead somewhere.
CREATE OR REPLACE FUNCTION hookwell.queue_next_steps(q text, ids text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended  hookwell.jobs;
    states text[];
BEGIN
    -- Two destinations may end together. The second to get this lock sees
    -- what the first did.
    FOR ended IN
        SELECT * FROM hookwell.jobs
        WHERE queue = q AND id = ANY (ids) AND cancels IS NULL
        ORDER BY id FOR UPDATE
    LOOP
        states := ARRAY(SELECT DISTINCT state FROM hookwell.deliveries
                        WHERE queue = q AND id = ended.id);
        IF states = '{done}' THEN
            DELETE FROM hookwell.jobs WHERE queue = q AND id = ended.id;
        ELSIF 'dead' = ANY (states) AND ended.job ? 'catch' THEN
            UPDATE hookwell.jobs SET job = job - 'catch'
            WHERE queue = q AND id = ended.id;
        ELSE
            CONTINUE;
        END IF;
        PERFORM hookwell.queue_step(q, id, ended.job, states <> '{done}',
                                    headers, received_at)
        FROM hookwell.events WHERE queue = q AND id = ended.id;
    END LOOP;
END $$;

-- Moves a schedule on, and queues its latest tick if no other drainer has.
-- Raises HW001 unless the schedule is recorded as the caller describes it.
--
-- A new schedule owes nothing for the past, nor does an edited one: the mark
-- follows the clock, a minute behind.
CREATE OR REPLACE FUNCTION hookwell.tick(q text, schedule text, rules jsonb,
                                         latest timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    mark   timestamptz := greatest(latest, now() - interval '1 min');
    before timestamptz;
BEGIN
    IF hookwell.rules_of(q) -> 'schedules' -> (q || '/' || schedule)
       IS DISTINCT FROM rules THEN
        RAISE SQLSTATE 'HW001' USING MESSAGE = 'it is not in the rules';
    ELSIF (SELECT paused FROM hookwell.queues WHERE name = q) THEN
        RAISE SQLSTATE 'HW002' USING MESSAGE = 'the queue is paused';
    END IF;
    INSERT INTO hookwell.schedules VALUES (q, schedule, mark)
        ON CONFLICT DO NOTHING;
    SELECT done_until INTO before FROM hookwell.schedules
    WHERE queue = q AND name = schedule FOR UPDATE;
    -- One that lies far ahead was left by a clock that was wrong.
    IF before NOT BETWEEN mark AND clock_timestamp() + interval '1 min' THEN
        UPDATE hookwell.schedules SET done_until = mark
        WHERE queue = q AND name = schedule;
    END IF;

    IF before < latest AND (rules ->> 'missed' = 'once' OR latest = mark) THEN
        INSERT INTO hookwell.outbox (queue, id, type, headers, job, body)
        VALUES (q, schedule || to_char(latest AT TIME ZONE 'UTC',
                                       ':YYYY-MM-DD"T"HH24:MI:SS"Z"'),
                rules ->> 'type', '{"content-type": "application/json"}',
                jsonb_build_object('at', hookwell.epoch_ms(latest)),
                convert_to(rules ->> 'payload', 'UTF8'));
    END IF;
END $$;

-- The queues that have jobs here and are not paused.
CREATE OR REPLACE FUNCTION hookwell.outbox_queues() RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    q text := '';
BEGIN
    LOOP
        q := (SELECT min(queue) FROM hookwell.outbox WHERE queue > q);
        EXIT WHEN q IS NULL;
        CONTINUE WHEN (SELECT paused FROM hookwell.queues WHERE name = q);
        RETURN NEXT q;
    END LOOP;
END $$;

-- A queue's first jobs, as the fields of entries, up to a number of bytes.
CREATE OR REPLACE FUNCTION hookwell.read_outbox(q text, most integer,
                                                bytes bigint)
RETURNS TABLE (id text, type text, headers text, job text, body bytea,
               "position" bigint, received_us bigint)
LANGUAGE plpgsql AS $$
BEGIN
    FOR id, type, headers, job, body, "position", received_us IN
        SELECT o.id, o.type, o.headers, o.job, o.body, o.position,
               hookwell.epoch_us(o.received_at)
        FROM hookwell.outbox o WHERE o.queue = q ORDER BY o.position LIMIT most
    LOOP
        -- A step whose id another event has would pass for a duplicate, and
        -- so end its chain unseen. A copy of itself is no such event.
        WHILE job::jsonb ? 'root' AND EXISTS (
            SELECT FROM hookwell.events e
            WHERE e.queue = q AND e.id = read_outbox.id
              AND (hookwell.epoch_us(e.received_at), e.body)
                  <> (received_us, read_outbox.body)) LOOP
            id := id || '+';
        END LOOP;
        RETURN NEXT;
        bytes := bytes - length(body) - length(job);
        EXIT WHEN bytes <= 0;
    END LOOP;
END $$;

-- Deletes jobs that were read under these ids. Raises HW003 if they must be
-- read again: another drainer has taken one, or an event has a step's id.
CREATE OR REPLACE FUNCTION hookwell.take_outbox(q text, positions bigint[],
                                                ids text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    taken bigint;
BEGIN
    WITH deleted AS (
        DELETE FROM hookwell.outbox
        WHERE queue = q AND position = ANY (positions)
        RETURNING position, job, received_at, body)
    SELECT count(*) INTO taken FROM deleted
    WHERE NOT job ? 'root' OR NOT EXISTS (
        SELECT FROM hookwell.events
        WHERE queue = q AND id = ids[array_position(positions, position)]
          AND (received_at, body) <> (deleted.received_at, deleted.body)
        OFFSET 0);
    IF taken < cardinality(positions) THEN
        RAISE SQLSTATE 'HW003' USING MESSAGE = 'the outbox has changed';
    END IF;
END $$;
