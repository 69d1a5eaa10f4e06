"""The Lua scripts for shops' keys. Redis runs each as one step, with nothing in between.

A lease is a short-lived key beside a shop's key. Whoever holds it may read the shop from SQL and
fill the key. A change deletes the lease, so a row that was read before the change is never cached.
"""

from shopql.data.cache.values import STALE_MARK

MAX_VALUE_BYTES = 2**17 + 2**14
"""A larger value counts as a miss, as many of them together would be too much to fetch. It allows
for 64 KiB of text in which JSON escapes every character, and for the names of the fields."""

NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""
"""Lua that sets `now` in milliseconds. By Redis's own clock, the hosts' clocks need not agree."""

# `expire_time` gives the expireTime of a value that is an envelope, and otherwise false. GET fails
# on a key of another type, so the scripts use pcall and a value may be an error, not a string.
# `replace` sets a key's value and keeps its TTL, or its lack of one.
_ENVELOPES = """
local function expire_time(value)
  if type(value) ~= 'string' or not value:find('"expireTime"', 1, true) then return false end
  local ok, json = pcall(cjson.decode, value)
  return ok and type(json) == 'table' and json.id == nil
    and type(json.expireTime) == 'number' and json.expireTime
end
local function replace(key, value)
  local ttl = redis.call('PTTL', key)
  if ttl > 0 then redis.call('SET', key, value, 'PX', ttl) else redis.call('SET', key, value) end
end
"""

LEASE_REFUSED, LEASE_TAKEN, LEASE_TAKEN_ON_ENVELOPE = 0, 1, 2

# KEYS: each shop's key, then its lease's. ARGV: the token, the lease's life, the time in ms, and
# optionally a value for each shop that is known to be of no use.
# Replies, for each shop, with its value if that can be used by now, or else with a number above.
# A value that is too large is not parsed, and only its start tells whether it is an envelope.
LEASE = f"""{_ENVELOPES}
local replies = {{}}
for i = 1, #KEYS, 2 do
  local length, reply, ends = redis.pcall('STRLEN', KEYS[i]), false, false
  if type(length) == 'number' and length > {MAX_VALUE_BYTES} then
    local start = redis.call('GETRANGE', KEYS[i], 0, 20)
    ends = (start:find('^{{%s*"data"') or start:find('^{{%s*"expireTime"')) and 0
  else
    reply = redis.pcall('GET', KEYS[i])
    ends = expire_time(reply)
  end
  local is_of_no_use = type(reply) ~= 'string' or reply == ARGV[3 + (i + 1) / 2]
  if is_of_no_use or (ends and ends <= tonumber(ARGV[3])) then
    if not redis.call('SET', KEYS[i + 1], ARGV[1], 'NX', 'PX', ARGV[2]) then
      reply = {LEASE_REFUSED}
    else
      reply = ends and {LEASE_TAKEN_ON_ENVELOPE} or {LEASE_TAKEN}
    end
  end
  replies[#replies + 1] = reply
end
return replies
"""

# KEYS: as above. ARGV: the token, then for each shop a value and one of these actions:
# - 'envelope' replaces the envelope that the key holds, and keeps its TTL or its lack of one.
# - 'lasting' sets the key with no TTL.
# - 'delete' removes the key, for an envelope whose row is gone.
# - 'nothing' only gives up the lease.
# - A TTL in ms sets the key, unless an envelope has arrived there since the lease was taken.
FILL = f"""{_ENVELOPES}
for i = 1, #KEYS, 2 do
  if redis.call('GET', KEYS[i + 1]) == ARGV[1] then
    local value, action = ARGV[i + 1], ARGV[i + 2]
    if action == 'envelope' then
      replace(KEYS[i], value)
    elseif action == 'lasting' then
      redis.call('SET', KEYS[i], value)
    elseif action == 'delete' then
      redis.call('DEL', KEYS[i])
    elseif action ~= 'nothing' and not expire_time(redis.pcall('GET', KEYS[i])) then
      redis.call('SET', KEYS[i], value, 'PX', action)
    end
    redis.call('DEL', KEYS[i + 1])
  end
end
"""

# KEYS: shops' keys. ARGV: the value to leave in each key that holds no envelope, or '' to delete
# those keys. Replies for each key with whether it now holds an envelope that is marked stale.
# An envelope is changed as text, because Lua's JSON would round the large numbers in it.
INVALIDATE = f"""{_ENVELOPES}
local replies = {{}}
for i, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  local ends = expire_time(value)
  replies[i] = (ends or ARGV[1] ~= '') and 1 or 0
  if ends then
    replace(key, (value:gsub('("expireTime"%s*:%s*)([-+.%deE]+)', function(name, number)
      if tonumber(number) == ends then return name .. '{STALE_MARK}' end
    end)))
  elseif ARGV[1] ~= '' then
    redis.call('SET', key, ARGV[1])
  else
    redis.call('UNLINK', key)
  end
end
return replies
"""

TOO_LARGE, NOT_A_STRING = 0, 1

# KEYS: shops' keys. It is MGET, but gives one of those two numbers in place of such a value.
INSPECT = f"""
local replies = {{}}
for i, key in ipairs(KEYS) do
  local length = redis.pcall('STRLEN', key)
  if type(length) == 'number' then
    replies[i] = length > {MAX_VALUE_BYTES} and {TOO_LARGE} or redis.call('GET', key)
  else
    replies[i] = {NOT_A_STRING}
  end
end
return replies
"""
