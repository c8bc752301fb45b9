"""MySQL and MariaDB: a read-only session, with rows read one at a time."""

import os
import re
import ssl
from collections.abc import Generator
from typing import Any

import pymysql

from bot.sandbox import note
from bot.tools.sql import gate
from bot.tools.sql.driver import CONNECT_SECONDS, Number, Row, Server, blob, quoted

BIT, NUMBERS = 16, (1, 2, 3, 4, 5, 8, 9, 246)
# These modes change where a string ends, or bring in one that does.
QUOTING_MODES = {"NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL"}
FORBIDDEN = re.compile(
    r"load_file|get_lock|release_(all_)?locks?|(next|set)val|sys_(exec|eval|set|get)|set_firewall_mode|service_\w+_locks"
    r"|(group_replication|asynchronous_connection|keyring|audit_(log|api)|version_tokens|spider|mysql_firewall)_.*"
    r"|.*[\xc0-\u024f\u1e00-\u1eff].*"  # the server may ignore accents in a function's name
)
ADMIN = r"GRANT .*\b(ALL PRIVILEGES|SUPER|FILE|SHUTDOWN|CREATE USER|SYSTEM_VARIABLES_ADMIN)\b.* ON \*\.\* TO "


class Connection(Server):
    def __init__(self, options: dict[str, str], seconds: float) -> None:
        self.database, host = options.get("dbname"), options.get("host", "localhost")
        self.db = pymysql.connect(
            host=host,
            port=int(options.get("port", 3306)),
            unix_socket=host if host.startswith("/") else None,
            user=options.get("user"),
            password=options.get("password", "").encode(),
            database=self.database,
            conv={},  # every value stays the server's text
            connect_timeout=CONNECT_SECONDS,
            autocommit=None,
            program_name="pocketops",
            **_tls(options),
        )
        ((self.session, self.version, modes),) = self.fetch("select connection_id(), version(), @@sql_mode")
        modes = ",".join(mode for mode in modes.split(",") if mode not in QUOTING_MODES)
        deadline = f"max_execution_time = {int(seconds * 1000) + 1}"
        if "MariaDB" in self.version:
            deadline = f"max_statement_time = {seconds}, max_session_mem_used = {1 << 30}"
        self.fetch(f"set session sql_mode = '{modes}', lock_wait_timeout = {int(seconds / 2) + 1}, {deadline}")
        self.fetch("set session transaction read only")  # on the transaction alone, it would let DDL through
        self.fetch("start transaction read only")

    def read(self, sql: str, limit: int) -> Generator[Row]:
        gate.check(sql, "mysql", FORBIDDEN.fullmatch)
        self.fetch(f"set session sql_select_limit = {limit}")
        note(self.session)
        self.cursor = cursor = self.db.cursor(pymysql.cursors.SSCursor)  # kept, since dropping it reads all its rows
        cursor.execute(sql)
        columns = cursor.description or ()
        yield [column[0] for column in columns]
        kinds = [column[1] for column in columns]
        for row in iter(cursor.fetchone, None):
            yield list(map(_cell, row, kinds))
        note(None)

    def is_admin(self) -> bool:
        return any(re.match(ADMIN, grant) for (grant,) in self.fetch("show grants"))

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
        cursor.execute(sql, values or None)
        return [[v.decode() if isinstance(v, bytes) else v for v in row] for row in cursor.fetchall()]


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


def _cell(value: str | bytes | None, kind: int) -> str | None:
    if isinstance(value, bytes):
        return Number(int.from_bytes(value)) if kind == BIT else blob(len(value))
    zero_filled = value and re.match(r"0\d", value)
    return Number(value) if value and kind in NUMBERS and not zero_filled else value
