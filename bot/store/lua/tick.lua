-- A process's heartbeat. Returns the tokens of the leases it lost, and the tickets it took from dead workers.
local consumer, now, lease_ms = ARGV[2], ARGV[3], tonumber(ARGV[4])
pass_maxmemory()
redis.pcall('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM')

local lost = {}
for i = 5, #ARGV, 2 do
  local job, token = ARGV[i], ARGV[i + 1]
  if redis.call('HGET', leases, job) == token then
    redis.call('XCLAIM', stream, group, consumer, 0, redis.call('HGET', tickets, job), 'JUSTID')
  else
    lost[#lost + 1] = token
  end
end

for _, job in ipairs(call('ZRANGEBYSCORE', 'alarms', '-inf', now, 'LIMIT', 0, 100)) do
  call('ZREM', 'alarms', job)
  wake(job)
end

-- After Redis itself was away every ticket looks abandoned, so live workers get time to renew theirs.
if call('EXISTS', 'pulse') == 0 then call('SET', 'grace', 1, 'PX', lease_ms / 2) end
call('SET', 'pulse', 1, 'PX', lease_ms / 4)
local taken = {}
if call('EXISTS', 'grace') == 0 then
  for _, pending in ipairs(redis.call('XPENDING', stream, group, '-', '+', 10000)) do -- IDLE needs Redis 6.2
    local entry = pending[3] >= lease_ms and redis.call('XCLAIM', stream, group, consumer, lease_ms, pending[1])[1]
    if entry then
      redis.call('HDEL', leases, entry[2][2])
      taken[#taken + 1] = {entry[1], entry[2][2]}
    end
  end
end
return {lost, taken}
