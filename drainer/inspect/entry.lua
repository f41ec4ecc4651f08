-- Where one entry of the stream stands.
local id = ARGV[1]
local ours = groups()
local holder = ours and owner(id)
local due = redis.call('ZSCORE', retry, id)
return {
    'read', ours and not id_less(ours['last-delivered-id'], id) and 1 or 0,
    'holder', holder ~= PARKED and holder or false,
    'retry_at_ms', due and tonumber(due) or false,
    'attempts', tonumber(redis.call('HGET', attempts, id) or 0),
    'history', redis.call('HGET', history, id),
}
