#!lua flags=allow-oom
-- Replaces the announced alerts, unless another drainer has just done so.
local old, new = unpack(ARGV)
if (redis.call('GET', KEYS[1]) or '{}') ~= old then
    return 0
end
redis.call('SET', KEYS[1], new)
return 1
