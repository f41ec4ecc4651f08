-- Makes these refused entries due now, or all of them if none is named.
-- Returns how many had to wait.
local now = now_ms()
local ids = #ARGV > 0 and ARGV
    or redis.call('ZRANGE', retry, '(' .. now, '+inf', 'BYSCORE')
for _, id in ipairs(ids) do
    redis.call('ZADD', retry, 'XX', now, id)
end
return #ids
