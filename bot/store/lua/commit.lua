-- Applies a batch, once. Expectations come before writes.
local once, mark, keep = ARGV[2], ARGV[3], ARGV[4]
if call('GET', once) == mark then return 1 end
local marked = false
for _, command in ipairs(commands(5)) do
  if command[1] == 'expect' then
    if tostring(call(unpack(command, 3)) or '') ~= command[2] then return 0 end
  else
    -- A full Redis refuses only a script's first write, and only one that adds data.
    marked = marked or call('SET', once, mark, 'EX', keep)
    if command[1] == 'wake' then
      wake(command[2])
    elseif command[1] == 'release' then
      release(command[2])
    else
      call(unpack(command))
    end
  end
end
return 1
