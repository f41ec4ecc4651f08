#!lua flags=allow-oom
-- Keeps a sample that is between one and two steps old, for working out rates.
local sample, now = ARGV[1], tonumber(ARGV[2])
local STEP_MS, STALE_MS = 5000, 30000

local at, newer = unpack(redis.call('HMGET', KEYS[1], 'at', 'newer'))
local age = math.abs(now - (tonumber(at) or 0))
if age >= STEP_MS then
    redis.call('HSET', KEYS[1], 'at', ARGV[2], 'newer', sample,
               'older', age < STALE_MS and newer or sample)
end
