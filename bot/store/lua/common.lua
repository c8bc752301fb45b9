-- Stands before every script. ARGV[1] is the key prefix.
local prefix = ARGV[1]
local stream, group = prefix .. 'work', 'workers'
local tickets, leases, again = prefix .. 'tickets', prefix .. 'leases', prefix .. 'again'

local function call(name, key, ...)
  return redis.call(name, prefix .. key, ...)
end

-- A full Redis refuses only a script's first write, and only one that adds data. Whatever drains it starts with this.
local function pass_maxmemory()
  call('DEL', 'nothing')
end

-- Commands arrive flat, each after its length.
local function commands(from)
  local list = {}
  while from <= #ARGV do
    local last = from + tonumber(ARGV[from])
    list[#list + 1] = {unpack(ARGV, from + 1, last)}
    from = last + 1
  end
  return list
end

-- A job has at most one ticket in the stream, so at most one worker.
local function wake(job)
  if redis.call('HEXISTS', tickets, job) == 1 then
    redis.call('SADD', again, job)
  else
    redis.call('HSET', tickets, job, redis.call('XADD', stream, '*', 'job', job))
  end
end

local function release(job)
  local ticket = redis.call('HGET', tickets, job)
  if not ticket then return end
  redis.call('XACK', stream, group, ticket)
  redis.call('XDEL', stream, ticket)
  redis.call('HDEL', tickets, job)
  redis.call('HDEL', leases, job)
  if redis.call('SREM', again, job) == 1 then wake(job) end
end
