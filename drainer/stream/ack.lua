-- Acknowledges entries that Postgres has, and counts what became of them.
local stored, duplicates, conflicts, unversioned, lost, batch_ms, list =
    unpack(ARGV)

local ids = {}
for id in list:gmatch('%S+') do
    ids[#ids + 1] = id
end
finish(ids)

count('stored', stored)
count('duplicates', duplicates)
count('conflicts', conflicts)
count('unversioned', unversioned)
count('lost', lost)
count('batches', 1)
count('batch_ms', batch_ms)

-- A duplicate writes no row, so it proves nothing against failing inserts.
if tonumber(stored) > 0 then
    count('recoveries', is_down() and 1 or 0)
    redis.call('DEL', failing)
end
if not is_down() then
    redis.call('HDEL', state, 'error', 'down_since')
end
