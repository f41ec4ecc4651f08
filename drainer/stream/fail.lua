-- Records an entry that Postgres did not store: it waits to retry, or is moved
-- to the dead-letter stream. drainer/base/failure.c has decided which. Returns
-- whether it was recorded, and the doubts since the last success.
local id, spent, event, has_place, kind, attempt, dies, next_alone, delay_ms,
      code, error, note = unpack(ARGV)
local FIELDS_MAX = 2000

-- The copy is written first: a script that fails is not rolled back.
local function bury(notes)
    local entry = read(stream, id)
    if entry then
        local given = by_name(entry[2])
        local letter = { 'attempts', attempt, 'error', error, 'history', notes,
                         'entry', given.entry or id }
        local own = by_name(letter)
        given.id = (given.id or '') ~= '' and given.id or event
        for _, name in ipairs({ 'id', 'type', 'headers', 'job', 'body' }) do
            own[name] = true
            if given[name] then
                letter[#letter + 1] = name
                letter[#letter + 1] = given[name]
            end
        end
        for i = 1, math.min(#entry[2], FIELDS_MAX), 2 do
            if not own[entry[2][i]] then
                letter[#letter + 1] = entry[2][i]
                letter[#letter + 1] = entry[2][i + 1]
            end
        end
        local moved = redis.call('XADD', dead, '*', unpack(letter))
        if has_place == '1' then
            redis.call('HSET', places, event, 'dead ' .. moved)
        end
    end
    finish({ id })
    count(entry and 'dead' or 'lost', 1)
end

local function park(notes)
    redis.call('HSET', history, id, notes)
    redis.call('ZADD', retry, now_ms() + delay_ms, id)
    assign(id, PARKED)
    if next_alone == '1' then
        redis.call('ZADD', alone, 0, id)
    else
        redis.call('ZREM', alone, id)
    end
    if has_place == '1' then
        redis.call('HSET', places, event, id)
    end
end

-- An operator may have discarded it, or another drainer recorded this try.
-- `spent` is the attempts before a retry, and -1 for a first try.
if not owner(id) then
    finish({ id })
    return { 0, 0 }
elseif redis.call('ZSCORE', retry, id)
    and spent ~= (redis.call('HGET', attempts, id) or '0') then
    assign(id, PARKED)
    return { 0, 0 }
end

-- Free failures have no end, so each cause is noted once.
local past = redis.call('HGET', history, id)
local notes = past
if attempt ~= '0' or not (past or ''):find('"code":"' .. code, 1, true) then
    notes = (past and past:sub(1, -2) .. ',' or '[') .. note .. ']'
end

local doubted = kind == 'doubtful' and attempt == '0'
if kind ~= '' or not past then
    redis.call('ZADD', failed, doubted and 1 or 0, id)
end
if attempt ~= '0' then
    attempt = redis.call('HINCRBY', attempts, id, 1)
    count('refusals', 1)
end
if dies == '1' then
    redis.call('HSET', history, id, notes) -- or forget() would skip it
    bury(notes)
else
    park(notes)
end

if doubted then
    count('doubts', 1)
    redis.call('HSETNX', state, 'down_since', now_ms())
    redis.call('HSET', state, 'error', event .. ': ' .. error)
elseif figure('doubts') == 0 then
    redis.call('HDEL', state, 'error', 'down_since')
end
return { 1, figure('doubts') }
