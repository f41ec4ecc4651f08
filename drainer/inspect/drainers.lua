#!lua flags=no-writes
-- Each drainer's last heartbeat, and its age by Redis's own clock.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local beats = redis.call('HGETALL', KEYS[1])
local drainers = {}
for i = 1, #beats, 2 do
    local at, said = beats[i + 1]:match('^(%d+) (.*)')
    if at then
        drainers[#drainers + 1] = { 'name', beats[i], 'said', said,
                                    'silent_ms', math.max(now - at, 0) }
    end
end
table.sort(drainers, function(a, b) return a[2] < b[2] end)
return { 'now_ms', now, 'drainers', drainers }
