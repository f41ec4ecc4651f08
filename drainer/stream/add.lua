-- Adds an entry for a job of the outbox, whose fields follow.
local event, has_place = ARGV[1], ARGV[2]
local id = redis.call('XADD', stream, '*', unpack(ARGV, 3))
if has_place == '1' then
    redis.call('HSET', places, event, id)
end
return figure('last_ms')
