-- Says what has become of the entries of these events, which keep places:
-- 'waiting', 'dead', 'gone', or 'unknown' if `places` does not have it; or
-- 'elsewhere' if the queue is not drained from this Redis. It may stop early,
-- to keep Redis free.
local ours = groups()
local states, bytes = {}, 0

local function exists(key, id)
    local entry = read(key, id)
    bytes = bytes + (entry and size_of(entry) or 0)
    return entry
end

local function state_at(id)
    if not id then
        return ours and 'unknown' or 'elsewhere'
    elseif id:find('^dead ') then
        return exists(dead, id:sub(6)) and 'dead' or 'gone'
    elseif ours and not id_less(ours['last-delivered-id'], id)
        and not owner(id) then
        finish({ id }) -- acknowledged by hand
        return 'gone'
    end
    return exists(stream, id) and 'waiting' or 'gone'
end

for _, event in ipairs(ARGV) do
    states[#states + 1] = state_at(redis.call('HGET', places, event))
    if bytes > BYTES_MAX then
        break
    end
end
return states
