-- What Redis knows of a queue, in a time that does not depend on its length.
local requests = state:sub(1, -#'state' - 1) .. 'requests'
local now = now_ms()

local function age(id)
    return id and math.max(now - id:match('%d+'), 0) or 0
end

local function first_from(id)
    local entry = redis.call('XRANGE', stream, id, '+', 'COUNT', 1)[1]
    return entry and entry[1]
end

-- How many entries a group has yet to read, and the first of them. Redis has
-- no lag to give after a deletion, and may overstate it after a trim.
local length = redis.call('XLEN', stream)
local function unread_by(group)
    local first = first_from('(' .. group['last-delivered-id'])
    local most = math.max(length - group.pending, 1)
    return first and math.min(group.lag or most, most) or 0, first
end

local unread, pending, waiting_ms, oldest_ms = length, 0, 0, 0
local others, ours = {}, nil
if redis.call('EXISTS', stream) == 1 then
    for _, fields in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
        local group = by_name(fields)
        local behind, first = unread_by(group)
        local held = redis.call('XPENDING', stream, group.name)
        local needs_ms = math.max(age(first), age(held[2]))
        if group.name == GROUP then
            ours, unread, pending = held, behind, group.pending
            waiting_ms, oldest_ms = age(first), needs_ms
        else
            others[#others + 1] = { 'name', group.name, 'oldest_ms', needs_ms,
                                    'backlog', behind + group.pending }
        end
    end
end
if not ours then
    waiting_ms = age(first_from('-'))
    oldest_ms = waiting_ms
end
for _, holding in ipairs(ours and ours[4] or {}) do
    if holding[1] ~= PARKED then
        local first = redis.call('XPENDING', stream, GROUP, '-', '+', 1,
                                 holding[1])[1]
        waiting_ms = math.max(waiting_ms, age(first[1]))
    end
end

local results = {}
local counts = by_name(redis.call('HGETALL', requests))
for name, count in pairs(counts) do
    if not name:find(':', 1, true) then
        local last = tonumber(counts['last:' .. name])
        results[#results + 1] = {
            'result', name, 'count', tonumber(count) or 0,
            'refused_ms_ago', last and math.max(now - last, 0) or false }
    end
end
table.sort(results, function(a, b) return a[2] < b[2] end)

local totals = by_name(redis.call('HGETALL', state))
local next_retry = redis.call('ZRANGE', retry, 0, 0)[1]
local readable, notes = pcall(cjson.decode, next_retry
                              and redis.call('HGET', history, next_retry))
local note = readable and notes[#notes]
local down_since = unread + pending > 0 and tonumber(totals.down_since)
local facts = {
    'key', stream,
    'backlog', unread + pending,
    'length', length,
    'oldest_ms', oldest_ms,
    'lag_ms', waiting_ms,
    'retrying', redis.call('ZCARD', retry),
    'retry_error', note and note.error
        and (note.id and note.id .. ': ' or '') .. note.error or false,
    'dead', redis.call('XLEN', dead),
    'down_ms', down_since and math.max(now - down_since, 0) or false,
    'down_error', totals.error or false,
    'groups', others,
    'requests', results,
}
for _, name in ipairs({ 'stored', 'duplicates', 'conflicts', 'unversioned',
                        'refusals', 'dead', 'lost', 'vanished', 'batches',
                        'batch_ms' }) do
    facts[#facts + 1] = name .. '_total'
    facts[#facts + 1] = tonumber(totals[name]) or 0
end
return facts
