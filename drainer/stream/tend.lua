-- A queue's upkeep. What a silent consumer held becomes pending for the caller,
-- who then reads its own history.
local me, claim_after, cursor, known_born = unpack(ARGV)
local now = now_ms()
local lost, vanished = {}, 0

-- At id 0, not $: entries may have come before the group.
if not groups() then
    redis.call('XGROUP', 'CREATE', stream, GROUP, 0, 'MKSTREAM')
    redis.call('DEL', attempts, retry, history, failed, alone)
    redis.call('HDEL', state, 'born', 'reported')
end

-- Whoever made the group anew may never have known the old one, so the first
-- consumer that did reports it.
redis.call('HSETNX', state, 'born', now)
local born = redis.call('HGET', state, 'born')
if known_born ~= '0' and known_born ~= born then
    vanished = redis.call('HSETNX', state, 'reported', 1)
    count('vanished', vanished)
end
local ours, others_need = groups()
local unread = first_unread(ours)

-- Entries that wait to retry go straight back.
local function take_over(from, idle_ms, limit)
    local page = redis.call('XAUTOCLAIM', stream, GROUP, me, idle_ms, from,
                            'COUNT', limit, 'JUSTID')
    for _, id in ipairs(page[2]) do
        if redis.call('ZSCORE', retry, id) then
            assign(id, PARKED)
        end
    end
    for _, id in ipairs(page[3]) do
        lost[#lost + 1] = id
    end
    return page[1]
end

-- Start at what a silent consumer holds: there may be many waiting entries
-- to pass before it. A slow round of them all finds those that were deleted.
local more = 0
if ours.pending > 0 then
    for _, holding in ipairs(redis.call('XPENDING', stream, GROUP)[4]) do
        local consumer, held = holding[1], tonumber(holding[2])
        if consumer ~= me and (consumer ~= PARKED
                               or held > redis.call('ZCARD', retry)) then
            local idle = redis.call('XPENDING', stream, GROUP, 'IDLE',
                                    claim_after, '-', '+', 1, consumer)[1]
            if idle then
                take_over(idle[1], claim_after, 1000)
                more = 1
            end
        end
    end
    cursor = take_over(cursor, now, 100)
end

for _, id in ipairs(lost) do
    finish({ id })
end
count('lost', #lost)

-- Some of those that wait to retry were acknowledged by hand.
if redis.call('ZCARD', retry) > ours.pending then
    for _, id in ipairs(redis.call('ZRANGE', retry, 0, 999)) do
        if not owner(id) then
            finish({ id })
        end
    end
end

-- Deleting a consumer would discard what it holds.
local mine = 0
for _, fields in ipairs(redis.call('XINFO', 'CONSUMERS', stream, GROUP)) do
    local consumer = by_name(fields)
    if consumer.name == me then
        mine = consumer.pending
    elseif consumer.pending == 0 and consumer.idle > tonumber(claim_after) then
        redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, consumer.name)
    end
end

-- Free what another group has since finished with, behind a waiting entry.
trim({})
local unswept = redis.call('HGET', state, 'unswept')
if unswept then
    local limit = id_after(ours['last-delivered-id'])
    local behind = others_need and id_less(others_need, limit)
    local entries = redis.call('XRANGE', stream, unswept,
                               '(' .. (behind and others_need or limit),
                               'COUNT', 100)
    for _, entry in ipairs(entries) do
        if not owner(entry[1]) then
            redis.call('XDEL', stream, entry[1])
        end
    end
    if #entries > 0 then
        more = 1
        redis.call('HSET', state, 'unswept', id_after(entries[#entries][1]))
    elseif not behind then
        redis.call('HDEL', state, 'unswept')
    end
end

local length = redis.call('XLEN', stream)
return {
    'cursor', cursor,
    'born', born,
    'last_ms', figure('last_ms'),
    'more', more,
    'vanished', vanished,
    'lost', #lost,
    'mine', mine,
    'length', length,
    'unread', unread and math.max(length - ours.pending, 1) or 0,
    'unread_bytes', unread and size_of(unread) or 0,
    'unread_age_ms', unread and math.max(now - unread[1]:match('%d+'), 0) or 0,
}
