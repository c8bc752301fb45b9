"""Asks a database how it stands, with queries that a person could send too."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from bot.agent.tools import ToolError
from bot.display.blocks import clip
from bot.oncall.monitor.observations import Blind

T = TypeVar("T")
Record = dict[str, str]  # a row by its columns' names. NULL is empty
Ask = Callable[[str], Awaitable[list[Record]]]  # raises ToolError

WHY_CHARS = 300

_POSTGRES_CONNECTIONS = """
select coalesce(usename, '?') as account, count(*) as used, current_setting('max_connections')::int
  - current_setting('superuser_reserved_connections')::int as most
from pg_stat_activity where datid is not null and usesysid is not null group by 1 order by 2 desc"""
# From PostgreSQL 14 any account sees when a wait began. The rest needs pg_monitor.
_POSTGRES_LOCKS = """
with waiting as (select l.pid, (to_jsonb(l) ->> 'waitstart')::timestamptz as began from pg_locks l where not granted)
select pid as id, 1 as waits, usename as account, '' as doing,
  extract(epoch from clock_timestamp() - coalesce(began, query_start))::int as seconds
from waiting join pg_stat_activity using (pid)
union all
select pid, 0, usename, state || ': ' || query, extract(epoch from clock_timestamp() - xact_start)::int
from pg_stat_activity
where pid in (select unnest(pg_blocking_pids(pid)) from waiting) and pid not in (select pid from waiting)
order by waits, seconds desc nulls last"""
# A standby that has replayed all that it was sent is not behind, however old its last transaction is.
_POSTGRES_REPLICAS = """
select concat_ws(' ', application_name, host(client_addr)) as name, state as detail,
  coalesce(extract(epoch from replay_lag), 0)::int as seconds
from pg_stat_replication where state is distinct from 'backup'
union all
select '', case when is_receiving then 'standby' else 'standby, with no WAL receiver' end, case
  when is_receiving and pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() then 0
  else extract(epoch from now() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time()))::int end
from (select exists (select pid from pg_stat_wal_receiver) as is_receiving) receiver where pg_is_in_recovery()"""
_MYSQL_USERS = """
select user as account, count(*) as used from information_schema.processlist where command <> 'Daemon'
group by 1 order by 2 desc"""
_WAITS_FOR_TABLE = "coalesce(state like 'Waiting for % lock' or state = 'Waiting for table flush', 0)"
_TABLE_WAITERS = f"information_schema.processlist where {_WAITS_FOR_TABLE}"
_LONGEST_WAIT = f"(select max(time) - 1 from {_TABLE_WAITERS})"  # the list is read twice, and its clock moves on
# Without PROCESS, innodb_trx is refused, which is better than a list of only one's own sessions.
_MYSQL_SESSIONS = f"""
select id, user as account, coalesce(info, command) as doing, {_WAITS_FOR_TABLE} as for_table,
  trx_id is not null as in_transaction,
  trx_state <=> 'LOCK WAIT' or {_WAITS_FOR_TABLE} as waits,
  case when trx_state = 'LOCK WAIT' or {_WAITS_FOR_TABLE} or trx_id is null then time
    else timestampdiff(second, trx_started, now()) end as seconds
from information_schema.innodb_trx right join information_schema.processlist on trx_mysql_thread_id = id
where id <> connection_id()"""
_MYSQL_LOCKS = f"""{_MYSQL_SESSIONS} and ({_WAITS_FOR_TABLE} or trx_state = 'LOCK WAIT'
  or (trx_rows_locked > 0 and exists (select 1 from information_schema.innodb_trx where trx_state = 'LOCK WAIT')))
order by seconds desc"""
# Either of these knows who holds a table, but may be turned off. The second does not say which table is waited for.
_MYSQL_TABLE_HOLDERS = (
    f"""{_MYSQL_SESSIONS} and id in (
  select processlist_id from performance_schema.metadata_locks wanted
  join performance_schema.metadata_locks held on held.object_type = wanted.object_type
    and held.object_schema <=> wanted.object_schema and held.object_name <=> wanted.object_name
  join performance_schema.threads on thread_id = held.owner_thread_id
  where wanted.lock_status = 'PENDING' and held.lock_status = 'GRANTED' and wanted.object_type <> 'USER LEVEL LOCK')
having not waits order by seconds desc""",
    f"""{_MYSQL_SESSIONS} and id in (
  select thread_id from information_schema.metadata_lock_info
  where table_name <> '' and exists (select 1 from {_TABLE_WAITERS} and instr(info, table_name)))
having not waits order by seconds desc""",
)
# The oldest transaction that was open before the wait began, or else whoever fell silent last, as after LOCK TABLES.
_MYSQL_TABLE_SUSPECTS = f"""{_MYSQL_SESSIONS} and command in ('Query', 'Sleep', 'Execute')
  and (trx_id is not null or time >= {_LONGEST_WAIT})
having not waits order by seconds < {_LONGEST_WAIT}, trx_id is null, trx_started, time limit 3"""


@dataclass(frozen=True)
class ConnectionUse:
    used: int
    most: int
    users: Sequence[str] = ()  # lines, the heaviest first


@dataclass(frozen=True)
class LockSession:
    id: str
    user: str
    waits: bool  # otherwise it holds a lock that others may be waiting for
    seconds: float | None  # of its wait, or of its transaction
    doing: str
    for_table: bool = False  # it waits for a table's lock or a metadata lock, on MySQL
    in_transaction: bool = False  # on MySQL
    is_suspect: bool = False  # the server names no holder of that lock, and it may be this one


@dataclass(frozen=True)
class Replica:
    name: str  # empty for the database itself
    lag: float | None  # None if it does not replicate
    detail: str = ""


@dataclass(frozen=True)
class DatabaseFacts:
    fault: str = ""  # why it gave no answer
    connections: ConnectionUse | Blind | None = None
    locks: Sequence[LockSession] | Blind = ()
    replicas: Sequence[Replica] | Blind = ()


async def read_facts(engine: str, ask: Ask) -> DatabaseFacts:
    greeting = {"redis": "DBSIZE", "sqlite": "select count(*) from sqlite_master"}.get(engine, "select 1")
    try:
        await ask(greeting)
    except ToolError as error:
        return DatabaseFacts(fault=_why(error))
    if engine == "postgres":
        return DatabaseFacts(
            connections=await _or_blind(_postgres_connections(ask)),
            locks=await _or_blind(_locks(ask, _POSTGRES_LOCKS)),
            replicas=await _or_blind(_postgres_replicas(ask)),
        )
    if engine == "mysql":
        return DatabaseFacts(
            connections=await _or_blind(_mysql_connections(ask)),
            locks=await _or_blind(_mysql_locks(ask)),
            replicas=await _or_blind(_mysql_replicas(ask)),
        )
    if engine == "redis":
        return DatabaseFacts(
            connections=await _or_blind(_redis_connections(ask)),
            replicas=await _or_blind(_redis_replicas(ask)),
        )
    return DatabaseFacts()


async def _or_blind(reading: Awaitable[T]) -> T | Blind:
    try:
        return await reading
    except (ToolError, LookupError, ValueError) as error:  # a server that only speaks the protocol answers otherwise
        return Blind(_why(error))


def _why(error: Exception) -> str:
    return clip(" ".join(str(error).split()), WHY_CHARS) or type(error).__name__


async def _postgres_connections(ask: Ask) -> ConnectionUse:
    rows = await ask(_POSTGRES_CONNECTIONS)
    return ConnectionUse(sum(int(row["used"]) for row in rows), int(rows[0]["most"]), _users(rows))


async def _mysql_connections(ask: Ask) -> ConnectionUse:
    (status,) = await ask("show global status like 'Threads_connected'")
    (setting,) = await ask("select @@max_connections as most")
    used = int(status["Value"])
    rows = await ask(_MYSQL_USERS)
    sees_others = len(rows) > 1  # without PROCESS it lists only the bot's own account
    return ConnectionUse(used, int(setting["most"]), _users(rows) if sees_others else ())


async def _redis_connections(ask: Ask) -> ConnectionUse:
    info = await _redis_info(ask, "clients")
    if "maxclients" not in info:  # before Redis 6.2
        (setting,) = await ask("CONFIG GET maxclients")
        info["maxclients"] = setting["value"]
    return ConnectionUse(int(info["connected_clients"]), int(info["maxclients"]))


def _users(rows: Sequence[Record]) -> list[str]:
    return [f"{row['used']} {row['account']}" for row in rows]


async def _locks(ask: Ask, query: str) -> list[LockSession]:
    sessions = []
    for row in await ask(query):
        seconds = float(row["seconds"]) if row["seconds"] else None
        waits = row["waits"] == "1"
        if waits and seconds is None:
            raise ToolError("GRANT pg_monitor")
        for_table = row.get("for_table") == "1"
        in_transaction = row.get("in_transaction") == "1"
        sessions.append(LockSession(row["id"], row["account"], waits, seconds, row["doing"], for_table, in_transaction))
    return sessions


async def _mysql_locks(ask: Ask) -> list[LockSession]:
    sessions = await _locks(ask, _MYSQL_LOCKS)
    if not any(session.for_table for session in sessions):
        return sessions
    known = {session.id for session in sessions}
    return [*sessions, *(holder for holder in await _mysql_table_holders(ask) if holder.id not in known)]


async def _mysql_table_holders(ask: Ask) -> list[LockSession]:
    for query in _MYSQL_TABLE_HOLDERS:
        with suppress(ToolError):  # the server lacks it, or the account may not read it
            if holders := await _locks(ask, query):
                return holders
    return [replace(suspect, is_suspect=True) for suspect in await _locks(ask, _MYSQL_TABLE_SUSPECTS)]


async def _postgres_replicas(ask: Ask) -> list[Replica]:
    rows = await ask(_POSTGRES_REPLICAS)
    if not all(row["detail"] for row in rows):  # there are replicas, and this account sees none of their figures
        raise ToolError("GRANT pg_monitor")
    return [Replica(row["name"], float(row["seconds"]), row["detail"]) for row in rows]


async def _mysql_replicas(ask: Ask) -> list[Replica]:
    try:
        rows = await ask("show replica status")
    except ToolError as refusal:
        try:
            rows = await ask("show slave status")  # before MySQL 8.0.22
        except ToolError:
            raise refusal from None
    replicas = []
    for row in rows:
        behind = row["Seconds_Behind_Source"] if "Seconds_Behind_Source" in row else row["Seconds_Behind_Master"]
        lag = max(0, float(behind) - float(row.get("SQL_Delay") or 0)) if behind else None
        replicas.append(Replica(row.get("Channel_Name", ""), lag, row["Last_IO_Error"] or row["Last_SQL_Error"]))
    return replicas


async def _redis_replicas(ask: Ask) -> list[Replica]:
    info = await _redis_info(ask, "replication")
    replicas = []
    if "master_link_status" in info:
        lag = 0 if info["master_link_status"] == "up" else None
        replicas.append(Replica("", lag, f"replicaof {info['master_host']} {info['master_port']}"))
    for name, value in info.items():
        if name.removeprefix("slave").isdecimal():
            fields = dict(field.split("=", 1) for field in value.split(","))
            replicas.append(Replica(f"{fields['ip']}:{fields['port']}", float(fields["lag"]), fields["state"]))
    return replicas


async def _redis_info(ask: Ask, section: str) -> dict[str, str]:
    (row,) = await ask(f"INFO {section}")
    return dict(line.split(":", 1) for line in row["values"].splitlines() if ":" in line)
