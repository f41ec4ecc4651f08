-- Each destination of these kinds that is not paused: whether work is due or in
-- flight, the milliseconds until more may start (null if none is in sight), and
-- whether that must pass admit() whatever its rate.
CREATE FUNCTION hookwell.agenda(with_apply boolean, with_endpoints boolean)
RETURNS TABLE (queue text, destination text, rules text, due boolean,
               wait_ms bigint, gated boolean, down boolean)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT t.queue, t.name, q.rules,
           least(next.due, next.delayed) <= now() OR calling.ids <> '{}'
               -- What failed in an outage waits only for a probe.
               OR t.down_since IS NOT NULL
                  AND next.due <= now() + hookwell.probe_delay(t.probes),
           CASE WHEN least(next.due, next.delayed) IS NOT NULL THEN
               ceil(1e3 * extract(epoch FROM greatest(
                   least(next.due, next.delayed), t.token_at, t.probe_at,
                   now()) - now()))::bigint END,
           t.down_since IS NOT NULL OR coalesce(next.delayed <= now(), false),
           t.down_since IS NOT NULL
    FROM hookwell.destinations t JOIN hookwell.queues q ON q.name = t.queue,
    LATERAL (SELECT ARRAY(
        SELECT unnest(l.ids) FROM hookwell.leases l
        WHERE l.queue = t.queue AND l.destination = t.name
          AND l.expires_at > now()) OFFSET 0) calling (ids),
    LATERAL (SELECT
        (SELECT d.due_at FROM hookwell.deliveries d
         WHERE d.queue = t.queue AND d.destination = t.name
           AND d.state = 'waiting' AND NOT d.held
           AND d.id NOT IN (SELECT unnest(calling.ids))
         ORDER BY d.due_at LIMIT 1),
        (SELECT d.due_at FROM hookwell.deliveries d
         WHERE d.queue = t.queue AND d.destination = t.name
           AND d.held AND d.place IS NULL ORDER BY d.due_at LIMIT 1)
        OFFSET 0) next (due, delayed)
    WHERE NOT t.paused
      AND CASE t.name WHEN 'apply' THEN with_apply ELSE with_endpoints END;
END $$;

CREATE FUNCTION hookwell.probe_delay(probes integer) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN least(100 * 2 ^ least(probes, 10), 5000) * interval '1 ms';

-- Says how many of the wanted deliveries may start now, under the rate (0 for
-- none) or as a probe. Delayed jobs that have come due join their lines.
CREATE FUNCTION hookwell.admit(q text, dest text, wanted integer, rate float8)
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

    IF t.down_since IS NOT NULL THEN
        wanted := 1;
        t.probes := t.probes + 1;
        t.probe_at := moment + hookwell.probe_delay(t.probes);
    END IF;
    IF rate > 0 THEN
        -- At most a tenth of a second's worth is saved up.
        t.token_at := greatest(t.token_at, moment - interval '100 ms');
        wanted := least(wanted,
                        1 + floor(rate * date_part('epoch',
                                                   moment - t.token_at)));
        t.token_at := t.token_at + make_interval(secs => wanted / rate);
    END IF;
    IF rate > 0 OR t.down_since IS NOT NULL THEN
        UPDATE hookwell.destinations
        SET probes = t.probes, probe_at = t.probe_at, token_at = t.token_at
        WHERE queue = q AND name = dest;
    END IF;
    RETURN wanted;
END $$;

CREATE VIEW hookwell.due AS
SELECT ctid AS address, * FROM hookwell.deliveries
WHERE state = 'waiting' AND NOT held AND due_at <= statement_timestamp();

-- Locks up to `wanted` due deliveries that are first in their lines, leaving
-- out these busy ones.
CREATE FUNCTION hookwell.pick(q text, dest text, wanted integer,
                              with_alone boolean, busy text[])
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
    picked tid[];
BEGIN
    -- The newest untried event says most about a destination that is down.
    IF wanted > 0 AND (SELECT down_since IS NOT NULL FROM hookwell.destinations
                       WHERE queue = q AND name = dest) THEN
        wanted := 1;
        picked := ARRAY(
            SELECT address FROM hookwell.due
            WHERE queue = q AND destination = dest AND history = '[]'
              AND NOT alone AND id NOT IN (SELECT unnest(busy))
            ORDER BY due_at DESC LIMIT 1 FOR UPDATE SKIP LOCKED);
        IF picked <> '{}' THEN
            RETURN picked;
        END IF;
    END IF;

    IF wanted > 0 AND with_alone THEN
        picked := ARRAY(
            SELECT address FROM (
                SELECT address, alone FROM hookwell.due
                WHERE queue = q AND destination = dest
                ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED) first
            WHERE alone);
        IF picked <> '{}' THEN
            RETURN picked;
        END IF;
    END IF;

    RETURN ARRAY(
        SELECT address FROM hookwell.due
        WHERE queue = q AND destination = dest AND NOT alone
          AND id NOT IN (SELECT unnest(busy))
        ORDER BY due_at LIMIT wanted FOR UPDATE SKIP LOCKED);
END $$;

CREATE TYPE hookwell.claimed AS (
    id       text,
    key      text,
    attempts integer,
    verdict  text,    -- 'run', 'missing' or 'cancelled'
    chained  boolean, -- whether its end may start another job
    alone    boolean
);

CREATE FUNCTION hookwell.describe(q text, picked tid[])
RETURNS SETOF hookwell.claimed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT d.id, d.key, d.attempts,
           CASE WHEN d.reserved THEN 'missing'
                WHEN EXISTS (
                         SELECT FROM hookwell.cancellations(q, d.id, job.root))
                     AND hookwell.is_cancelled(q, d.id, d.replayed_at)
                THEN 'cancelled'
                ELSE 'run' END,
           job.id IS NOT NULL, d.alone
    FROM unnest(picked) p,
    LATERAL (SELECT id, key, attempts, reserved, alone, replayed_at
             FROM hookwell.deliveries WHERE ctid = p OFFSET 0) d
    LEFT JOIN LATERAL (SELECT j.id, j.root FROM hookwell.jobs j
                       WHERE j.queue = q AND j.id = d.id OFFSET 0) job ON true;
END $$;

-- Claims a batch for apply, by row locks that last as long as the transaction
-- that runs it. Each key's deliveries come in order.
CREATE FUNCTION hookwell.claim(q text, wanted integer, concurrency integer,
                               with_alone boolean)
RETURNS SETOF hookwell.claimed LANGUAGE plpgsql AS $$
DECLARE
    firsts tid[];
    room   integer;
BEGIN
    IF (SELECT serial_until > now() FROM hookwell.destinations
        WHERE queue = q AND name = 'apply') THEN
        concurrency := 1;
    END IF;
    FOR slot IN 1 .. concurrency LOOP
        IF pg_try_advisory_xact_lock(x'686b7704'::int, hashtext(q) # slot) THEN
            firsts := hookwell.pick(q, 'apply', wanted, with_alone, '{}');
            EXIT;
        END IF;
    END LOOP;

    -- What room is left goes to the deliveries behind them.
    room := wanted - cardinality(firsts);
    RETURN QUERY SELECT * FROM hookwell.describe(q, firsts || ARRAY(
        SELECT behind.address
        FROM unnest(firsts) f,
        LATERAL (SELECT key, place FROM hookwell.deliveries
                 WHERE ctid = f AND key IS NOT NULL AND NOT alone
                 OFFSET 0) first,
        LATERAL (SELECT address, bool_and(ready) OVER (
                     ORDER BY place ROWS UNBOUNDED PRECEDING) AS ready
                 FROM (SELECT d.ctid AS address, d.place,
                              NOT d.reserved AND NOT d.alone AS ready
                       FROM hookwell.deliveries d
                       WHERE d.queue = q AND d.destination = 'apply'
                         AND d.key = first.key AND d.place > first.place
                       ORDER BY d.place LIMIT room FOR UPDATE) line) behind
        WHERE behind.ready LIMIT room));
END $$;
