-- The requests to cancel a job, or the root whose step it is. Plain SQL, so
-- that it is inlined: most jobs have none, and cost their caller no call.
CREATE FUNCTION hookwell.cancellations(q text, job text, root text)
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT j.id FROM (VALUES (job), (root)) named (id),
    LATERAL (SELECT id FROM hookwell.jobs
             WHERE queue = q AND cancels = named.id OFFSET 0) j
$$;

-- Whether one of those came after the job did, and after its replay if it had
-- one. A job and its cancellation may have been stored in either order.
CREATE FUNCTION hookwell.is_cancelled(q text, named text, replayed timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    first text := (SELECT root FROM hookwell.jobs
                   WHERE queue = q AND id = named);
BEGIN
    RETURN EXISTS (
        SELECT FROM hookwell.cancellations(q, named, first) request,
        LATERAL (SELECT received_at, stored_at FROM hookwell.events
                 WHERE queue = q AND id = request OFFSET 0) e
        WHERE e.received_at >= (SELECT received_at FROM hookwell.events
                                WHERE queue = q AND id = named)
          AND e.stored_at > coalesce(replayed, '-infinity'));
END $$;

-- The rest of storing jobs, once they are routed. Each comes with its `job`
-- field, or null if that says nothing of other jobs.
CREATE FUNCTION hookwell.record_jobs(q text, ids text[], jobs jsonb[],
                                     dues bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO hookwell.jobs (queue, id, job)
    SELECT q, e.id, e.job FROM unnest(ids, jobs) e (id, job)
    WHERE e.job IS NOT NULL ON CONFLICT DO NOTHING;

    INSERT INTO hookwell.deliveries
        (queue, id, destination, state, due_at, finished_at, history)
    SELECT q, e.id, '-', 'dead',
           greatest(to_timestamp(e.due / 1000::float8), now()), now(),
           hookwell.noted('[]',
               '{"error": "no destination takes this type of job"}')
    FROM unnest(ids, jobs, dues) e (id, job, due)
    WHERE e.job ->> 'cancel' IS NULL AND NOT EXISTS (
        SELECT FROM hookwell.deliveries WHERE queue = q AND id = e.id OFFSET 0);

    -- One that is being run just now is withdrawn if it fails or is claimed.
    PERFORM hookwell.withdraw(q, d.destination, array_agg(d.id))
    FROM (SELECT coalesce(job ->> 'cancel', id), job ->> 'root'
          FROM unnest(ids, jobs) e (id, job)
          UNION ALL
          SELECT step.id, step.root FROM unnest(jobs) e (job),
          LATERAL (SELECT id, root FROM hookwell.jobs
                   WHERE queue = q AND root = e.job ->> 'cancel' OFFSET 0) step
         ) named (id, root),
    LATERAL (SELECT id, destination, state, replayed_at
             FROM hookwell.deliveries
             WHERE queue = q AND id = named.id OFFSET 0) d
    WHERE d.state IN ('waiting', 'dead')
      AND EXISTS (SELECT FROM hookwell.cancellations(q, named.id, named.root)
                  OFFSET 0)
      AND hookwell.is_cancelled(q, d.id, d.replayed_at)
    GROUP BY d.destination;
END $$;

-- The jobs to add now that deliveries of these have ended: the next step of
-- one that is done everywhere, or the catch of one that is dead somewhere.
CREATE FUNCTION hookwell.next_steps(q text, ids text[])
RETURNS TABLE (id text, type text, headers text, job text, body text,
               received_us bigint, is_catch boolean)
LANGUAGE plpgsql AS $$
DECLARE
    ended hookwell.jobs;
    first text;
    step  jsonb;
    next  jsonb;
    state text[];
BEGIN
    -- Two destinations may end together. The second to get this lock sees
    -- what the first did.
    FOR ended IN
        SELECT * FROM hookwell.jobs j
        WHERE j.queue = q AND j.id = ANY (ids) AND j.cancels IS NULL
        ORDER BY j.id FOR UPDATE
    LOOP
        state := ARRAY(SELECT DISTINCT d.state FROM hookwell.deliveries d
                       WHERE d.queue = q AND d.id = ended.id);
        first := coalesce(ended.root, ended.id);
        IF state = '{done}' THEN
            DELETE FROM hookwell.jobs j WHERE j.queue = q AND j.id = ended.id;
            step := ended.job -> 'then' -> 0;
            next := (ended.job - 'at') #- '{then,0}' || jsonb_build_object(
                'root', first,
                'step', coalesce((ended.job ->> 'step')::numeric, 0) + 1);
            id := first || ':' || (next ->> 'step');
        ELSIF 'dead' = ANY (state) THEN
            step := ended.job -> 'catch';
            next := ended.job - '{at,then,catch,root}'::text[];
            id := first || ':catch';
        ELSE
            CONTINUE;
        END IF;
        CONTINUE WHEN step IS NULL;

        -- It would pass for a duplicate, and end the chain unseen.
        IF state = '{done}' AND EXISTS (
            SELECT FROM hookwell.events e
            WHERE e.queue = q AND e.id = next_steps.id) THEN
            RAISE unique_violation USING MESSAGE = format(
                'another event has the id of the next step, %s: '
                'publish the chain under another id', id);
        END IF;

        IF step ? 'delay' THEN
            next := next || jsonb_build_object('at', (step ->> 'delay')::numeric
                + ceil(1e3 * extract(epoch FROM clock_timestamp())));
        END IF;
        RETURN QUERY
        SELECT next_steps.id, step ->> 'type', e.headers::text, next::text,
               step ->> 'body', hookwell.epoch_us(e.received_at),
               state <> '{done}'
        FROM hookwell.events e WHERE e.queue = q AND e.id = ended.id;
    END LOOP;
END $$;

-- Moves a schedule on, and says whether its latest tick falls to the caller.
-- A new schedule owes nothing for the past, nor does an edited one: the mark
-- follows the clock. It stays a minute behind, so that a drainer with an older
-- file takes no tick from the others.
CREATE FUNCTION hookwell.tick(q text, schedule text, latest timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    mark   timestamptz := greatest(latest, now() - interval '1 min');
    before timestamptz;
BEGIN
    INSERT INTO hookwell.schedules VALUES (q, schedule, mark)
        ON CONFLICT DO NOTHING;
    SELECT done_until INTO before FROM hookwell.schedules
    WHERE queue = q AND name = schedule FOR UPDATE;
    -- One that lies far ahead was left by a clock that was wrong.
    IF before NOT BETWEEN mark AND clock_timestamp() + interval '1 min' THEN
        UPDATE hookwell.schedules SET done_until = mark
        WHERE queue = q AND name = schedule;
    END IF;
    RETURN before < latest;
END $$;
