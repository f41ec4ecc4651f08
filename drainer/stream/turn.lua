-- Order. A keyed batch may be stored once no entry before its last one is
-- pending outside it, but for those that wait to retry. Returns nothing then;
-- or 'again' if the caller is to read its own history; or else a text that
-- changes whenever those ahead make progress. With `take`, the caller gets
-- their entries. One that is `searching` for a bad entry is making progress.
local me, first, last, size, take, searching = unpack(ARGV)
local blocker

for _, holding in ipairs(redis.call('XPENDING', stream, GROUP)[4] or {}) do
    local consumer, held = holding[1], tonumber(holding[2])
    local function pending(to, most)
        return redis.call('XPENDING', stream, GROUP, '-', to, most, consumer)
    end

    if consumer == me then
        if #pending('(' .. first, 1) > 0 or held > tonumber(size)
            and #pending(last, size + 1) > tonumber(size) then
            return 'again'
        end
    elseif consumer ~= PARKED then
        for _, entry in ipairs(pending(last, take == '1' and 10000 or 1)) do
            local id = entry[1]
            if redis.call('ZSCORE', retry, id) then
                assign(id, PARKED)
            elseif take == '1' and not assign(id, me) then
                count('lost', 1)
            end
            if not blocker or id_less(id, blocker) then
                blocker = id
            end
        end
    end
end
if blocker then
    return take == '1' and 'again' or blocker .. ' ' .. figure('searches')
end
count('searches', searching)
