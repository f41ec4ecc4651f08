-- Lets others take at once what this consumer holds, or else removes it.
local me = ARGV[1]
if not groups() then
    return
end
local held = redis.call('XPENDING', stream, GROUP, '-', '+', 100000, me)
for _, entry in ipairs(held) do
    if not redis.call('XCLAIM', stream, GROUP, me, 0, entry[1], 'TIME', 1,
                      'JUSTID')[1] then
        count('lost', 1)
    end
end
if #held == 0 then
    redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, me)
end
