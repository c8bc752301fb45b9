-- Takes a place in every rate window and returns 0, or returns the milliseconds to wait; -1 if the lease is lost.
local job, token, pause, gives_way_to = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
if redis.call('HGET', leases, job) ~= token then return -1 end
if call('EXISTS', gives_way_to) == 1 then return math.max(call('PTTL', pause), 30) end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local wait, windows = call('PTTL', pause), commands(6)
for _, window in ipairs(windows) do
  local key, most, span = unpack(window)
  local oldest = call('LINDEX', key, most - 1)
  if oldest then wait = math.max(wait, math.min(tonumber(span), oldest + span - now)) end
end
if wait > 0 then return wait end
pass_maxmemory()
local counted = {}
for _, window in ipairs(windows) do
  local key = window[1]
  if not counted[key] then
    counted[key] = call('LPUSH', key, now)
    call('LTRIM', key, 0, 39)
    call('EXPIRE', key, 70)
  end
end
return 0
