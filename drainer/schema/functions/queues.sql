-- Queues and their rules. drainer/config/rules.h shows the rules' JSON.
--
-- Locks are taken in this order: a queue, a destination's row, the lines.
--
-- An advisory lock's first key is "hkw" and a number: 0 for migrations and
-- rules, 1 for each transaction, 2 for a queue, 3 for its lines and 4 for a
-- slot of apply.

-- Shared while storing; exclusive while storing in order, or changing rules.
CREATE OR REPLACE FUNCTION hookwell.lock_queue(q text, exclusive boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF exclusive THEN
        PERFORM pg_advisory_xact_lock(x'686b7702'::int, hashtext(q));
    ELSIF NOT exclusive THEN
        PERFORM pg_advisory_xact_lock_shared(x'686b7702'::int, hashtext(q));
    END IF;
END $$;

-- A queue's own rules, or else the defaults, which a null name asks for.
CREATE OR REPLACE FUNCTION hookwell.rules_of(q text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT rules FROM hookwell.queues WHERE name = q),
                    (SELECT defaults FROM hookwell.rule_sets
                     ORDER BY revision DESC LIMIT 1), '{}');
END $$;

CREATE OR REPLACE FUNCTION hookwell.recorded_rules() RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('defaults', hookwell.rules_of(NULL), 'queues', (
    SELECT coalesce(jsonb_object_agg(name, rules), '{}') FROM hookwell.queues
    WHERE rules IS NOT NULL));

-- The part that turns an entry into a row, with destinations only counted.
CREATE OR REPLACE FUNCTION hookwell.store_rules(q text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN hookwell.rules_of(q) - '{keep_ms,schedules}'::text[]
        || jsonb_build_object('destinations', (
               SELECT count(*) FROM hookwell.destinations WHERE queue = q));
END $$;

-- Starts adding events. Raises HW001 if the store_rules() that the caller read
-- have changed, or HW002 for a pause. The answer holds until the commit,
-- unless `exclusive` is null: that takes no lock.
CREATE OR REPLACE FUNCTION hookwell.begin_store(q text, known_rules text,
                                                exclusive boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_paused boolean;
BEGIN
    PERFORM hookwell.lock_queue(q, exclusive);
    SELECT paused INTO is_paused FROM hookwell.queues WHERE name = q;
    IF NOT FOUND AND exclusive IS NOT NULL THEN
        INSERT INTO hookwell.queues VALUES (q) ON CONFLICT DO NOTHING;
    ELSIF is_paused THEN
        RAISE SQLSTATE 'HW002' USING MESSAGE = 'the queue is paused';
    END IF;
    IF hookwell.store_rules(q) <> known_rules THEN
        RAISE SQLSTATE 'HW001' USING MESSAGE = 'the queue has new rules';
    END IF;
END $$;

-- In a type pattern, * is any text, and ? any character.
CREATE OR REPLACE FUNCTION hookwell.like_pattern(pattern text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN translate(regexp_replace(pattern, E'[%_\\\\]', E'\\\\\\&', 'g'),
                 '*?', '%_');

CREATE OR REPLACE FUNCTION hookwell.set_rules(q text, new_rules jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    named jsonb := coalesce(new_rules -> 'destinations', '{}');
BEGIN
    PERFORM hookwell.lock_queue(q, true);
    INSERT INTO hookwell.queues VALUES (q, new_rules)
        ON CONFLICT (name) DO UPDATE SET rules = new_rules;

    DELETE FROM hookwell.destinations WHERE queue = q AND NOT named ? name;
    INSERT INTO hookwell.destinations (queue, name, rules, on_dead, types)
    SELECT q, key, value, value ->> 'on_dead',
           (SELECT array_agg(hookwell.like_pattern(pattern))
            FROM jsonb_array_elements_text(value -> 'types') pattern)
    FROM jsonb_each(named)
    ON CONFLICT (queue, name) DO UPDATE
        SET rules = excluded.rules, on_dead = excluded.on_dead,
            types = excluded.types;

    PERFORM hookwell.skip_dead(q, name) FROM hookwell.destinations
    WHERE queue = q AND on_dead = 'skip';
END $$;

-- Records a file's rules, unless they were recorded before and this is not
-- forced: that file is the current one, or an old one. Says whether it did.
-- The caller holds the lock for migrations and rules.
CREATE OR REPLACE FUNCTION hookwell.record_rules(file jsonb, forced boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    named jsonb := file -> 'queues';
BEGIN
    IF NOT forced AND EXISTS (
        SELECT FROM hookwell.rule_sets
        WHERE defaults = file -> 'defaults' AND queues = named) THEN
        RETURN false;
    END IF;
    DELETE FROM hookwell.rule_sets
    WHERE defaults = file -> 'defaults' AND queues = named;
    INSERT INTO hookwell.rule_sets (defaults, queues)
    VALUES (file -> 'defaults', named);

    PERFORM hookwell.set_rules(key, value) FROM jsonb_each(named)
    WHERE value IS DISTINCT FROM (SELECT rules FROM hookwell.queues
                                  WHERE name = key);

    -- A queue that the file leaves out may be another file's, so its rules
    -- stay. But removing a section that only set `keep` must stop the pruning.
    -- So that queue takes the defaults, unless they would delete more, or it
    -- has never shared a file with any of the queues that this one names.
    UPDATE hookwell.queues SET rules = NULL
    WHERE NOT named ? name AND NOT rules ?| '{key,destinations,schedules}'
      AND (NOT file -> 'defaults' ? 'keep_ms'
           OR file -> 'defaults' -> 'keep_ms' >= rules -> 'keep_ms')
      AND (named = '{}' OR EXISTS (
          SELECT FROM hookwell.rule_sets earlier WHERE earlier.queues ? name
          AND earlier.queues ?| ARRAY(SELECT jsonb_object_keys(named))));
    RETURN true;
END $$;
