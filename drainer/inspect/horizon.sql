-- A queue's highest visible seq, and the transactions that may yet commit a
-- lower one: whoever draws from a sequence locks it until the end.
SELECT hookwell.last_seq($1), ARRAY(
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'hookwell.events_seq_seq'::regclass
      AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database
                      WHERE datname = current_database())
      AND virtualtransaction = ANY (coalesce($2, ARRAY[virtualtransaction]))
    )::text
