-- Turns a delivered ticket into a lease, unless it went to another worker meanwhile.
local consumer, ticket, job, token = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
if #redis.call('XPENDING', stream, group, ticket, ticket, 1, consumer) == 0 then return 0 end
pass_maxmemory()
redis.call('HSET', leases, job, token)
redis.call('SREM', again, job)
return 1
