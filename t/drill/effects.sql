-- No unique key: an effect that happens twice must show.
CREATE TABLE effects (position bigserial, queue text, key text, n bigint);

-- One event in a hundred fails half of its tries, after its effect.
CREATE FUNCTION record_effect(event hookwell.events) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects (queue, key, n)
    VALUES (event.queue, event.payload ->> 'key',
            (event.payload ->> 'n')::bigint);
    IF hashtext(event.id) % 100 = 0 AND random() < 0.5 THEN
        RAISE 'unlucky';
    END IF;
END
$$;
