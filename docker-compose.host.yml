# Lets commands look at a Linux host: its processes, ports, logs and disks.
#   docker compose -f docker-compose.yml -f docker-compose.host.yml up -d --build
# The bot stays an ordinary user with no capabilities. It can see every process's command line, so keep passwords
# off those. Keep .env at mode 0600, and never add /host itself to COMMAND_ROOTS: name the folders under it.
services:
  bot:
    pid: host
    network_mode: host
    group_add: ["4"] # adm, which may read the logs on Debian and Ubuntu
    environment:
      # The name "redis" does not resolve on the host's network. A socket saves publishing a port.
      REDIS_URL: unix://:${REDIS_PASSWORD}@/run/redis/redis.sock
      HEALTH_LISTEN: ${HEALTH_LISTEN:-19090} # now a port of the host, where Prometheus often has 9090
    volumes:
      - socket:/run/redis
      - /var/log:/var/log:ro
      - /:/host:ro,rslave # for df and du

  redis:
    command: [--unixsocket, /run/redis/redis.sock, --unixsocketperm, "666"]
    volumes:
      - socket:/run/redis

volumes:
  socket:
    driver_opts: { type: tmpfs, device: tmpfs, o: "size=1m,mode=1777" }
