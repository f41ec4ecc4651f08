-- Whether any entry is unread, in flight, due, or waiting for an outage to end;
-- and why the store is down.
local ours = groups()
local busy = redis.call('XLEN', stream) > 0
if ours then
    busy = first_unread(ours) or redis.call('ZCOUNT', retry, 0, now_ms()) > 0
           or redis.call('ZCOUNT', failed, 1, 1) > 0
    for _, holding in ipairs(redis.call('XPENDING', stream, GROUP)[4] or {}) do
        busy = busy or holding[1] ~= PARKED
    end
end
return { busy and 1 or 0, redis.call('HGET', state, 'error') }
