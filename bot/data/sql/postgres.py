"""PostgreSQL: a read-only transaction that is never committed, and a cursor, which accepts only one query."""

import os
import re
import ssl
from collections.abc import Generator
from contextlib import closing, suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from typing import Any, cast

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.types.string import StrDumperUnknown, TextLoader

from bot.data.sql import gate, locks, zones
from bot.data.sql.driver import CONNECT_SECONDS, OWN_MARK, Moment, Number, Row, ServerDriver, Target, mentions
from bot.data.sql.lookup import marks
from bot.sandbox import note

# The ids of types
BYTEA = 17
BOOLEAN = 16
MONEY = 790
NUMBERS = (20, 21, 23, 26, 700, 701, 1700)
MOMENTS = (1082, 1114, 1184)

SHOWS = ("show", "current_setting", "pg_settings", "pg_show_all_settings")

# Built-in and compiled functions with side effects are marked volatile. So are these, which have none.
HARMLESS = re.compile(
    r"random\w*|gen_random_\w+|uuid\w+|array_(sample|shuffle)|clock_timestamp|timeofday|system\w*|bernoulli"
    r"|current_query|txid_status|pgstat\w+|pg_(sleep\w*|\w+_size|\w*blocking_pids|lock_status|prepared_xact"
    r"|(is|get|current|last|control|partition|xact|stat_get)_\w+|stat_statements(_info)?|sequence_last_value"
    r"|ls_(wal|log|tmp|archive_status)dir|buffercache_(pages|summary|usage_counts)|notification_queue_usage"
    r"|\w+_actual_version|jit_available|hba_file_rules|freespace|visibility\w*)"
    r"|time_bucket\w*|locf|interpolate"  # TimescaleDB's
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
SEES_SESSIONS = "select where pg_has_role('pg_read_all_stats', 'usage')"
FILTERED = """
select oid::regclass from pg_class
where relrowsecurity and row_security_active(oid) and has_any_column_privilege(oid, 'select') order by relname
"""
FILLED_AND_FILTERED = """
select oid::regclass from pg_class
where relname in ({names}) and relrowsecurity and row_security_active(oid) and has_any_column_privilege(oid, 'select')
  and has_schema_privilege(relnamespace, 'usage') and (relhassubclass or pg_relation_size(oid) > 0)
  and (pg_table_is_visible(oid) or to_regclass(quote_ident(relname)) is null)
"""


class Connection(ServerDriver):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        options = dict(target["options"])
        self.session = f"pocketops {os.urandom(6).hex()}"  # behind a pooler, a process id would soon be another's
        milliseconds = str(int(target["seconds"] * 1000) + 1)
        self.settings = {
            "application_name": self.session,
            "statement_timeout": milliseconds,
            "lock_timeout": str(int(target["seconds"] * 500) + 1),
            "idle_in_transaction_session_timeout": milliseconds,
            "standard_conforming_strings": "on",
            "bytea_output": "hex",
            "DateStyle": "ISO",
            "IntervalStyle": "postgres",
        }
        if "schema" in options:
            self.settings["search_path"] = options.pop("schema")
        zone = options.pop("timezone", "")
        self.db = _connect(options)
        self.db.read_only = True
        self.usual: dict[str, str] = {}  # the earlier values of the settings that this session changed
        ((version, self.money_scale),) = self.fetch("select version(), scale(0::money::numeric)")
        if self.db.info.server_version >= 140000 and "linux" in version:  # ends the query even if the bot is killed
            self.settings["client_connection_check_interval"] = "500"
        self._set(self.settings)
        if zone:
            self.set_zone(zone)

    def check(self, sql: str) -> None:
        encoding = self.db.info.encoding
        if sql.encode(encoding, "replace").decode(encoding) != sql:  # Shift JIS would turn a ¥ into a backslash
            raise gate.QueryRefused(f"the SQL has characters that this connection's encoding, {encoding}, lacks.")
        gate.check(sql, "postgres", self.has_effects)

    def has_effects(self, function: str) -> bool:
        return function in self._volatile and not HARMLESS.fullmatch(function)

    def read(self, sql: str, limit: int) -> Generator[Row]:
        self.check(sql)
        self._set({"row_security": "off"})  # which bypasses nothing: a query that it would filter fails instead
        self._mark_own_session(sql)
        note(self.session)
        try:
            yield from self._rows(sql, limit)
        except psycopg.errors.LockNotAvailable:
            raise
        except psycopg.Error as error:  # it comes before any row, since the server completes a FETCH before it sends
            if error.diag.source_function != "check_enable_rls":
                raise gate.QueryRefused(_explained(error)) from None
            named = re.search(r'["«»] ?(.+?) ?["«»]', str(error))  # the server names the table nowhere else
            table = named[1] if named else ""
            self.remarks["sql_row_security"] = table
            self.db.rollback()
            self._set(self.settings | {"row_security": "on"})
            self._refuse_closed_tables({table, *self.tables})
            yield from self._rows(sql, limit)

    def set_zone(self, zone: str) -> bool:
        # PostgreSQL would take a bare +08:00 to be west of Greenwich.
        self.settings["TimeZone"] = f"interval '{zone}'" if zones.is_offset(zone) else zone
        self._set({"TimeZone": self.settings["TimeZone"]})
        return True

    def gave_up_on_a_lock(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable)

    def lock_holders(self) -> str:
        self.db.rollback()
        self._set(self.settings)
        return locks.on_postgres(self.fetch, self.tables, with_queries=not self.target["held"])

    def inspect(self) -> str:
        tables = [name for (name,) in self.fetch(FILTERED)]
        if not tables:
            return ""
        ((role,),) = self.fetch("select quote_ident(current_user)")
        names = ", ".join(tables[:5])
        if len(tables) > 5:
            names += f" and {len(tables) - 5} more"
        return f"row-level security may hide rows of {names}. To see them all: ALTER ROLE {role} BYPASSRLS;"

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
        with closing(self.db), suppress(psycopg.Error):
            self.db.rollback()  # or a pooler would drop its connection to the server
            note(None)

    def fetch(self, sql: str, *values: str) -> list[Any]:
        return self.db.execute(f"{OWN_MARK} {sql}", values or None).fetchall()

    @cached_property
    def _volatile(self) -> set[str]:
        return {name.lower() for (name,) in self.fetch(VOLATILE)}

    def _refuse_closed_tables(self, names: set[str]) -> None:
        """A table of which the policies show no row would look empty."""
        for (table,) in self.fetch(FILLED_AND_FILTERED.format(names=marks(names)), *names):
            if not self.fetch(f"select from {table} limit 1"):
                ((role,),) = self.fetch("select quote_ident(current_user)")
                raise gate.QueryRefused(
                    f"row-level security shows this account no row of {table}, so a count or a sum would be a false "
                    f"zero. Tell the user. The owner can add a policy for it, or run: ALTER ROLE {role} BYPASSRLS;"
                )

    def _set(self, settings: dict[str, str]) -> None:
        calls = ", ".join(f"current_setting('{name}'), set_config('{name}', %s, true)" for name in settings)
        (values,) = self.fetch(f"select {calls}", *settings.values())
        changes = zip(settings, values[::2], values[1::2], strict=True)
        self.usual |= {name: before for name, before, after in changes if before != after}

    def _mark_own_session(self, sql: str) -> None:
        usual = self.usual | {"transaction_read_only": "off, unless this is a standby"}
        asked = mentions(re.sub(r"(?i)time\s+zone", "timezone", sql), usual) if mentions(sql, SHOWS) else []
        by_name = re.search(r"(?i)\bwhere\s+name\s*(=|in\b)", sql) and not mentions(sql, ["or"])
        if re.search(r"(?i)\b(show\s+all|pg_settings|pg_show_all_settings)\b", sql) and not by_name:
            asked = list(usual)
        if asked:
            self.remarks["sql_own_settings"] = "; ".join(f"{name} = {usual[name] or 'empty'}" for name in asked)
        if mentions(sql, ["pg_stat_activity", "pg_locks"]) and not mentions(sql, ["pg_backend_pid"]):
            self.remarks["sql_own_session"] = "pid <> pg_backend_pid()"
        if mentions(sql, ["pg_stat_statements"]):
            self.remarks["sql_own_queries"] = OWN_MARK
        if mentions(sql, ["pg_stat_activity"]) and not self.fetch(SEES_SESSIONS):
            self.remarks["sql_other_sessions"] = "pg_read_all_stats"

    def _rows(self, sql: str, limit: int) -> Generator[Row]:
        """Both ways use the extended protocol, in which the server refuses a second statement."""
        declared = None
        sql = f"{OWN_MARK} {sql}"
        if gate.tokens(sql, "postgres")[0].text not in ("explain", "show"):  # which DECLARE does not take
            declared = self.db.cursor("answer").execute(sql)
            sql = f"fetch {OWN_MARK} {limit} from answer"
        cursor = self.db.cursor()
        with closing(cast(Generator[Any], cursor.stream(sql))) as stream:
            first = list(islice(stream, 1))
            columns = (declared or cursor).description or []
            yield [column.name for column in columns]
            kinds = [column.type_code for column in columns]
            for row in chain(first, stream):
                yield list(map(self._cell, row, kinds))

    def _cell(self, value: str | None, kind: int) -> str | bytes | None:
        if value is None:
            return None
        if kind == BYTEA:
            return bytes.fromhex(value[2:])
        if kind == BOOLEAN:
            return "true" if value == "t" else "false"
        if kind == MONEY:  # its signs and separators follow the server's locale
            sign = "-" if re.search("[-(]", value) else ""
            digits = re.sub("[^0-9]", "", value)
            return Number(Decimal(sign + digits).scaleb(-int(self.money_scale)))
        if kind in NUMBERS:
            return Number(value)
        return Moment(value) if kind in MOMENTS else value


def _connect(options: dict[str, str]) -> "psycopg.Connection[Any]":
    as_text = AdaptersMap()
    as_text.register_loader(0, TextLoader)  # stands for every type
    as_text.register_dumper(str, StrDumperUnknown)
    if options.get("sslmode") == "verify-full" and options.setdefault("sslrootcert", "system") == "system":
        paths = ssl.get_default_verify_paths()  # libpq has its own OpenSSL. Some Pythons find only the folder
        os.environ.update(SSL_CERT_FILE=paths.cafile or "", SSL_CERT_DIR=paths.capath or "")
    if options.get("client_encoding", "auto").lower() in ("auto", "sql_ascii"):
        options["client_encoding"] = "utf8"
    given: dict[str, Any] = options | {"connect_timeout": CONNECT_SECONDS}
    return psycopg.connect(context=as_text, prepare_threshold=None, **given)


def _explained(error: psycopg.Error) -> str:
    text = re.sub(r"\nLINE .*\n *\^", "", str(error))  # its excerpt would show the DECLARE
    if isinstance(error, psycopg.errors.CharacterNotInRepertoire):
        text += "\nThe owner can name the data's encoding in the URL, as in ?client_encoding=GBK."
    return text
