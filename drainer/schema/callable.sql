-- What is wrong with an apply function, or null.
SELECT CASE WHEN p.oid IS NULL THEN 'does not exist'
            WHEN p.prokind <> 'f' OR p.proretset THEN 'is not a plain function'
            WHEN NOT has_function_privilege(p.oid, 'EXECUTE')
                THEN 'may not be called by this role' END
FROM to_regprocedure($1 || '(hookwell.events)') named
LEFT JOIN pg_proc p ON p.oid = named
