-- Locks are taken in this order: a queue, a destination's row, the lines.
--
-- An advisory lock's first key is "hkw" and a number: 0 for migrations, 1 for
-- each transaction, 2 for a queue, 3 for its lines and 4 for a slot of apply.

-- Shared while storing; exclusive while storing in order, or changing rules.
CREATE FUNCTION hookwell.lock_queue(q text, exclusive boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF exclusive THEN
        PERFORM pg_advisory_xact_lock(x'686b7702'::int, hashtext(q));
    ELSE
        PERFORM pg_advisory_xact_lock_shared(x'686b7702'::int, hashtext(q));
    END IF;
END $$;

-- Starts adding events, or raises HW001 if the caller's rules are not the
-- recorded ones, or HW002 for a pause. The answer holds until the commit.
CREATE FUNCTION hookwell.enter(q text, own_rules text, exclusive boolean,
                               pausable boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    recorded hookwell.queues;
BEGIN
    PERFORM hookwell.lock_queue(q, exclusive);
    SELECT * INTO recorded FROM hookwell.queues WHERE name = q;
    IF NOT FOUND THEN
        INSERT INTO hookwell.queues VALUES (q) ON CONFLICT DO NOTHING;
        SELECT * INTO recorded FROM hookwell.queues WHERE name = q;
    END IF;
    IF recorded.rules <> own_rules THEN
        RAISE SQLSTATE 'HW001' USING MESSAGE =
            'the queue has new rules, which this drainer needs to reload';
    ELSIF recorded.paused AND pausable THEN
        RAISE SQLSTATE 'HW002' USING MESSAGE = 'the queue is paused';
    END IF;
END $$;

-- In a type pattern, * is any text, and ? any character.
CREATE FUNCTION hookwell.like_pattern(pattern text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN translate(regexp_replace(pattern, E'[%_\\\\]', E'\\\\\\&', 'g'),
                 '*?', '%_');

-- Says whether the rules changed.
CREATE FUNCTION hookwell.record_rules(q text, new_rules text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    named jsonb := coalesce(new_rules::jsonb -> 'destinations', '{}');
BEGIN
    IF new_rules = (SELECT rules FROM hookwell.queues WHERE name = q) THEN
        RETURN false;
    END IF;
    PERFORM hookwell.lock_queue(q, true);
    INSERT INTO hookwell.queues VALUES (q, new_rules)
        ON CONFLICT (name) DO UPDATE SET rules = new_rules;

    DELETE FROM hookwell.destinations WHERE queue = q AND NOT named ? name;
    INSERT INTO hookwell.destinations (queue, name, types, on_dead)
    SELECT q, key,
           (SELECT array_agg(hookwell.like_pattern(pattern))
            FROM jsonb_array_elements_text(value -> 'types') pattern),
           value ->> 'on_dead'
    FROM jsonb_each(named)
    ON CONFLICT (queue, name) DO UPDATE
        SET types = excluded.types, on_dead = excluded.on_dead;

    PERFORM hookwell.skip_dead(q, name) FROM hookwell.destinations
    WHERE queue = q AND on_dead = 'skip';
    RETURN true;
END $$;
