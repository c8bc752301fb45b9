"""A host that gives the recorder whatever a test or a benchmark wants, and samples like a busy server's."""

import random
import time

from bot.outpost.protocol import Response

PROGRAMS = [
    ("gunicorn", "shop.service", "/srv/shop/venv/bin/python3 /srv/shop/venv/bin/gunicorn shop.wsgi -w 8 -b :8000"),
    ("postgres", "postgresql@15-main.service", "postgres: 15/main: shop shop 10.0.0.5(51234) SELECT"),
    ("nginx", "nginx.service", "nginx: worker process"),
    ("java", "search.service", "/usr/bin/java -Xms4g -Xmx4g -XX:+UseG1GC -cp /opt/search/lib/* org.example.Search"),
    ("redis-server", "redis-server.service", "/usr/bin/redis-server 127.0.0.1:6379"),
    ("celery", "worker.service", "/srv/shop/venv/bin/python3 -m celery -A shop worker --concurrency 4 -Q mail,images"),
    ("node", "container front", "node /app/server.js --port 3000"),
    ("systemd-journal", "systemd-journald.service", "/lib/systemd/systemd-journald"),
]


def busy_sample(chance=random, **fields):
    def percent(most):
        return round(chance.uniform(most / 2, most), 1)

    def count(most):
        return chance.randrange(most // 2, most)

    processes = [
        {"pid": count(99999), "name": name, "unit": unit, "line": line, "user": name}
        | {"cpu": percent(30), "memory": count(10**9), "io": count(10**6)}
        for name, unit, line in PROGRAMS
    ]
    filesystems = [
        {"mount": mount, "used": 10**10 + count(10**7), "free": 10**11 - count(10**7)}
        | {"inodes_used": 10**5 + count(100), "inodes_free": 10**7 - count(100)}
        for mount in ("/", "/boot", "/run", "/var/lib/postgresql")
    ]
    shares = ("cpu", "iowait", "steal", "memory", "swap", "cpu_pressure", "io_pressure", "disk_busy", "conntrack")
    sample = {name: percent(6) for name in shares} | {"load": percent(1), "memory_pressure": percent(1)}
    sample |= {name: count(10**6) for name in ("disk_read", "disk_write", "net_in", "net_out", "uptime")}
    sample |= {"boot_id": "5f2c9a01", "cores": 8, "memory_total": 16 << 30, "oom_kills": 0, "ports": [22, 80, 5432]}
    return sample | {"processes": processes, "filesystems": filesystems} | fields


def survey(**parts):
    sent = {name: {"digest": str(hash(str(part)))} | part for name, part in parts.items()}
    return {"parts": sent, "events": [], "events_until": None, "unseen": [], "map": {}}


class PlayedHost:
    def __init__(self, name="web1"):
        self.name = name
        self.requests = []
        self.reply = None  # a Response, an exception, or fields of the next replies
        self.ahead = 0

    async def ask(self, request, context):
        self.requests.append(request)
        if isinstance(self.reply, Exception):
            raise self.reply
        if isinstance(self.reply, Response):
            return self.reply
        now = time.time() + self.ahead
        return Response("done", data={"received": now, "replied": now, "sample": busy_sample()} | (self.reply or {}))
