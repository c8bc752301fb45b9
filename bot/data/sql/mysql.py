"""MySQL and MariaDB: a read-only session, with rows read one at a time."""

import os
import re
import ssl
from collections.abc import Generator
from contextlib import suppress
from fnmatch import filter as matching
from itertools import islice
from typing import Any

import pymysql
from pymysql.constants import ER, FLAG

from bot.data.sql import gate, locks, zones
from bot.data.sql.driver import CONNECT_SECONDS, OWN_MARK, Moment, Number, Row, ServerDriver, Target, mentions, quoted
from bot.data.sql.hiding.cells import masked_status
from bot.sandbox import note

# The codes of types
BIT = 16
NUMBERS = (1, 2, 3, 4, 5, 8, 9, 246)
MOMENTS = (7, 10, 12)

PLANS = ("explain", "describe", "desc", "analyze")
CHARSETS = ("character_set_client", "character_set_connection", "character_set_results", "collation_connection")
DEPRECATED = ("1287", "1681")  # warnings that say nothing of the values
SKIPPED = ("1205", "1684")  # warnings for a table that was left out because it is locked
SPARE_ROWS = 1000  # read past the limit, since the warnings come after the last row
# These modes change where a string ends, or bring in one that does.
QUOTING_MODES = {"NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL"}
FORBIDDEN = re.compile(
    r"load_file|get_lock|release_(all_)?locks?|(next|set)val|sys_(exec|eval|set|get)|set_firewall_mode|service_\w+_locks"
    r"|(group_replication|asynchronous_connection|keyring|audit_(log|api)|version_tokens|spider|mysql_firewall)_.*"
    r"|.*[\xc0-\u024f\u1e00-\u1eff].*"  # the server may ignore accents in a function's name
)
ADMIN = r"GRANT .*\b(ALL PRIVILEGES|SUPER|FILE|SHUTDOWN|CREATE USER|SYSTEM_VARIABLES_ADMIN)\b.* ON \*\.\* TO "
SEES_SESSIONS = r"GRANT .*\b(ALL PRIVILEGES|PROCESS)\b.* ON \*\.\* TO "


class TableLocked(Exception):
    """MySQL left a table out of its answer, so nothing is known of its columns."""


class Connection(ServerDriver):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        options = target["options"]
        seconds = target["seconds"]
        self.database = options.get("dbname")
        self._has_warnings = False  # of the latest fetch
        self.db = _connect(options)
        self.lock_seconds = max(1, int(seconds / 2))
        ((self.session, self.version, modes),) = self.fetch("select connection_id(), version(), @@sql_mode")
        settings: dict[str, object] = {
            "sql_mode": repr(",".join(mode for mode in modes.split(",") if mode not in QUOTING_MODES)),
            "lock_wait_timeout": self.lock_seconds,
            "innodb_lock_wait_timeout": self.lock_seconds,
            "group_concat_max_len": 1 << 20,  # MariaDB's default. MySQL's is 1,024
        }
        if "MariaDB" in self.version:
            settings |= {"max_statement_time": seconds, "max_session_mem_used": 1 << 30}
        else:
            settings["max_execution_time"] = int(seconds * 1000) + 1
        self.fetch("set session " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
        self.changed = [*settings, "sql_select_limit", "tx_read_only", "transaction_read_only", *CHARSETS]
        self.fixed_offset = ""  # what stands in for a zone with summer time that the server does not know
        if "timezone" in options:
            self.set_zone(options["timezone"])
        try:
            self.fetch("set session transaction read only")  # on the transaction alone, it would let DDL through
            self.fetch("start transaction read only")
        except pymysql.Error as error:
            if error.args[0] != ER.NOT_SUPPORTED_YET or "TiDB" not in self.version:
                raise
            self.fetch("start transaction")  # TiDB has no such mode, nor stored functions that could write

    def check(self, sql: str) -> None:
        gate.check(sql, "mysql", self.has_effects)

    def has_effects(self, function: str) -> bool:
        return bool(FORBIDDEN.fullmatch(function))

    def read(self, sql: str, limit: int) -> Generator[Row]:
        self.check(sql)
        first_word = gate.tokens(sql, "mysql")[0].text
        if first_word not in PLANS:  # which the limit would change
            self.fetch(f"set session sql_select_limit = {limit}")
        self._mark_own_session(sql)
        note(self.session)
        cursor = self.db.cursor(pymysql.cursors.SSCursor)
        self.cursor = cursor  # kept, since dropping it reads all its rows
        cursor.execute(f"{OWN_MARK} {sql}")
        fields = cursor._result.fields if cursor.description else []  # type: ignore[attr-defined]
        yield [field.name for field in fields]
        rows = iter(cursor.fetchone, None)
        with suppress(GeneratorExit):
            for row in rows:
                cells = list(map(self._cell, row, fields))
                yield masked_status(cells) if first_word == "show" else cells
        if sum(1 for _ in islice(rows, SPARE_ROWS)) < SPARE_ROWS:
            note(None)
            if cursor.warning_count:
                self._mark_warnings()

    def may_read(self, schema: str) -> bool:
        """Whether the person who asks may see this database of the server."""
        return not self.target["schemas"] or schema in self.target["schemas"]

    def set_zone(self, zone: str) -> bool:
        self.changed.append("time_zone")
        try:
            self.fetch("set session time_zone = %s", zone)
        except pymysql.Error:  # a stock server knows no zone by name
            self.fetch("set session time_zone = %s", zones.offset(zone))
            if zones.shifts(zone):
                self.fixed_offset = zones.offset(zone)
        return not self.fixed_offset

    def gave_up_on_a_lock(self, error: Exception) -> bool:
        if isinstance(error, pymysql.Error):
            return error.args[:1] == (ER.LOCK_WAIT_TIMEOUT,)
        return isinstance(error, TableLocked)

    def lock_holders(self) -> str:
        self._fetch_if_able("set session time_zone = 'SYSTEM'")  # in which InnoDB gives a transaction's start
        return locks.on_mysql(self._fetch_if_able, self.tables, self.lock_seconds, with_queries=not self.target["held"])

    def is_admin(self) -> bool:
        return self._has(ADMIN)

    def reader_statements(self) -> str:
        database = quoted(self.database or "your_database", "`")
        return (
            "CREATE USER pocketops@'%' IDENTIFIED BY 'choose-a-password';\n"
            f"GRANT SELECT, SHOW VIEW ON {database}.* TO pocketops@'%';\n"
            "GRANT PROCESS ON *.* TO pocketops@'%';\n"
            "GRANT SELECT ON performance_schema.* TO pocketops@'%';\n"
            "GRANT SELECT, EXECUTE ON sys.* TO pocketops@'%';"
        )

    def end(self, session: str) -> None:
        self.fetch(f"kill {int(session)}")

    def close(self) -> None:
        self.db.close()

    def fetch(self, sql: str, *values: str) -> list[Any]:
        cursor = self.db.cursor()
        cursor.execute(f"{OWN_MARK} {sql}", values or None)
        self._has_warnings = bool(cursor.warning_count)
        return [list(map(_decoded, row)) for row in cursor.fetchall()]

    def fetch_whole(self, sql: str, *values: str) -> list[Any]:
        rows = self.fetch(sql, *values)
        if self._has_warnings and any(code in SKIPPED for _, code, _ in self.fetch("show warnings")):
            raise TableLocked
        return rows

    def _fetch_if_able(self, sql: str, *values: str) -> list[Any]:
        try:
            return self.fetch(sql, *values)
        except pymysql.Error:
            return []

    def _has(self, rights: str) -> bool:
        return any(re.match(rights, grant) for (grant,) in self.fetch("show grants"))

    def _mark_own_session(self, sql: str) -> None:
        if self.fixed_offset:
            self.remarks["sql_fixed_offset"] = self.fixed_offset
        sql = " ".join(sql.lower().split())
        names = mentions(" ".join(re.findall(r"@@(?:session\.|local\.)?(\w+)", sql)), self.changed)
        like = re.search(r"\bshow (?:session |local )?variables like ['\"]([\w%]+)['\"]", sql)
        if like:
            names = matching(self.changed, like[1].replace("%", "*").replace("_", "?"))
        elif re.search(r"\bshow (session |local )?variables|session_variables", sql):
            names = mentions(sql, self.changed) or self.changed
        if names:
            self.remarks["sql_own_variables"] = ", ".join(names)
        if re.search(r"\bshow (session |local )?status\b|\bsession_status\b", sql):
            self.remarks["sql_own_status"] = "SHOW GLOBAL STATUS"
        if mentions(sql, ["slow_log", "general_log"]):
            self.remarks["sql_own_queries"] = OWN_MARK
        if re.search(r"events_statements_|statement_analysis|statements_with_", sql):
            self.remarks["sql_own_digests"] = OWN_MARK
        if mentions(sql, ["processlist"]):
            if not mentions(sql, ["connection_id"]):
                self.remarks["sql_own_session"] = f"id <> connection_id() ({self.session})"
            if not self._has(SEES_SESSIONS):
                self.remarks["sql_other_sessions"] = "PROCESS"

    def _mark_warnings(self) -> None:
        given = [
            text for level, code, text in self.fetch("show warnings") if level != "Note" and code not in DEPRECATED
        ]
        found = list(dict.fromkeys(given))
        if len(found) > 3:
            found = [*found[:3], "…"]
        if found:
            self.remarks["sql_warnings"] = "; ".join(found)

    def _cell(self, value: str | bytes | None, field: Any) -> str | bytes | None:
        if not isinstance(value, str):
            return Number(self._bits(value, field)) if value and field.type_code == BIT else value
        if field.type_code in NUMBERS and not re.match(r"0\d", value):  # ZEROFILL makes it a code
            return Number(value)
        return Moment(value) if field.type_code in MOMENTS else value

    def _bits(self, value: bytes, field: Any) -> int:
        """A stored BIT comes as its bytes. A computed one may come as digits, and nothing says so for sure."""
        raw = int.from_bytes(value)
        if not value.isdigit():
            return raw
        if len(value) != (field.length + 7) // 8 or raw >> field.length:
            return int(value)
        if not field.db or field.flags & FLAG.BINARY:
            self.remarks["sql_unsure_bits"] = field.name
        return int(value) if field.flags & FLAG.BINARY else raw


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _connect(options: dict[str, str]) -> "pymysql.Connection[Any]":
    host = options.get("host", "localhost")
    try:
        return pymysql.connect(
            host=host,
            port=int(options.get("port", 3306)),
            unix_socket=host if host.startswith("/") else None,
            user=options.get("user"),
            password=options.get("password", "").encode(),
            database=options.get("dbname"),
            conv={},  # every value stays the server's text
            connect_timeout=CONNECT_SECONDS,
            autocommit=None,
            program_name="pocketops",
            **_tls(options),
        )
    except RuntimeError as error:  # PyMySQL asks for a package, which is not the cure
        if "cryptography" not in str(error):
            raise
        raise ConnectionError("this account's password needs TLS or a socket. Use ssl=true") from None


def _tls(options: dict[str, str]) -> dict[str, Any]:
    """libpq's modes. As there, naming an authority has the server's certificate checked against it."""
    authority = options.get("sslrootcert")
    mode = options.get("sslmode", "require" if authority or "sslcert" in options else "prefer")
    verify = bool(authority) or mode.startswith("verify")
    if not verify:
        os.environ["SSL_CERT_FILE"] = os.devnull  # loading the system's authorities takes longer than most queries
    if mode == "disable" or (mode == "prefer" and not verify):
        return {"ssl_disabled": mode == "disable"}
    context = ssl.create_default_context(cafile=None if authority == "system" else authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL generates do not pass
    context.check_hostname = mode == "verify-full"
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if "sslcert" in options:
        context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
    if "sslcrl" in options:
        context.load_verify_locations(options["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    return {"ssl": context}
