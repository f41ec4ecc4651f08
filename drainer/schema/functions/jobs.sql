-- The requests to cancel a job, or the root whose step it is. Plain SQL, so
-- that it is inlined: most jobs have none, and cost their caller no call.
CREATE OR REPLACE FUNCTION hookwell.cancellations(q text, job text, root text)
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT j.id FROM (VALUES (job), (root)) named (id),
    LATERAL (SELECT id FROM hookwell.jobs
             WHERE queue = q AND cancels = named.id OFFSET 0) j
$$;

-- Whether one of those came after the job did, and after its replay if it had
-- one. A job and its cancellation may have been stored in either order.
CREATE OR REPLACE FUNCTION hookwell.is_cancelled(q text, named text,
                                                 replayed timestamptz)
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
CREATE OR REPLACE FUNCTION hookwell.record_jobs(q text, ids text[],
                                                jobs jsonb[], dues bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    unrouted text[];
BEGIN
    INSERT INTO hookwell.jobs (queue, id, job)
    SELECT q, e.id, e.job FROM unnest(ids, jobs) e (id, job)
    WHERE e.job IS NOT NULL ON CONFLICT DO NOTHING;

    WITH dead AS (
        INSERT INTO hookwell.deliveries
            (queue, id, destination, state, due_at, finished_at, history)
        SELECT q, e.id, '-', 'dead',
               greatest(to_timestamp(e.due / 1000::float8), now()), now(),
               hookwell.noted('[]',
                   '{"error": "no destination takes this type of job"}')
        FROM unnest(ids, jobs, dues) e (id, job, due)
        WHERE e.job ->> 'cancel' IS NULL AND NOT EXISTS (
            SELECT FROM hookwell.deliveries WHERE queue = q AND id = e.id
            OFFSET 0)
        RETURNING id)
    SELECT array_agg(id) INTO unrouted FROM dead;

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

    PERFORM hookwell.queue_next_steps(q, unrouted);
END $$;
