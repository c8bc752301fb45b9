# The bot and its Redis. Settings come from .env, which also needs a password for Redis:
#   printf '\nREDIS_PASSWORD=%s\n' "$(openssl rand -hex 24)" >> .env
#   docker compose up -d --build
# Commands see the container. To let them see the machine, add docker-compose.host.yml.
services:
  bot:
    build: .
    env_file: .env
    environment:
      REDIS_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
      POCKETOPS_HOME: /data
      HOST_NAME: ${HOST_NAME:-pocketops} # a container's own name changes whenever it is recreated
      HEALTH_LISTEN: ${HEALTH_LISTEN:-9090} # for the image's health check
    volumes:
      - data:/data # with the keys to other hosts, in /data/hosts; docs/running.md says how to add one
    # For alerts, with ALERT_LISTEN=0.0.0.0:9095 in .env. Without 127.0.0.1, other machines can reach it too.
    # ports: ["127.0.0.1:9095:9095"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 15s
    logging: &logging
      driver: json-file
      options: { max-size: 10m, max-file: "3" }

  redis:
    image: redis:8-alpine
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?add REDIS_PASSWORD to .env. Make one with openssl rand -hex 24}
    # The password goes in on standard input, because any user of the host can read a command line.
    entrypoint:
      - sh
      - -c
      - |
        case $$REDISCLI_AUTH in *[!A-Za-z0-9._~-]*)
          echo "REDIS_PASSWORD goes into a URL: use only letters, digits and . _ ~ -" >&2; exit 1
        esac
        exec redis-server - --appendonly yes --maxmemory-policy noeviction "$$@" <<END
        requirepass $$REDISCLI_AUTH
        END
      - sh
    volumes:
      - redis:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 15s
    logging: *logging

volumes:
  data:
  redis:
