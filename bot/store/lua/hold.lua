-- Takes or renews a role that one process has at a time.
local role, holder, ms = ARGV[2], ARGV[3], ARGV[4]
if (call('GET', role) or holder) ~= holder then return 0 end
pass_maxmemory()
call('SET', role, holder, 'PX', ms)
return 1
