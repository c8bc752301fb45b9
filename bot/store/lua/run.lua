local replies = {}
for i, command in ipairs(commands(2)) do
  replies[i] = call(unpack(command))
end
return replies
