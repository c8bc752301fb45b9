-- Drops a series' oldest entries: those before a time, and those past a size in bytes or a share of its present size.
local series, sizes, oldest = ARGV[2], ARGV[3], tonumber(ARGV[4])
local room, share, overhead = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
pass_maxmemory()
local before = tonumber(call('HGET', sizes, series) or 0)
local size = before
room = math.min(room, size * share)
while true do
  local first = call('ZRANGE', series, 0, 0, 'WITHSCORES')
  if not first[1] then
    size = 0
    break
  end
  if size <= room and tonumber(first[2]) >= oldest then break end
  call('ZREMRANGEBYRANK', series, 0, 0)
  size = size - (#first[1] + math.floor(#first[1] / 4) + overhead)
end
if size ~= before then call('HSET', sizes, series, size) end
return before - size
