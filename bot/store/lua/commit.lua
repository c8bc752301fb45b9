-- Applies a batch, once. Expectations come before writes.
local once, mark, keep, drains = ARGV[2], ARGV[3], ARGV[4], ARGV[5] == '1'
if call('GET', once) == mark then return 1 end
if drains then pass_maxmemory() end
local marked = false
for _, command in ipairs(commands(6)) do
  if command[1] == 'expect' then
    if tostring(call(unpack(command, 3)) or '') ~= command[2] then return 0 end
  else
    marked = marked or call('SET', once, mark, 'EX', keep)
    if command[1] == 'wake' then
      wake(command[2])
    elseif command[1] == 'release' then
      release(command[2])
    elseif command[1] == 'rename' then
      if call('EXISTS', command[2]) == 1 then call('RENAMENX', command[2], prefix .. command[3]) end
    else
      call(unpack(command))
    end
  end
end
return 1
