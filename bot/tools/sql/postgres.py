"""PostgreSQL: a read-only transaction that is never committed, and a cursor, which accepts only one query."""

import os
import re
import ssl
from collections.abc import Generator
from contextlib import closing
from itertools import chain, islice
from typing import Any, cast

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.types.string import StrDumperUnknown, TextLoader

from bot.sandbox import note
from bot.tools.sql import gate
from bot.tools.sql.driver import CONNECT_SECONDS, Number, Row, Server, blob

BYTEA, BOOLEAN, NUMBERS = 17, 16, (20, 21, 23, 26, 700, 701, 1700)

# Built-in and compiled functions with side effects are marked volatile. So are these, which have none.
HARMLESS = re.compile(
    r"random\w*|gen_random_\w+|uuid\w+|array_(sample|shuffle)|clock_timestamp|timeofday|system\w*|bernoulli"
    r"|current_query|txid_status|pgstat\w+|pg_(sleep\w*|\w+_size|\w*blocking_pids|lock_status|prepared_xact"
    r"|(is|get|current|last|control|partition|xact|stat_get)_\w+|stat_statements(_info)?|sequence_last_value"
    r"|ls_(wal|log|tmp|archive_status)dir|buffercache_(pages|summary|usage_counts)|notification_queue_usage"
    r"|\w+_actual_version|jit_available|hba_file_rules|freespace|visibility\w*)"
)
# The names at the end run SQL that is given as a string, yet are marked stable.
VOLATILE = """
select proname from pg_proc
where provolatile = 'v' and (pronamespace = 11 or prolang in (12, 13)) -- pg_catalog; internal or C
or proname in ('crosstab', 'crosstab2', 'crosstab3', 'crosstab4', 'connectby', 'xpath_table')
"""
ADMIN = """
select from pg_roles where pg_has_role(session_user, oid, 'member') and (rolsuper or rolcreaterole or rolname in (
  'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'rds_superuser', 'cloudsqlsuperuser'))
union all select from pg_proc where proname in ('pg_read_file', 'pg_read_binary_file', 'lo_import', 'lo_export')
  and pronamespace = 11 and has_function_privilege(oid, 'execute')
"""


class Connection(Server):
    def __init__(self, options: dict[str, str], seconds: float) -> None:
        as_text = AdaptersMap()
        as_text.register_loader(0, TextLoader)  # stands for every type
        as_text.register_dumper(str, StrDumperUnknown)
        if options.get("sslmode") == "verify-full" and options.setdefault("sslrootcert", "system") == "system":
            os.environ["SSL_CERT_FILE"] = ssl.get_default_verify_paths().cafile or ""  # libpq has its own OpenSSL
        self.session = f"pocketops {os.urandom(6).hex()}"  # behind a pooler, a process id would soon be another's
        milliseconds = str(int(seconds * 1000) + 1)
        settings = {
            "application_name": self.session,
            "statement_timeout": milliseconds,
            "lock_timeout": str(int(seconds * 500) + 1),
            "idle_in_transaction_session_timeout": milliseconds,
            "standard_conforming_strings": "on",
            "bytea_output": "hex",
        }
        if schema := options.pop("schema", ""):
            settings["search_path"] = schema
        given: dict[str, Any] = options | {"client_encoding": "utf8", "connect_timeout": CONNECT_SECONDS}
        self.db = psycopg.connect(context=as_text, prepare_threshold=None, **given)
        self.db.read_only = True
        calls = ", ".join(f"set_config('{name}', %s, true)" for name in settings)
        version = self.fetch(f"select version(), {calls}", *settings.values())[0][0]
        if self.db.info.server_version >= 140000 and "linux" in version:  # ends the query even if the bot is killed
            self.db.execute("set local client_connection_check_interval = 500")

    def read(self, sql: str, limit: int) -> Generator[Row]:
        volatile = {name.lower() for (name,) in self.fetch(VOLATILE)}
        gate.check(sql, "postgres", lambda name: name in volatile and not HARMLESS.fullmatch(name))
        note(self.session)
        # Both ways use the extended protocol, in which the server refuses a second statement.
        declared = None
        if gate.tokens(sql, "postgres")[0][1] not in ("explain", "show"):  # which DECLARE does not take
            try:
                declared = self.db.cursor("answer").execute(sql)
            except psycopg.Error as error:  # its excerpt would show the DECLARE
                raise gate.Refused(re.sub(r"\nLINE .*\n *\^", "", str(error))) from None
            sql = f"fetch {limit} from answer"
        cursor = self.db.cursor()
        with closing(cast(Generator[Any], cursor.stream(sql))) as stream:
            first = list(islice(stream, 1))
            columns = (declared or cursor).description or []
            yield [column.name for column in columns]
            kinds = [column.type_code for column in columns]
            for row in chain(first, stream):
                yield list(map(_cell, row, kinds))
        note(None)

    def is_admin(self) -> bool:
        return bool(self.fetch(ADMIN))

    def reader_statements(self) -> str:
        database = self.fetch("select quote_ident(current_database())")[0][0]
        return (
            "CREATE ROLE pocketops LOGIN PASSWORD 'choose-a-password';\n"
            f"GRANT CONNECT ON DATABASE {database} TO pocketops;\n"
            "GRANT pg_read_all_data, pg_read_all_stats TO pocketops;\n"
            "ALTER ROLE pocketops SET temp_file_limit = '1GB';"
        )

    def end(self, session: str) -> None:
        self.fetch("select pg_terminate_backend(pid) from pg_stat_activity where application_name = %s", session)

    def close(self) -> None:
        self.db.close()

    def fetch(self, sql: str, *values: str) -> list[Any]:
        return self.db.execute(sql, values or None).fetchall()


def _cell(value: str | None, kind: int) -> str | None:
    if value is None:
        return None
    if kind == BYTEA:
        return blob(len(value) // 2 - 1)
    if kind == BOOLEAN:
        return "true" if value == "t" else "false"
    return Number(value) if kind in NUMBERS else value
