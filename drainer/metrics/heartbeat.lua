#!lua flags=allow-oom
-- Notes what a drainer says of itself, and forgets those long silent.
local name, said, kept_ms = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

redis.call('HSET', KEYS[1], name, string.format('%d %s', now, said))
local beats = redis.call('HGETALL', KEYS[1])
for i = 1, #beats, 2 do
    if now - (beats[i + 1]:match('^%d+') or 0) > tonumber(kept_ms) then
        redis.call('HDEL', KEYS[1], beats[i])
    end
end
