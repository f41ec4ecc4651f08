-- No unique key: an effect that happens twice must show.
CREATE TABLE effects (position bigserial, queue text, key text, n bigint);

-- `stored_at` is when the transaction began, which may be seconds earlier.
ALTER TABLE hookwell.events
    ADD inserted_at timestamptz DEFAULT clock_timestamp();

-- A bad event's type is STAGE.KIND.
CREATE FUNCTION fail(kind text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    CASE kind
        WHEN 'rejected' THEN RAISE 'rejected';
        WHEN 'doubtful' THEN RAISE serialization_failure;
        WHEN 'hanging' THEN PERFORM pg_sleep(3600);
    END CASE;
END
$$;

CREATE FUNCTION refuse() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM public.fail(split_part(NEW.type, '.', 2));
    RETURN NEW;
END
$$;

CREATE TRIGGER refuse BEFORE INSERT ON hookwell.events
FOR EACH ROW WHEN (NEW.type LIKE 'store.%') EXECUTE FUNCTION refuse();

-- It fails after its effect, which must then be undone. One good event in a
-- hundred fails too, until it has spent an attempt.
CREATE FUNCTION record_effect(event hookwell.events) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects (queue, key, n)
    VALUES (event.queue, event.payload ->> 'key',
            (event.payload ->> 'n')::bigint);
    IF event.type LIKE 'apply.%' THEN
        PERFORM public.fail(split_part(event.type, '.', 2));
    ELSIF hashtext(event.id) % 100 = 0 THEN
        PERFORM FROM hookwell.deliveries
        WHERE (id, queue, destination) = (event.id, event.queue, 'apply')
          AND attempts = 0;
        IF FOUND THEN
            RAISE 'unlucky';
        END IF;
    END IF;
END
$$;
