-- Choosing the deliveries to run next, for any kind of destination.

-- The waiting deliveries of one kind (see next_try) that are first in their
-- lines. Plain SQL, so that it is inlined as a scan of deliveries_due.
CREATE OR REPLACE FUNCTION hookwell.ready(q text, dest text, kind text)
RETURNS TABLE (address tid, id text, due_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT ctid, id, due_at FROM hookwell.deliveries
    WHERE queue = q AND destination = dest AND next_try = kind
      AND state = 'waiting' AND NOT held AND NOT reserved
$$;

-- Each destination that has deliveries waiting, and is not paused:
--   due       work is due or in flight, or waits only for an outage to end
--   wait_ms   until more may start; null if all of it has
--   alone_ms  the same, for deliveries that must run alone
--   gated     they must pass admit(), whatever the rate
CREATE OR REPLACE FUNCTION hookwell.agenda(of_apply boolean)
RETURNS TABLE (queue text, destination text, rules text, due boolean,
               wait_ms bigint, alone_ms bigint, gated boolean, down boolean)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT t.queue, t.name, t.rules::text,
           least(next.shared, next.alone, next.delayed) <= now()
               OR leased.ids <> '{}' OR t.doubts > 0 AND next.free,
           hookwell.ms_until(least(next.shared, next.delayed), t),
           hookwell.ms_until(next.alone, t),
           t.down_since IS NOT NULL OR next.delayed <= now(),
           t.down_since IS NOT NULL
    FROM hookwell.destinations t,
    LATERAL (SELECT ARRAY(
        SELECT unnest(l.ids) FROM hookwell.leases l
        WHERE l.queue = t.queue AND l.destination = t.name
          AND l.expires_at > now()) OFFSET 0) leased (ids),
    LATERAL (
        SELECT min(d.due_at) FILTER (WHERE kind <> 'alone'),
               min(d.due_at) FILTER (WHERE kind = 'alone'),
               bool_or(kind = 'free'),
               (SELECT min(j.due_at) FROM hookwell.deliveries j
                WHERE j.queue = t.queue AND j.destination = t.name
                  AND j.held AND j.place IS NULL)
        FROM unnest('{first,retry,free,alone}'::text[]) kind,
        LATERAL (SELECT due_at FROM hookwell.ready(t.queue, t.name, kind)
                 WHERE id NOT IN (SELECT unnest(leased.ids))
                 ORDER BY due_at LIMIT 1) d) next (shared, alone, free, delayed)
    WHERE NOT t.paused AND (t.name = 'apply') = of_apply
      AND (leased.ids <> '{}'
           OR least(next.shared, next.alone, next.delayed) IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION hookwell.ms_until(due timestamptz,
                                             t hookwell.destinations)
RETURNS bigint LANGUAGE sql STABLE STRICT
RETURN ceil(1e3 * extract(epoch FROM greatest(due, t.token_at, t.probe_at,
                                              now()) - now()));

-- Says how many of the wanted deliveries may start now: one probe at a time
-- while the destination is unreachable, and else what its rate (0 for none)
-- allows. Delayed jobs that have come due join their lines.
CREATE OR REPLACE FUNCTION hookwell.admit(q text, dest text, wanted integer,
                                          rate float8)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    t      hookwell.destinations;
    moment timestamptz;
BEGIN
    SELECT * INTO t FROM hookwell.destinations
    WHERE queue = q AND name = dest FOR UPDATE;
    moment := clock_timestamp();
    IF NOT FOUND OR t.paused OR wanted <= 0
        OR greatest(t.token_at, t.probe_at) > moment THEN
        RETURN 0;
    END IF;

    PERFORM hookwell.join_due(q, dest);

    IF t.probe_at IS NOT NULL THEN
        wanted := 1;
        t.probes := least(t.probes + 1, 6);
        t.probe_at := moment + least(0.1 * 2 ^ t.probes, 5) * interval '1 s';
    END IF;
    -- The same figures as in drainer/base/failure.h.
    IF t.doubts >= 500 THEN
        rate := least(nullif(rate, 0), 25);
    END IF;
    IF rate > 0 THEN
        -- At most a tenth of a second's worth is saved up.
        t.token_at := greatest(t.token_at, moment - interval '100 ms');
        wanted := least(wanted,
                        1 + floor(rate * date_part('epoch',
                                                   moment - t.token_at)));
        t.token_at := t.token_at + make_interval(secs => wanted / rate);
    END IF;
    IF rate > 0 OR t.probe_at IS NOT NULL THEN
        UPDATE hookwell.destinations
        SET probes = t.probes, probe_at = t.probe_at, token_at = t.token_at
        WHERE queue = q AND name = dest;
    END IF;
    RETURN wanted;
END $$;

-- Locks up to `wanted` due deliveries of one kind, less the busy ones.
CREATE OR REPLACE FUNCTION hookwell.lock_due(q text, dest text, kind text,
                                             wanted integer, busy text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT ctid FROM hookwell.deliveries
        WHERE queue = q AND destination = dest AND next_try = kind
          AND state = 'waiting' AND NOT held AND NOT reserved
          AND due_at <= statement_timestamp()
          AND id NOT IN (SELECT unnest(busy))
        ORDER BY due_at LIMIT wanted FOR UPDATE SKIP LOCKED);
END $$;

-- Locks up to `wanted` due deliveries, less the busy ones. Retries and first
-- tries are each sure of half, and only the `retries_max` oldest retries are in
-- flight, so that retries that hang cannot fill the concurrency.
CREATE OR REPLACE FUNCTION hookwell.pick(q text, dest text, wanted integer,
                                         retries_max integer, busy text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    retries tid[] := ARRAY(
        SELECT address FROM (
            SELECT d.* FROM unnest('{retry,free}'::text[]) kind,
            LATERAL (SELECT * FROM hookwell.ready(q, dest, kind)
                     WHERE due_at <= statement_timestamp()
                     ORDER BY due_at LIMIT retries_max) d
            ORDER BY due_at LIMIT retries_max) oldest
        WHERE id NOT IN (SELECT unnest(busy)));
    -- Rounded at random, so that a single slot goes to each in turn.
    half   integer := floor(wanted / 2.0 + random());
    firsts tid[] := hookwell.lock_due(
        q, dest, 'first', wanted - least(half, cardinality(retries)), busy);
BEGIN
    IF retries = '{}' THEN
        RETURN firsts;
    END IF;
    RETURN ARRAY(
        SELECT ctid FROM hookwell.deliveries
        WHERE ctid = ANY (retries[:wanted - cardinality(firsts)])
          AND finished_at IS NULL AND due_at <= statement_timestamp()
        ORDER BY due_at FOR UPDATE SKIP LOCKED) || firsts;
END $$;

-- See struct delivery in drainer/deliver/delivery.h.
CREATE OR REPLACE FUNCTION hookwell.describe(q text, dest text, picked tid[])
RETURNS TABLE (id text, key text, attempts integer, others_succeeded boolean,
               cancelled boolean, chained boolean)
LANGUAGE plpgsql AS $$
DECLARE
    successes bigint := (SELECT delivered FROM hookwell.destinations
                         WHERE queue = q AND name = dest);
BEGIN
    RETURN QUERY
    SELECT d.id, d.key, d.attempts, d.failed_after < successes,
           EXISTS (SELECT FROM hookwell.cancellations(q, d.id, job.root))
               AND hookwell.is_cancelled(q, d.id, d.replayed_at),
           job.id IS NOT NULL
    FROM unnest(picked) p,
    LATERAL (SELECT d.id, d.key, d.attempts, d.failed_after, d.replayed_at
             FROM hookwell.deliveries d WHERE ctid = p OFFSET 0) d
    LEFT JOIN LATERAL (SELECT j.id, j.root FROM hookwell.jobs j
                       WHERE j.queue = q AND j.id = d.id OFFSET 0) job ON true;
END $$;

-- Claims a batch for apply, or one delivery that must run alone, by row locks
-- that last as long as the transaction. Each key's deliveries come in order.
CREATE OR REPLACE FUNCTION hookwell.claim(q text, wanted integer,
    retries_max integer, concurrency integer, alone boolean)
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    firsts tid[];
    room   integer;
BEGIN
    PERFORM FROM generate_series(1, concurrency) slot
    WHERE pg_try_advisory_xact_lock(x'686b7704'::int, hashtext(q) # slot)
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN '{}';
    ELSIF alone THEN
        RETURN hookwell.lock_due(q, 'apply', 'alone', least(wanted, 1), '{}');
    END IF;

    -- What room is left goes to the deliveries behind the first of each key.
    firsts := hookwell.pick(q, 'apply', wanted, retries_max, '{}');
    room := wanted - cardinality(firsts);
    RETURN firsts || ARRAY(
        SELECT locked.ctid
        FROM unnest(firsts) f,
        LATERAL (SELECT key, place FROM hookwell.deliveries
                 WHERE ctid = f AND key IS NOT NULL OFFSET 0) first,
        LATERAL (SELECT address, bool_and(ready) OVER (
                     ORDER BY place ROWS UNBOUNDED PRECEDING) AS ready
                 FROM (SELECT d.ctid AS address, d.place,
                              NOT d.reserved AND d.next_try = 'first' AS ready
                       FROM hookwell.deliveries d
                       WHERE d.queue = q AND d.destination = 'apply'
                         AND d.key = first.key AND d.place > first.place
                       ORDER BY d.place LIMIT room) line) behind,
        -- Not a reserved one, which the store may need meanwhile.
        LATERAL (SELECT ctid FROM hookwell.deliveries
                 WHERE behind.ready AND ctid = address AND place IS NOT NULL
                 FOR UPDATE) locked
        LIMIT room);
END $$;
