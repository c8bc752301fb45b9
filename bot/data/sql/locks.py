"""Who holds the lock that a query gave up waiting for. It is asked just after, so a holder may have gone since."""

from collections.abc import Collection
from typing import NamedTuple

from bot.data.sql.lookup import Fetch
from bot.display.blocks import clip

MAX_HOLDERS = 5
QUERY_CHARS = 300

# Only an exclusive lock stops a read: one that is held, or one that waits ahead of the read for some other session.
POSTGRES = """
with exclusive as (
  select pid, granted, relname from pg_locks join pg_class c on c.oid = relation
  where mode = 'AccessExclusiveLock' and database = (select oid from pg_database where datname = current_database())),
involved as (
  select pid, relname,
    case when granted then 'holds an exclusive lock on ' else 'waits ahead of reads to lock ' end as role
  from exclusive
  union select unnest(pg_blocking_pids(pid)), relname, 'holds the lock that others queue for on '
  from exclusive where not granted)
select relname, coalesce(pid::text, 'of a prepared transaction'), role || relname, usename, application_name, state,
  extract(epoch from clock_timestamp() - xact_start)::int, nullif(query, '<insufficient privilege>')
from involved left join pg_stat_activity using (pid) order by role, xact_start
"""
_MYSQL_SESSION = "p.user, p.host, coalesce(nullif(p.state, ''), p.command), p.time, p.info"
# Either of these knows each metadata lock, but may be turned off. Plain reads and writes take ones that stop no read.
MYSQL_METADATA = (
    f"""select object_name, p.id, concat('holds a metadata lock on ', object_name), {_MYSQL_SESSION}
    from performance_schema.metadata_locks join performance_schema.threads on thread_id = owner_thread_id
    join information_schema.processlist p on p.id = processlist_id
    where lock_status = 'GRANTED' and object_type = 'TABLE' and p.id <> connection_id() and object_name in (
      select object_name from performance_schema.metadata_locks where lock_type not in ('SHARED_READ', 'SHARED_WRITE'))
    order by p.time desc limit 1000""",
    f"""select table_name, p.id, concat('holds a metadata lock on ', table_name), {_MYSQL_SESSION}
    from information_schema.metadata_lock_info join information_schema.processlist p on p.id = thread_id
    where p.id <> connection_id() and table_name in (select table_name from information_schema.metadata_lock_info
      where lock_mode not in ('MDL_SHARED_READ', 'MDL_SHARED_WRITE'))
    order by p.time desc limit 1000""",
)
# Whoever held the lock for the whole wait has a transaction, a statement or a silence that is at least as old.
MYSQL_SUSPECTS = f"""
select '', p.id, case
    when p.state like 'Waiting for %% lock' then 'waits for a lock too, which may hold reads back'
    when trx_rows_locked > 0 then concat('holds locks on ', trx_rows_locked, ' rows')
    when trx_id is not null then 'has a transaction open'
    when p.info is not null then 'runs a long statement'
    else 'is idle, and may have used LOCK TABLES' end, {_MYSQL_SESSION}
from information_schema.processlist p left join information_schema.innodb_trx on trx_mysql_thread_id = p.id
where p.id <> connection_id() and p.command in ('Query', 'Sleep', 'Execute')
  and (trx_started <= now() - interval %s second or p.time >= %s)
order by coalesce(trx_rows_locked, 0) = 0, trx_id is null, p.info is null, not p.db <=> database(), trx_started, p.time
limit 1000
"""


class Holder(NamedTuple):
    table: str
    session: str
    role: str
    user: str | None
    client: str | None
    state: str | None
    seconds: str | None
    query: str | None


def on_postgres(fetch: Fetch, tables: Collection[str], with_queries: bool) -> str:
    holders = [Holder(*row) for row in fetch(POSTGRES)]
    on_these = [holder for holder in holders if holder.table in tables]
    if not holders:
        return "It has been released since, so try again."
    return _listed(on_these or holders, with_queries)


def on_mysql(fetch: Fetch, tables: Collection[str], seconds: int, with_queries: bool) -> str:
    """`fetch` gives no rows for a table that the server lacks, or that the account may not read."""
    for query in MYSQL_METADATA:
        holders = [Holder(*row) for row in fetch(query)]
        on_these = [holder for holder in holders if holder.table in tables]
        if on_these:
            return _listed(on_these, with_queries)
    suspects = [Holder(*row) for row in fetch(MYSQL_SUSPECTS, str(seconds), str(seconds))]
    if not suspects:
        return "Its holder has gone, or cannot be seen: the account needs PROCESS for that."
    doubt = "The server does not say whose it is. These may hold it, the likeliest first."
    return f"{doubt} {_listed(suspects, with_queries)}"


def _listed(holders: list[Holder], with_queries: bool) -> str:
    lines = list(dict.fromkeys(_line(holder, with_queries) for holder in holders))
    shown = lines[:MAX_HOLDERS]
    if len(lines) > MAX_HOLDERS:
        shown.append(f"And {len(lines) - MAX_HOLDERS} more.")
    return "\n".join(["Sessions:", *shown])


def _line(holder: Holder, with_query: bool) -> str:
    details = [detail for detail in (holder.user, holder.client, holder.state) if detail]
    if holder.seconds:
        details.append(f"for {holder.seconds} s")
    line = f"Session {holder.session} {holder.role}"
    if details:
        line += f" ({', '.join(details)})"
    if holder.query and with_query:
        line += f": {clip(' '.join(holder.query.split()), QUERY_CHARS)}"
    return line
