#!lua flags=allow-oom
-- Returns the database that this Redis drains into, which becomes the
-- caller's if there is none yet, or if the caller adopts it.
local identity, adopt = unpack(ARGV)
local bound = redis.call('GET', KEYS[1])
if not bound or adopt == '1' then
    redis.call('SET', KEYS[1], identity)
    return identity
end
return bound
