#!lua flags=allow-oom
-- Has the drainers follow a queue. A script, so that a full Redis takes it.
return redis.call('SADD', KEYS[1], ARGV[1])
