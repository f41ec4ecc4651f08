#!lua flags=no-writes
-- The commands that a drainer needs, and this user may not run on this key.
local key = KEYS[1]
local denied = {}
for call in ([[
    XREADGROUP GROUP g c STREAMS K >, XACK K g 0, XADD K * f v,
    XAUTOCLAIM K g c 0 0, XCLAIM K g c 0 0, XDEL K 0, XGROUP CREATE K g 0,
    XINFO GROUPS K, XLEN K, XPENDING K g, XRANGE K - +, XTRIM K MINID 0,
    HGET K f, HGETALL K, HMGET K f, HSET K f v, HSETNX K f v, HINCRBY K f 1,
    HDEL K f, SADD K m, SCARD K, SMEMBERS K, ZADD K 0 m, ZCARD K, ZCOUNT K 0 1,
    ZRANGE K 0 1, ZREM K m, ZSCORE K m, GET K, SET K v, DEL K, EXISTS K, TIME
]]):gmatch('[^,]+') do
    local words = {}
    for word in call:gmatch('%S+') do
        words[#words + 1] = word == 'K' and key or word
    end
    if not redis.acl_check_cmd(unpack(words)) then
        denied[#denied + 1] = '+' .. words[1]:lower()
    end
end
return table.concat(denied, ' ')
