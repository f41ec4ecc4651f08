-- Moves these dead letters back to the stream, as they first came; `entry`
-- stays to say when that was. The copy is written first: a script that fails is
-- not rolled back.
local added = { attempts = true, error = true, history = true }
local moved = 0
for _, id in ipairs(ARGV) do
    local letter = redis.call('XRANGE', dead, id, id)[1]
    if letter then
        local fields = {}
        for i = 1, #letter[2], 2 do
            if not added[letter[2][i]] then
                fields[#fields + 1] = letter[2][i]
                fields[#fields + 1] = letter[2][i + 1]
            end
        end
        redis.call('XADD', stream, '*', unpack(fields))
        moved = moved + redis.call('XDEL', dead, id)
    end
end
return moved
