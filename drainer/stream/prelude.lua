#!lua flags=allow-oom
-- Comes before each script that stream_script() sends. They all run when Redis
-- is full, since draining is what frees it.

-- docs/data.md describes the first five. The others are internal:
--   state   a hash of counts, and of why the store is down
--   failed  the entries that have failed since an event was last stored; the
--           score is 1 if that failure was free
--   alone   the entries that must be tried alone
--   places  for each event that keeps a place in its key's order, the id of its
--           entry, or 'dead ' and the id of its dead letter
local stream, attempts, retry, history, dead, state, failed, alone, places =
    unpack(KEYS)
local GROUP = 'postgres'
local PARKED = 'hookwell-retry' -- the consumer of entries that wait to retry
local BYTES_MAX = 4 * 1024 * 1024 -- of entries, for one script to go through

local function now_ms()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function by_name(list)
    local map = {}
    for i = 1, #list, 2 do
        map[list[i]] = list[i + 1]
    end
    return map
end

-- Ids are two 64-bit numbers, which neither text nor doubles compare right.
local function id_less(a, b)
    local a_ms, a_seq = a:match('(%d+)-(%d+)')
    local b_ms, b_seq = b:match('(%d+)-(%d+)')
    if a_ms == b_ms then
        a_ms, b_ms = a_seq, b_seq
    end
    return #a_ms < #b_ms or #a_ms == #b_ms and a_ms < b_ms
end

local function id_after(id)
    local ms, seq = id:match('(%d+)-(%d+)')
    return #seq > 15 and id or string.format('%s-%d', ms, seq + 1)
end

-- Calls a command on any number of ids: unpack() takes under 8,000.
local function call_on(ids, ...)
    for first = 1, #ids, 2000 do
        local words = { ... }
        for i = first, math.min(first + 1999, #ids) do
            words[#words + 1] = ids[i]
        end
        redis.call(unpack(words))
    end
end

-- Our group, if it exists, and the oldest id that any other still needs.
local function groups()
    local ours, others_need
    if redis.call('EXISTS', stream) == 0 then
        return nil
    end
    for _, fields in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
        local group = by_name(fields)
        group.needs = id_after(group['last-delivered-id'])
        if group.pending > 0 then
            local oldest = redis.call('XPENDING', stream, group.name)[2]
            group.needs = id_less(oldest, group.needs) and oldest or group.needs
        end
        if group.name == GROUP then
            ours = group
        elseif not others_need or id_less(group.needs, others_need) then
            others_need = group.needs
        end
    end
    return ours, others_need
end

local function first_unread(group)
    return redis.call('XRANGE', stream, '(' .. group['last-delivered-id'], '+',
                      'COUNT', 1)[1]
end

-- The consumer that an entry is pending for, if any.
local function owner(id)
    local pending = redis.call('XPENDING', stream, GROUP, id, id, 1)[1]
    return pending and pending[2]
end

local function assign(id, consumer)
    return redis.call('XCLAIM', stream, GROUP, consumer, 0, id, 'JUSTID')[1]
end

local function read(key, id)
    return redis.call('XRANGE', key, id, id)[1]
end

local function size_of(entry)
    local bytes = 0
    for _, part in ipairs(entry[2]) do
        bytes = bytes + #part
    end
    return bytes
end

-- One of the numbers in `state`.
local function figure(name)
    return tonumber(redis.call('HGET', state, name) or 0)
end

-- Frees the memory of these finished entries, once no other group needs them.
local function trim(finished)
    local ours, others_need = groups()
    if not ours then
        return
    end
    local floor = ours.needs
    if others_need and id_less(others_need, floor) then
        floor = others_need
    end
    redis.call('XTRIM', stream, 'MINID', floor)

    -- Trimming cannot reach what lies behind an entry that is still needed.
    local all = #finished
    while #finished > 0 and others_need
        and not id_less(finished[#finished], others_need) do
        table.remove(finished)
    end
    if #finished < all then
        redis.call('HSETNX', state, 'unswept', floor)
    end
    if #finished > 0 and not id_less(finished[#finished], floor) then
        call_on(finished, 'XDEL', stream)
    end
end

-- Forgets these entries' failures.
local function forget(ids)
    if redis.call('EXISTS', history) == 1 then
        call_on(ids, 'HDEL', history)
        call_on(ids, 'HDEL', attempts)
        call_on(ids, 'ZREM', retry)
        call_on(ids, 'ZREM', failed)
        call_on(ids, 'ZREM', alone)
        if figure('doubts') > 0 and redis.call('ZCOUNT', failed, 1, 1) == 0 then
            redis.call('HDEL', state, 'doubts', 'error', 'down_since')
        end
    end
end

-- Acknowledges entries, given in order.
local function finish(ids)
    call_on(ids, 'XACK', stream, GROUP)
    forget(ids)
    trim(ids)
end

local function count(name, n)
    if tonumber(n) > 0 then
        redis.call('HINCRBY', state, name, n)
    end
end
