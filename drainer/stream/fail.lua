-- Records entries that Postgres refused: each waits to retry, or is moved to
-- the dead-letter stream. Returns whether the store is down, then each one's
-- fate.
local me, attempts_max, others_stored, recovered, probe_ms = unpack(ARGV, 1, 5)
local FIELDS_MAX = 2000
local now = now_ms()

local refusals = {}
for i = 6, #ARGV, 6 do
    local id, event, code, error, note, delay_ms = unpack(ARGV, i, i + 5)
    local past = redis.call('HGET', history, id) or '[]'
    refusals[#refusals + 1] = {
        id = id, event = event, error = error, note = note, past = past,
        delay_ms = delay_ms, hopeless = code == '',
        -- Another drainer may have taken it meanwhile, or an operator.
        mine = owner(id) == me,
        -- Failing as it did before says nothing new about the store.
        news = not past:find('"code":"' .. code .. '"', 1, true),
    }
end

local function judge(suspects)
    local earlier = redis.call('SMEMBERS', failing)
    for _, r in ipairs(suspects) do
        redis.call('SADD', failing, r.id)
        if is_down() then
            redis.call('HSETNX', state, 'down_since', now)
            redis.call('HSET', state, 'error', r.error)
            -- The first few met the same outage: give their attempts back.
            for _, id in ipairs(earlier) do
                if tonumber(redis.call('HGET', attempts, id) or 0) > 0 then
                    redis.call('HINCRBY', attempts, id, -1)
                    redis.call('ZADD', retry, 'XX', now + probe_ms, id)
                end
            end
            return
        end
    end
end

-- The copy is written first: a script that fails is not rolled back.
local function bury(r, failures, notes)
    local entry = redis.call('XRANGE', stream, r.id, r.id)[1]
    if entry then
        local given = by_name(entry[2])
        local letter = { 'attempts', failures, 'error', r.error,
                         'history', notes, 'entry', given.entry or r.id }
        local own = by_name(letter)
        given.id = (given.id or '') ~= '' and given.id or r.event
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
        redis.call('XADD', dead, '*', unpack(letter))
    end
    finish({ r.id })
    count(entry and 'dead' or 'lost', 1)
    return 'dead'
end

local function park(r, notes, delay_ms)
    redis.call('HSET', history, r.id, notes)
    redis.call('ZADD', retry, now + delay_ms, r.id)
    assign(r.id, PARKED)
    return 'waiting'
end

local function record(r, excused)
    if not r.mine then
        if not owner(r.id) then
            forget({ r.id })
        end
        return 'taken'
    end
    local notes = r.past:sub(1, -2) .. (r.past == '[]' and '' or ',')
                  .. r.note .. ']'
    if excused and not r.hopeless then
        return park(r, r.news and notes or r.past, probe_ms)
    end
    local failures = redis.call('HINCRBY', attempts, r.id, 1)
    count('refusals', 1)
    if r.hopeless or failures >= tonumber(attempts_max) then
        redis.call('HSET', history, r.id, notes)
        return bury(r, failures, notes)
    end
    return park(r, notes, r.delay_ms)
end

local suspects = {}
for _, r in ipairs(refusals) do
    if r.mine and r.news and not r.hopeless then
        suspects[#suspects + 1] = r
    end
end
if others_stored == '0' and not is_down() then
    judge(suspects)
end
local down = is_down()

-- An outage may have ended during this batch, even one that was never seen.
local excused = down or recoveries() ~= tonumber(recovered)
local fates = { down and 1 or 0 }
for _, r in ipairs(refusals) do
    fates[#fates + 1] = record(r, excused or r.news and #suspects >= DOWN_AFTER)
end
return fates
