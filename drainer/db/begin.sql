-- Settings for one transaction. The lock blocks nobody: it shows other
-- drainers how long this one may be silent (see reap.sql).
SELECT set_config('statement_timeout', $1::int::text, true),
       set_config('idle_in_transaction_session_timeout', $2::int::text, true),
       set_config('lock_timeout', '1s', true),
       set_config('jit', 'off', true),
       set_config('array_nulls', 'on', true),
       -- Only a warning says that a commit has missed the standby.
       set_config('client_min_messages', 'warning', true),
       CASE current_setting('synchronous_commit') WHEN 'off'
           THEN set_config('synchronous_commit', 'on', true) END,
       pg_advisory_xact_lock_shared(x'686b7701'::int, $2)
