"""The Redis commands that may run: reads, none of which can hold the server for long."""

import re
import shlex

from bot.data.sql.gate import Refused

OWN = "pocketops:"  # how the keys of any Pocketops begin
MAX_ITEMS = 1000

# Each command, with its arguments as a pattern. _ is any word, # a whole number, and FEW one up to MAX_ITEMS.
READS = {
    "INFO": "( _)*",
    "DBSIZE, TIME, ROLE, LASTSAVE, CLIENT LIST, CLUSTER INFO, MEMORY STATS, LATENCY LATEST, SLOWLOG LEN": "",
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


def parse(command: str) -> tuple[str, list[str]]:
    command = command.strip().removesuffix(";")
    if "\n" in command:
        raise Refused("send one command at a time.")
    try:
        words = shlex.split(command)
    except ValueError:
        raise Refused("a quote is left open.") from None
    length = 2 if " ".join(words[:2]).upper() in FORMS else 1
    name, arguments = " ".join(words[:length]).upper(), words[length:]
    if name not in FORMS:
        raise Refused(f"that is not an allowed read. {GUIDE}")
    pattern = FORMS[name].replace("_", "[^ ]*").replace("#", "-?[0-9]{1,20}").replace("FEW", "([0-9]{1,3}|1000)")
    if not re.fullmatch(pattern, "".join(" " + word.upper().replace(" ", "_") for word in arguments)):
        usage = FORMS[name].replace("_", "<word>").replace("#", "<number>").replace("FEW", f"<0 to {MAX_ITEMS}>")
        raise Refused(f"write it as: {name}{usage}")
    if any(word.startswith(OWN) for word in arguments):
        raise Refused(f"keys that begin with {OWN} are the bot's own, and are never read.")
    return name, arguments
