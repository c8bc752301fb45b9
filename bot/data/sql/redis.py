"""Redis: one command, whose reply becomes rows. A key is measured before it is read whole."""

import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import redis

from bot.data.sql.driver import CONNECT_SECONDS, Driver, Number, Row, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.hiding.redis_values import RedisMask
from bot.data.sql.redis_gate import MAX_ITEMS, OWN, parse

MAX_STRING = 1_000_000
SCAN_PAGES = 100  # of MAX_ITEMS each

SIZES = {"GET": "STRLEN", "SMEMBERS": "SCARD", "LRANGE": "LLEN"}  # what measures a key before it is read
SIZES |= {"HGETALL": "HLEN", "HKEYS": "HLEN", "ZRANGE": "ZCARD", "ZREVRANGE": "ZCARD"}
PAIRED = ("HGETALL", "HSCAN", "ZSCAN", "MEMORY STATS", "XINFO STREAM", "CONFIG GET")
VALUES = ("GET", "LINDEX", "LRANGE", "SMEMBERS", "SSCAN", "ZRANGE", "ZREVRANGE")  # these give what a key holds
CLIENT_NAME = "pocketops"


class Connection(Driver):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.mask = RedisMask(HidingRules(show=target["show"]))
        self.db = _connection(target["options"], target["seconds"])
        try:
            self.db.connect()
        except redis.TimeoutError:
            if isinstance(self.db, redis.SSLConnection):  # a server without TLS does not answer its greeting
                raise ConnectionError("no answer to a TLS handshake.") from None
            raise
        with suppress(redis.ResponseError):  # unlike CLIENT SETNAME it needs no right, but Redis 5 lacks it
            self.fetch("HELLO", "2", "SETNAME", CLIENT_NAME)

    def read(self, sql: str, limit: int) -> Generator[Row]:
        name, arguments = parse(sql)
        if name in SIZES:
            self._check_size(name, *arguments)
        if name == "SLOWLOG GET":
            yield from self._slow_log(int(arguments[0]) if arguments else 10)
        elif name == "INFO":
            yield from self._info(arguments)
        elif name in PAIRED or "WITHSCORES" in map(str.upper, arguments[3:]):
            yield ["name", "value"]
            yield from self._pairs(name, arguments)
        else:
            yield ["value"]
            for item in self._items(name, arguments):
                yield [_cell(self._masked(name, arguments, item))]

    def fetch(self, sql: str, *values: str) -> Any:
        self.db.send_command(sql, *values)
        return self.db.read_response()

    def inspect(self) -> str:
        self.fetch("DBSIZE")
        return ""

    def close(self) -> None:
        self.db.disconnect()

    def _slow_log(self, count: int) -> Iterator[Row]:
        if self.target["held"]:
            raise QueryRefused("the slow log covers every database of the server, and this person may read only some.")
        # All of it is read, or the entries for the bot's own keys could take the places that were asked for.
        entries = [entry for entry in self.fetch("SLOWLOG GET", str(MAX_ITEMS)) if OWN not in str(entry)]
        yield ["id", "unix_time", "microseconds", "command", "client"]
        for number, moment, microseconds, command, client, client_name, *_ in entries[:count]:
            if client_name == CLIENT_NAME.encode():
                client += b" (the bot's own query)"
            yield list(map(_cell, [number, moment, microseconds, self.mask.command(command), client]))

    def _info(self, arguments: list[str]) -> Iterator[Row]:
        text = self.fetch("INFO", *arguments).decode(errors="replace").replace("\r", "")
        yield ["section", "values"]
        for section in re.split(r"(?m)^# ", text)[1:]:
            title, _, values = section.strip().partition("\n")
            yield [title, values]

    def _pairs(self, name: str, arguments: list[str]) -> Iterator[Row]:
        key = arguments[0] if arguments and name != "CONFIG GET" else ""
        items = self._items(name, arguments)
        for label, value in zip(items, items, strict=True):
            if name.startswith("Z"):  # a member and its score
                yield [_cell(self.mask.value(key, label)), _cell(value)]
            else:
                yield list(map(_cell, self.mask.pairs(key, [label, value])))

    def _items(self, name: str, arguments: list[str]) -> Iterator[Any]:
        if name.endswith("SCAN"):
            return self._scan(name, arguments)
        reply = self.fetch(name, *arguments)
        if name == "CLIENT LIST":
            reply = reply.splitlines()
        return iter(reply if isinstance(reply, list) else [reply])

    def _masked(self, name: str, arguments: list[str], item: Any) -> Any:
        if name == "SCAN":
            return self.mask.key(item)
        if name == "HGET":
            return self.mask.field(arguments[0], arguments[1], item)
        if name in ("XRANGE", "XREVRANGE"):
            return self.mask.entry(arguments[0], item)
        if name in VALUES:
            return self.mask.value(arguments[0], item)
        return item

    def _check_size(self, name: str, key: str, first: str = "0", last: str = "-1", *_: str) -> None:
        size = len(range(self.fetch(SIZES[name], key))[int(first) : int(last) + 1 or None])
        most = MAX_STRING if name == "GET" else MAX_ITEMS
        unit = "bytes" if name == "GET" else "items"
        if size > most:
            raise QueryRefused(
                f"that is {size:,} {unit}, and at most {most:,} are read. Use a length, a range or a scan."
            )

    def _scan(self, name: str, arguments: list[str]) -> Iterator[bytes]:
        """Follows the cursor, since one empty page would look like no match."""
        if name in ("SSCAN", "ZSCAN") and len(arguments) > 2 and self.mask.is_secret_key(arguments[0]):
            raise QueryRefused("the members of this key are hidden, so it takes no pattern.")
        place = 0 if name == "SCAN" else 1  # of the cursor
        width = 2 if name in PAIRED else 1
        seen = set()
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
    host = options.get("host", "localhost")
    mode = options.get("sslmode", "disable")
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
