-- Moves dead letters back to the stream, as they first came; `entry` stays to
-- say when that was. Each is given by its event's id, then its own. The copy is
-- written first: a script that fails is not rolled back.
local added = { attempts = true, error = true, history = true }
local moved = 0
local has_places = redis.call('EXISTS', places) == 1
for n = 1, #ARGV, 2 do
    local event, id = ARGV[n], ARGV[n + 1]
    local letter = read(dead, id)
    if letter then
        local fields = {}
        for i = 1, #letter[2], 2 do
            if not added[letter[2][i]] then
                fields[#fields + 1] = letter[2][i]
                fields[#fields + 1] = letter[2][i + 1]
            end
        end
        local entry = redis.call('XADD', stream, '*', unpack(fields))
        if has_places and redis.call('HGET', places, event) then
            redis.call('HSET', places, event, entry)
        end
        moved = moved + redis.call('XDEL', dead, id)
    end
end
return moved
