-- Acknowledges entries that Postgres has, and counts what became of them. The
-- further arguments are events that may have kept places. Returns how many
-- retries it made due.
local stored, duplicates, conflicts, unversioned, lost, batch_ms, was_alone,
      list = unpack(ARGV, 1, 8)

local ids = {}
for id in list:gmatch('%S+') do
    ids[#ids + 1] = id
end
finish(ids)
for i = 9, #ARGV do
    redis.call('HDEL', places, ARGV[i])
end

count('stored', stored)
count('duplicates', duplicates)
count('conflicts', conflicts)
count('unversioned', unversioned)
count('lost', lost)
count('batches', 1)
count('batch_ms', batch_ms)

-- A duplicate writes no row, so it is no success. A success makes free failures
-- due; those that then succeed wake more.
local woken = {}
if tonumber(stored) > 0 then
    -- One slow event says nothing of the table, but two in a row do.
    local alone_ms = was_alone == '1' and batch_ms or 0
    local last_ms = was_alone == '1' and math.min(batch_ms, figure('alone_ms'))
    redis.call('HSET', state, 'last_ms', last_ms or batch_ms,
               'alone_ms', alone_ms, 'doubts', 0)
    woken = redis.call('ZRANGE', failed, 1, 1, 'BYSCORE', 'LIMIT', 0, 1000)
    for _, id in ipairs(woken) do
        redis.call('ZADD', retry, 'XX', 'LT', now_ms(), id)
        redis.call('ZREM', failed, id)
    end
    if #woken < 1000 then
        redis.call('DEL', failed)
    end
end
if figure('doubts') == 0 then
    redis.call('HDEL', state, 'error', 'down_since')
end
return #woken
