"""Redis: one command, whose reply becomes rows. A key is measured before it is read whole."""

import re
from collections.abc import Generator, Iterator
from typing import Any

import redis

from bot.data.sql.driver import CONNECT_SECONDS, Driver, Number, Row
from bot.data.sql.gate import Refused
from bot.data.sql.redis_gate import MAX_ITEMS, OWN, parse

MAX_STRING = 1_000_000
SCAN_PAGES = 100  # of MAX_ITEMS each

SIZES = {"GET": "STRLEN", "SMEMBERS": "SCARD", "LRANGE": "LLEN"}  # what measures a key before it is read
SIZES |= {"HGETALL": "HLEN", "HKEYS": "HLEN", "ZRANGE": "ZCARD", "ZREVRANGE": "ZCARD"}
PAIRED = ("HGETALL", "HSCAN", "ZSCAN", "MEMORY STATS", "XINFO STREAM")


class Connection(Driver):
    def __init__(self, options: dict[str, str], seconds: float) -> None:
        super().__init__()
        self.db = _connection(options, seconds)
        self.db.connect()

    def read(self, sql: str, limit: int) -> Generator[Row]:
        name, arguments = parse(sql)
        if name in SIZES:
            self._check_size(name, *arguments)
        if name == "SLOWLOG GET":  # all of it, or the bot's own entries could take the places that were asked for
            entries = [entry for entry in self.fetch(name, str(MAX_ITEMS)) if OWN not in str(entry)]
            yield ["id", "unix_time", "microseconds", "command", "client"]
            yield from (list(map(_cell, entry[:5])) for entry in entries[: int(arguments[0]) if arguments else 10])
            return
        reply: Any = self._scan(name, arguments) if name.endswith("SCAN") else self.fetch(name, *arguments)
        if name == "INFO":
            yield ["section", "values"]
            sections = re.split(r"(?m)^# ", str(_cell(reply)).replace("\r", ""))[1:]
            yield from (list(section.strip().partition("\n")[::2]) for section in sections)
        elif name in PAIRED or "WITHSCORES" in map(str.upper, arguments[3:]):
            yield ["name", "value"]
            items = map(_cell, reply)
            yield from map(list, zip(items, items, strict=True))
        else:
            yield ["value"]
            if name == "CLIENT LIST":
                reply = reply.splitlines()
            yield from ([_cell(item)] for item in (reply if isinstance(reply, list | Iterator) else [reply]))

    def fetch(self, sql: str, *values: str) -> Any:
        self.db.send_command(sql, *values)
        return self.db.read_response()

    def inspect(self) -> str:
        self.fetch("DBSIZE")
        return ""

    def close(self) -> None:
        self.db.disconnect()

    def _check_size(self, name: str, key: str, first: str = "0", last: str = "-1", *_: str) -> None:
        size = len(range(self.fetch(SIZES[name], key))[int(first) : int(last) + 1 or None])
        most, unit = (MAX_STRING, "bytes") if name == "GET" else (MAX_ITEMS, "items")
        if size > most:
            raise Refused(f"that is {size:,} {unit}, and at most {most:,} are read. Use a length, a range or a scan.")

    def _scan(self, name: str, arguments: list[str]) -> Iterator[bytes]:
        """Follows the cursor, since one empty page would look like no match."""
        place, width, seen = (0 if name == "SCAN" else 1), (2 if name in PAIRED else 1), set()
        for _ in range(SCAN_PAGES):
            cursor, items = self.fetch(name, *arguments, "COUNT", str(MAX_ITEMS))  # the last COUNT wins
            for at in range(0, len(items), width):
                if items[at] not in seen and not items[at].startswith(OWN.encode()):
                    seen.add(items[at])
                    yield from items[at : at + width]
            if cursor == b"0":
                return
            arguments[place] = cursor.decode()
        self.remarks["sql_scan_unfinished"] = arguments[place]


def _connection(options: dict[str, str], seconds: float) -> Any:
    host, mode = options.get("host", "localhost"), options.get("sslmode", "disable")
    given: dict[str, Any] = {"username": options.get("user"), "password": options.get("password"), "protocol": 2}
    given |= {"db": int(options.get("dbname", 0)), "socket_timeout": seconds, "socket_connect_timeout": CONNECT_SECONDS}
    if host.startswith("/"):
        return redis.UnixDomainSocketConnection(path=host, **given)  # type: ignore[no-untyped-call, abstract]
    given |= {"host": host, "port": int(options.get("port", 6379))}
    if mode == "disable":
        return redis.Connection(**given)  # type: ignore[no-untyped-call]
    authority = options.get("sslrootcert")
    return redis.SSLConnection(
        ssl_cert_reqs="required" if authority or mode.startswith("verify") else "none",
        ssl_check_hostname=mode == "verify-full",
        ssl_ca_certs=None if authority == "system" else authority,
        ssl_certfile=options.get("sslcert"),
        ssl_keyfile=options.get("sslkey"),
        ssl_password=options.get("sslpassword"),
        **given,
    )


def _cell(value: Any) -> str | bytes | None:
    if isinstance(value, list):
        return " ".join(f"[{_cell(item)!s}]" if isinstance(item, list) else str(_cell(item)) for item in value)
    if not isinstance(value, bytes):
        return None if value is None else Number(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
