-- A role may own the schema without the right to create one.
DO $$ BEGIN
    IF to_regnamespace('hookwell') IS NULL THEN
        CREATE SCHEMA hookwell;
    END IF;
END $$;

CREATE TABLE hookwell.migrations (
    version    integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- Every event, once.
CREATE TABLE hookwell.events (
    queue       text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    type        text,
    key         text COLLATE "C",
    stale       boolean NOT NULL DEFAULT false,
    job_batch   text COLLATE "C",
    seq         bigserial,
    received_at timestamptz NOT NULL DEFAULT now(),
    stored_at   timestamptz NOT NULL DEFAULT now(),
    headers     jsonb NOT NULL DEFAULT '{}',
    body        bytea NOT NULL,
    payload     jsonb,
    PRIMARY KEY (queue, id)
);
-- The condition is always true. It keeps the planner from using this index to
-- look an id up, as it would while it believes a queue to be empty.
CREATE INDEX events_seq ON hookwell.events (queue, seq) WHERE seq > 0;
CREATE INDEX events_job_batch ON hookwell.events (job_batch)
    WHERE job_batch IS NOT NULL;

-- Postgres moves every EXTENDED value out of line before it compresses a MAIN
-- one, so the short columns must not be EXTENDED either.
ALTER TABLE hookwell.events
    ALTER queue SET STORAGE PLAIN,
    ALTER id SET STORAGE PLAIN,
    ALTER type SET STORAGE PLAIN,
    ALTER key SET STORAGE PLAIN,
    ALTER job_batch SET STORAGE PLAIN,
    ALTER headers SET STORAGE MAIN,
    ALTER body SET STORAGE MAIN,
    ALTER payload SET STORAGE MAIN;

-- lz4 is several times faster than the default, but is a build option.
DO $$ BEGIN
    ALTER TABLE hookwell.events
        ALTER headers SET COMPRESSION lz4,
        ALTER body SET COMPRESSION lz4,
        ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;

-- Each key's newest event. A time's version is its seconds since 1970.
CREATE TABLE hookwell.latest (
    queue   text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    version numeric NOT NULL,
    id      text COLLATE "C" NOT NULL,
    payload jsonb,
    rank    integer NOT NULL,
    arrival bigint NOT NULL, -- its received_at, in microseconds since 1970
    PRIMARY KEY (queue, key)
) WITH (fillfactor = 50, toast_tuple_target = 8160);

-- One event's way to one destination. The columns after history are internal.
CREATE TABLE hookwell.deliveries (
    queue       text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    destination text COLLATE "C" NOT NULL,
    state       text NOT NULL DEFAULT 'waiting'
                CHECK (state IN ('waiting', 'done', 'dead', 'cancelled')),
    attempts    integer NOT NULL DEFAULT 0, -- failures that counted
    due_at      timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    history     jsonb NOT NULL DEFAULT '[]',
    key         text COLLATE "C",
    place       bigint, -- in its key's line, while it stands there
    ticket      bigint, -- orders delayed jobs that come due together
    held        boolean NOT NULL DEFAULT false, -- not first in that line
    reserved    boolean NOT NULL DEFAULT false, -- its event is not stored yet
    alone       boolean NOT NULL DEFAULT false, -- shares no transaction
    replayed_at timestamptz, -- earlier requests to cancel it no longer count
    PRIMARY KEY (id, queue, destination) -- id first: no use for other searches
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02,
        autovacuum_vacuum_threshold = 10000);
CREATE SEQUENCE hookwell.places;

-- These hold only unfinished work, and each kind apart, so that no amount of
-- one kind slows the search for another.
CREATE INDEX deliveries_due ON hookwell.deliveries (queue, destination, due_at)
    WHERE state = 'waiting' AND NOT held;
CREATE INDEX deliveries_line
    ON hookwell.deliveries (queue, destination, key, place)
    WHERE place IS NOT NULL;
CREATE INDEX deliveries_delayed
    ON hookwell.deliveries (queue, destination, due_at, ticket)
    WHERE held AND place IS NULL;
CREATE INDEX deliveries_dead
    ON hookwell.deliveries (queue, destination, finished_at)
    WHERE state = 'dead';
CREATE INDEX deliveries_reserved ON hookwell.deliveries (queue)
    WHERE reserved;

-- Jobs that are part of a chain, or that cancel another job.
CREATE TABLE hookwell.jobs (
    queue   text COLLATE "C" NOT NULL,
    id      text COLLATE "C" NOT NULL,
    job     jsonb NOT NULL,
    cancels text COLLATE "C" GENERATED ALWAYS AS (job ->> 'cancel') STORED,
    root    text COLLATE "C" GENERATED ALWAYS AS (job ->> 'root') STORED,
    PRIMARY KEY (id, queue)
);
CREATE INDEX jobs_cancels ON hookwell.jobs (cancels, queue)
    WHERE cancels IS NOT NULL;
CREATE INDEX jobs_root ON hookwell.jobs (root, queue) WHERE root IS NOT NULL;

CREATE TABLE hookwell.schedules (
    queue      text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    done_until timestamptz NOT NULL, -- no tick up to then is owed
    PRIMARY KEY (queue, name)
);

-- What every drainer must agree on. Rules are JSON, compared as text.
CREATE TABLE hookwell.queues (
    name   text COLLATE "C" PRIMARY KEY,
    rules  text NOT NULL DEFAULT '{}',
    paused boolean NOT NULL DEFAULT false
);

CREATE TABLE hookwell.destinations (
    queue        text COLLATE "C" NOT NULL,
    name         text COLLATE "C" NOT NULL,
    types        text[], -- LIKE patterns; null takes every type
    on_dead      text NOT NULL,
    paused       boolean NOT NULL DEFAULT false,
    token_at     timestamptz, -- when its rate next allows an event
    serial_until timestamptz, -- one batch at a time, after a deadlock
    failing      text[] NOT NULL DEFAULT '{}', -- ids, since the last success
    last_failure jsonb,
    down_since   timestamptz,
    probes       integer NOT NULL DEFAULT 0,
    probe_at     timestamptz,
    delivered    bigint NOT NULL DEFAULT 0,
    failed       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (queue, name)
) WITH (fillfactor = 10);

-- A drainer's share of an endpoint's concurrency, and the deliveries that no
-- other may take while it lasts. Listing them here costs one write, where
-- marking them would cost one each.
CREATE TABLE hookwell.leases (
    queue       text COLLATE "C" NOT NULL,
    destination text COLLATE "C" NOT NULL,
    holder      bigint NOT NULL,
    request     bigint NOT NULL, -- the number of the one that wrote this
    slots       integer NOT NULL,
    expires_at  timestamptz NOT NULL,
    grace       interval, -- still to be added, once it is found overdue
    ids         text[] COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, destination, holder)
) WITH (fillfactor = 10);
ALTER TABLE hookwell.leases ALTER ids SET STORAGE EXTERNAL; -- not compressed

-- The alerts that have been sent while Redis, their usual place, was out.
CREATE TABLE hookwell.alerts (announced text NOT NULL);
INSERT INTO hookwell.alerts VALUES ('{}');
