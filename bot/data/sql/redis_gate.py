"""The Redis commands that may run: reads, none of which can hold the server for long."""

import re
import shlex
from typing import NamedTuple

from bot.data.sql.gate import QueryRefused

OWN = "pocketops:"  # how the keys of any Pocketops begin
MAX_ITEMS = 1000

# Each command, with its arguments as a pattern. _ is any word, # a whole number, and FEW one up to MAX_ITEMS.
READS = {
    "INFO": "( _)*",
    "DBSIZE, TIME, ROLE, LASTSAVE, CLIENT LIST, CLUSTER INFO, MEMORY STATS, LATENCY LATEST, SLOWLOG LEN": "",
    "CONFIG GET": "( _)+",
    "SLOWLOG GET": "( FEW)?",
    "TYPE, TTL, PTTL, EXISTS, STRLEN, LLEN, HLEN, SCARD, ZCARD, XLEN, MEMORY USAGE, OBJECT ENCODING": " _",
    "GET, HGETALL, HKEYS, SMEMBERS, XINFO STREAM, XINFO GROUPS": " _",
    "HGET, HEXISTS, SISMEMBER, ZSCORE, ZRANK, ZREVRANK, XPENDING, XINFO CONSUMERS": " _ _",
    "LINDEX": " _ #",
    "ZCOUNT": " _ _ _",
    "LRANGE, ZRANGE, ZREVRANGE": " _ # #( WITHSCORES)?",
    "XRANGE, XREVRANGE": " _ _ _ COUNT FEW",
    "SCAN": " #( (MATCH|COUNT|TYPE) _)*",
    "HSCAN, SSCAN, ZSCAN": " _ #( (MATCH|COUNT) _)*",
}
FORMS = {name: form for names, form in READS.items() for name in names.split(", ")}
GUIDE = f"This is Redis. Its `sql` is one of these commands: {', '.join(FORMS)}."


class RedisCommand(NamedTuple):
    name: str
    arguments: list[str]


def parse(text: str) -> RedisCommand:
    command = _split(text)
    form = FORMS[command.name]
    arguments = "".join(" " + word.upper().replace(" ", "_") for word in command.arguments)
    if not re.fullmatch(_pattern(form), arguments):
        raise QueryRefused(f"write it as: {command.name}{_usage(form)}")
    if any(word.startswith(OWN) for word in command.arguments):
        raise QueryRefused(f"keys that begin with {OWN} are the bot's own, and are never read.")
    return command


def _split(text: str) -> RedisCommand:
    text = text.strip().removesuffix(";")
    if "\n" in text:
        raise QueryRefused("send one command at a time.")
    try:
        words = shlex.split(text)
    except ValueError:
        raise QueryRefused("a quote is left open.") from None
    for length in (2, 1):  # a name is one word or two
        name = " ".join(words[:length]).upper()
        if name in FORMS:
            return RedisCommand(name, words[length:])
    raise QueryRefused(f"that is not an allowed read. {GUIDE}")


def _pattern(form: str) -> str:
    return form.replace("_", "[^ ]*").replace("#", "-?[0-9]{1,20}").replace("FEW", "([0-9]{1,3}|1000)")


def _usage(form: str) -> str:
    return form.replace("_", "<word>").replace("#", "<number>").replace("FEW", f"<0 to {MAX_ITEMS}>")
