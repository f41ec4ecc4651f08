-- Moves a schedule on to its latest tick, and says whether the caller is the
-- one who did. A new schedule starts now, and owes nothing for the past.
INSERT INTO hookwell.schedules AS s
VALUES ($1, to_timestamp($2::bigint / 1e3))
ON CONFLICT (name) DO UPDATE SET last_tick = excluded.last_tick
    WHERE s.last_tick < excluded.last_tick
RETURNING EXISTS (SELECT FROM hookwell.schedules WHERE name = $1)
