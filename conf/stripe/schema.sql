CREATE SCHEMA billing;

CREATE TABLE billing.subscriptions (
    id                   text PRIMARY KEY,
    customer             text NOT NULL,
    status               text NOT NULL,
    price                text,
    cancel_at_period_end boolean NOT NULL
);

CREATE TABLE billing.payments (
    invoice  text PRIMARY KEY,
    customer text NOT NULL,
    amount   bigint NOT NULL, -- in the currency's smallest unit
    currency text NOT NULL,
    paid_at  timestamptz NOT NULL
);

CREATE FUNCTION billing.on_event(event hookwell.events) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    object jsonb := event.payload #> '{data,object}';
BEGIN
    -- State: a late update must not overwrite a newer one.
    IF event.type LIKE 'customer.subscription.%' AND NOT event.stale THEN
        INSERT INTO billing.subscriptions
        VALUES (object ->> 'id', object ->> 'customer', object ->> 'status',
                object #>> '{items,data,0,price,id}',
                (object -> 'cancel_at_period_end')::boolean)
        ON CONFLICT (id) DO UPDATE
            SET status = excluded.status, price = excluded.price,
                cancel_at_period_end = excluded.cancel_at_period_end;

    -- A fact: it counts however late it comes.
    ELSIF event.type = 'invoice.paid' THEN
        INSERT INTO billing.payments
        VALUES (object ->> 'id', object ->> 'customer',
                (object -> 'amount_paid')::bigint, object ->> 'currency',
                to_timestamp((event.payload -> 'created')::bigint))
        -- Stripe may report one fact under two event ids.
        ON CONFLICT (invoice) DO NOTHING;
    END IF;
END $$;
