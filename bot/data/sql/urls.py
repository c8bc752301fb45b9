"""Database URLs, as people paste them. No message here quotes a URL, since any part of it may be a password."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from bot.data.sql import zones
from bot.data.sql.engines import ENGINES

SCHEMES = {scheme: name for name, engine in ENGINES.items() for scheme in engine.schemes}
UNKNOWN = "must start with postgresql://, mysql://, redis:// or sqlite:///, or be the path of a SQLite file"
# Each mode, with the words for it. Of several in one URL, the one that comes last here wins.
TLS_MODES = {
    "disable": "disable disabled false 0",
    "prefer": "prefer preferred allow",
    "require": "require required",
    "verify": "true 1",  # as far as the authority allows; see tls.py
    "no-verify": "no-verify skip-verify accept_invalid_certs",
    "verify-ca": "verify-ca verify_ca",
    "verify-full": "verify-full verify_identity strict",
}
TLS_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
# libpq's names for the options, each with the names that other clients use (in lower case, without - or _).
OPTIONS = {
    "host": "socket unixsocket socketpath",
    "port": "",
    "user": "username",
    "password": "passwd",
    "dbname": "database db",
    "schema": "currentschema searchpath",
    "options": "",
    "timezone": "",
    "client_encoding": "",
    "target_session_attrs": "",
    "channel_binding": "",
    "sslmode": "ssl usessl tls sslaccept",
    "sslrootcert": "sslca sslcacerts",
    "sslcert": "sslcertfile",
    "sslkey": "sslkeyfile",
    "sslpassword": "",
    "sslcrl": "",
    "sslnegotiation": "",
}
VERIFY_FLAGS = {
    "sslverifycert": "verify-ca",
    "verifyservercertificate": "verify-ca",
    "sslverifyidentity": "verify-full",
}

# The account ends at the first @ that leaves a well-formed rest, so a password may hold @, /, ? or # unescaped.
_HOST = r"(?:\[[\da-fA-F:.]+\]|[\w.%-]*)(?::\d{1,5})?"
_SERVER = re.compile(
    rf"(?:(?P<user>[^:/]*)(?::(?P<password>.*?))?@)??(?P<hosts>{_HOST}(?:,{_HOST})*)"
    r"(?:/(?P<dbname>[^?@/]*)/?)?(?:\?(?P<query>(?:[\w.-]+=[^&]*(?:&|$))*))?"
)


@dataclass(frozen=True)
class DataSource:
    engine: str  # a key of ENGINES
    options: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)


def parse(url: str) -> DataSource:
    """Raises ValueError, with a message that follows the setting's name."""
    match = re.fullmatch(r"(?:jdbc:)?([a-z]\w*)(?:\+\w+)?:(//)?(.*)", url.strip(), re.I)
    if not match:
        if re.search(r"=|:.*@", url) and not os.path.exists(url):
            raise ValueError(UNKNOWN)
        return _file(url.strip())
    scheme, slashes, rest = match.groups()
    scheme = scheme.lower()
    if scheme in ("sqlite", "sqlite3", "file"):
        path = rest.partition("?")[0]
        if slashes and scheme != "file" and path.startswith("/"):
            # Some clients take sqlite:///a/b for a relative path and others for an absolute one.
            relative = path[1:]
            absolute = not os.path.exists(relative) and "/" in relative and not relative.startswith(("~", "."))
            path = path if absolute else relative
        return _file(path if os.path.exists(path) else unquote(path))
    if scheme not in SCHEMES or not slashes:
        raise ValueError(UNKNOWN)
    source = _server(SCHEMES[scheme], rest)
    if source.engine == "redis":
        _check_redis(scheme, source.options)
    return source


def _check_redis(scheme: str, options: dict[str, str]) -> None:
    if not options.get("dbname", "0").isdecimal():
        raise ValueError("must give Redis's database as a number, as in redis://host:6379/0")
    if "sslcrl" in options:
        raise ValueError("has sslcrl, which is not supported for Redis")
    if scheme == "rediss" or any(name in options for name in TLS_FILES):
        options.setdefault("sslmode", "verify-full")


def _file(path: str) -> DataSource:
    if not path or path.endswith(":memory:"):
        raise ValueError("must name a SQLite file")
    return DataSource("sqlite", {"path": os.path.realpath(os.path.expanduser(path))})


def _server(engine: str, rest: str) -> DataSource:
    match = _SERVER.fullmatch(rest)
    if not match:
        raise ValueError("must look like scheme://user:password@host:port/database?option=value")
    hosts = [re.split(r":(?=\d+$)", host) for host in match["hosts"].split(",")]
    raw = {name: match[name] or "" for name in ("user", "password", "dbname")}
    raw["host"] = ",".join(host.strip("[]") for host, *_ in hosts)
    raw["port"] = ",".join("".join(port) for _, *port in hosts)
    raw |= _options(match["query"] or "")
    options = {name: _decoded(value) for name, value in raw.items() if value}
    if not all(port.isdecimal() and 0 < int(port) < 65536 for port in options.get("port", "").split(",") if port):
        raise ValueError("has a port that is not between 1 and 65535")
    if zone := zones.parse(options.pop("timezone", "")):
        options["timezone"] = zone
    for name in TLS_FILES:
        if options.get(name, "system") != "system":
            options[name] = os.path.realpath(os.path.expanduser(options[name]))
            if not os.path.isfile(options[name]):
                raise ValueError(f"names a file for {name} that does not exist")
    passwords = {each.get(name, "") for each in (raw, options) for name in ("password", "sslpassword")}
    return DataSource(engine, options, tuple(sorted(passwords - {"", options.get("user"), options.get("dbname")})))


def _options(query: str) -> dict[str, str]:
    """Options for other clients' pools and character sets are dropped. One for TLS never is."""
    names = {alias: name for name, others in OPTIONS.items() for alias in (name.replace("_", ""), *others.split())}
    modes = {word: mode for mode, words in TLS_MODES.items() for word in words.split()}
    options = {}
    asked = []
    declines_verifying = False
    for pair in query.split("&"):
        key, _, value = pair.partition("=")
        key = re.sub("[-_]", "", key.lower())
        if names.get(key) == "sslmode" and value.lower() in modes:
            asked.append(modes[value.lower()])
        elif key in VERIFY_FLAGS and value.lower() not in ("false", "0", "no"):
            asked.append(VERIFY_FLAGS[key])
        elif key in VERIFY_FLAGS:
            declines_verifying = declines_verifying or VERIFY_FLAGS[key] == "verify-ca"
        elif key in names and names[key] != "sslmode":
            options[names[key]] = value
        elif re.search("ssl|tls|cert", key):
            known = "|".join(words.split()[0] for words in TLS_MODES.values())
            raise ValueError(f"has an unknown TLS option. Use {', '.join(TLS_FILES)} or sslmode={known}")
    mode = max(asked, key=list(TLS_MODES).index, default="")
    if declines_verifying and mode in ("require", "verify"):
        mode = "no-verify"
    return options | {"sslmode": mode}


def _decoded(text: str) -> str:
    """A % that starts no valid escape shows that the text was not escaped."""
    try:
        return text if re.search(r"%(?![\da-fA-F]{2})", text) else unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
