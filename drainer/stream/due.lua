-- Hands out refused entries whose next try is due: those that must be tried
-- alone, or the others. They stay pending for PARKED. Moving their times on
-- keeps other drainers off them, and brings them back if the caller dies.
local want_alone, most, lease_ms = ARGV[1] == '1', tonumber(ARGV[2]), ARGV[3]
local now = now_ms()
local entries, tries, bytes, wait_ms = {}, {}, 0, -1

local function take(id)
    local entry = owner(id) and read(stream, id)
    if not entry then
        count('lost', owner(id) and 1 or 0) -- deleted, not acknowledged
        return finish({ id })
    end
    redis.call('ZADD', retry, now + lease_ms, id)
    entries[#entries + 1] = entry
    tries[#tries + 1] = { redis.call('HGET', attempts, id) or 0,
                          redis.call('ZSCORE', failed, id) and 0 or 1 }
    bytes = bytes + size_of(entry)
end

local lone = redis.call('ZCARD', alone)
local first = lone == 0 and want_alone and {}
    or redis.call('ZRANGE', retry, 0, most + lone + (want_alone and 1000 or 0),
                  'WITHSCORES')
for i = 1, #first, 2 do
    if want_alone == (redis.call('ZSCORE', alone, first[i]) ~= false) then
        wait_ms = math.max(first[i + 1] - now, 0)
        if wait_ms > 0 or #entries == most or bytes > BYTES_MAX then
            break
        end
        take(first[i])
    end
end
return { 'entries', entries, 'tries', tries, 'wait_ms', wait_ms,
         'last_ms', figure('last_ms') }
