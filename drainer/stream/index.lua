-- Fills in `places` from a page of dead letters, or of the stream. Each is
-- given by its event's id, its own, and whether it is wanted even if unread.
local letters, ours = ARGV[1] == '1', groups()
for i = 2, #ARGV, 3 do
    local event, id, wanted = unpack(ARGV, i, i + 2)
    if letters and read(dead, id) then
        redis.call('HSETNX', places, event, 'dead ' .. id)
    elseif not letters and (wanted == '1' or ours and owner(id)) then
        redis.call('HSETNX', places, event, id)
    end
end
