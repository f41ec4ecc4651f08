-- Says why nothing can be stored, for `hookwell status`.
redis.call('HSETNX', state, 'down_since', now_ms())
redis.call('HSET', state, 'error', ARGV[1])
