"""Refuses a statement that would run a function with its owner's rights, if that function may change something.

A read-only transaction does not stop such a function from ending sessions, or from writing over another connection.
Functions are followed by their bare names, so in doubt a statement is refused.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple, NoReturn

from bot.data.sql.gate import QueryRefused
from bot.data.sql.lookup import Fetch, Lookup, NamedTable
from bot.data.sql.statement import Statement, fold

POSTGRES_HAS_DEFINERS = "select from pg_proc where prosecdef and prorettype <> 'trigger'::regtype limit 1"
# `row.f` calls f(row), so a function of a row needs no parentheses. An aggregate's code is its support functions.
POSTGRES_FUNCTIONS = """
select proname, nspname, prosecdef, provolatile = 'v', case
  when prokind = 'a' then (select string_agg(refobjid::regproc || '()', ' ') from pg_depend
    where classid = 'pg_proc'::regclass and objid = p.oid and refclassid = 'pg_proc'::regclass)
  when prolang not in (12, 13) then substring(pg_get_functiondef(p.oid) from '\\(.*') end
from pg_proc p join pg_namespace n on n.oid = pronamespace left join pg_type t on t.oid = proargtypes[0]
where p.oid >= 16384 and (proname = any(%s::name[]) or (proname = any(%s::name[]) and typtype in ('c', 'p')))
"""
# The code that runs when these names and operators are used. An operator such as = is written in too many ways to
# be looked for, so it counts once one of its own types is in use.
POSTGRES_IMPLIED = """
with given as (select %s::name[] as names, %s::text as symbols),
tables as (select c.* from pg_class c, given where relname = any(names) and c.oid >= 16384),
types as (
  select t.oid from pg_type t, given where typname = any(names) and t.oid >= 16384
  union select unnest(array[t.oid, typelem, typbasetype]) from pg_attribute join pg_type t on t.oid = atttypid
  where attrelid in (select oid from tables) and t.oid >= 16384)
select pg_get_viewdef(oid) from tables where relkind = 'v'
union select pg_get_expr(polqual, polrelid) from pg_policy
  where polrelid in (select oid from tables) and polcmd in ('r', '*')
union select pg_get_constraintdef(oid) from pg_constraint where contypid in (select oid from types) and contypid > 0
union select castfunc::regproc || '()' from pg_cast
  where castfunc >= 16384 and (castsource in (select oid from types) or casttarget in (select oid from types))
union select oprcode || '()' from pg_operator, given where oprcode::oid >= 16384 and case
  when oprname !~ '^([<>=]+|!?~~?\\*?)$' then position(oprname in symbols) > 0
  else greatest(oprleft, oprright) < 16384 or oprleft in (select oid from types where oid > 0)
    or oprright in (select oid from types) end
"""
MYSQL_FUNCTIONS = """
select routine_name, routine_schema, security_type = 'DEFINER',
  sql_data_access = 'MODIFIES SQL DATA' or (is_deterministic = 'NO' and sql_data_access = 'CONTAINS SQL'),
  routine_definition
from information_schema.routines where (routine_type = 'FUNCTION' or routine_definition is not null)
  and routine_schema not in ('sys', 'mysql') limit 1000000
"""
# A quoted or bare name, and what makes it a call. It looks ahead, so that a stray quote cannot swallow a name.
_MENTION = re.compile(r'(?=(?:"([^"\n]+)"|`([^`\n]+)`|(?<!\w)(\w[\w$]*))(\s*(?:\(|/\*|--))?)')


class Routine(NamedTuple):
    name: str
    schema: str
    is_definer: bool  # it runs with its owner's rights
    is_volatile: bool  # it does not declare that it only reads
    code: str


class _Program(NamedTuple):
    text: str
    definer: Routine | None = None  # the function whose rights it runs with


class Mentions(NamedTuple):
    names: set[str]
    calls: set[str]


def check_postgres(
    statement: Statement, lookup: Lookup, listed: Collection[str], has_effects: Callable[[str], bool]
) -> list[Routine]:
    """Returns the stored functions that the statement and its views call by name, at any depth."""
    if lookup.fetch(POSTGRES_HAS_DEFINERS):
        _refuse_postgres_definers(statement, lookup.fetch, listed, has_effects)
    calls = set(statement.calls)
    for table in lookup.reached(statement):
        if table.body:
            calls |= table.body.calls
    called: list[Routine] = []
    asked: set[str] = set()
    while calls - asked:
        found = _postgres_routines(lookup.fetch, Mentions(names=set(), calls=calls - asked))
        asked |= calls
        called += [routine for routine in found if routine.code]
        for routine in found:
            if not is_listed(routine, listed):
                calls |= mentions_in(routine.code).calls
    return called


def _refuse_postgres_definers(
    statement: Statement, fetch: Fetch, listed: Collection[str], has_effects: Callable[[str], bool]
) -> None:
    first = _Program(statement.sql)
    waiting = [first]
    seen = {first}
    while waiting:
        program = waiting.pop()
        mentions = Mentions(statement.names, statement.calls) if program is first else mentions_in(program.text)
        if program.definer and any(map(has_effects, mentions.calls)):
            _refuse(program.definer)
        symbols = re.sub(r"[\w\s]+", " ", program.text)
        implied = sorted(text for (text,) in fetch(POSTGRES_IMPLIED, _array(mentions.names), symbols) if text)
        following = [_Program("\n".join(implied), program.definer)]
        for routine in _postgres_routines(fetch, mentions):
            if is_listed(routine, listed):
                continue
            if routine.is_definer and routine.is_volatile:
                _refuse(routine)
            if re.search(r"(?i)\bexecute\b", routine.code):
                _refuse_unseen(f"{routine.name}() runs SQL that it puts together", routine.name)
            following.append(_Program(routine.code, routine if routine.is_definer else program.definer))
        waiting += [each for each in following if each.text and each not in seen]
        seen.update(following)


def _postgres_routines(fetch: Fetch, mentions: Mentions) -> list[Routine]:
    rows = fetch(POSTGRES_FUNCTIONS, _array(mentions.calls), _array(mentions.names))
    return [
        Routine(name, schema, definer == "t", volatile == "t", code or "")
        for name, schema, definer, volatile, code in rows
    ]


def check_mysql(statement: Statement, lookup: Lookup, listed: Collection[str]) -> list[Routine]:
    """Returns the stored functions that the statement and its views call, at any depth."""
    views = [table for table in lookup.reached(statement) if table.definition is not None]
    if not views and not statement.calls and not statement.unclear:
        return []
    routines = [
        Routine(name, schema, definer == "1", volatile == "1", code or "")
        for name, schema, definer, volatile, code in lookup.fetch(MYSQL_FUNCTIONS)
    ]
    unlisted = [routine for routine in routines if not is_listed(routine, listed)]
    could_harm = any(routine.is_definer and routine.is_volatile for routine in unlisted)
    waiting = set(statement.names if statement.unclear else statement.calls)
    for view in views:
        if not view.body and (could_harm or not view.columns):
            raise QueryRefused(
                f"the view {view.name} may call a function that runs with its definer's rights, and the account may "
                "not see its definition. Query its tables, or have the owner grant SHOW VIEW."
            )
        waiting |= _stored_calls(view, routines, listed)
    called: set[str] = set()
    while waiting:
        name = fold(waiting.pop())
        if name in called:
            continue
        called.add(name)
        for routine in unlisted:
            if fold(routine.name) != name:
                continue
            if routine.is_definer and routine.is_volatile:
                _refuse(routine)
            if not routine.code and not routine.is_definer and could_harm:
                _refuse_unseen(f"the account may not see the code of {routine.name}()", routine.name)
            waiting |= mentions_in(routine.code).calls
    return [routine for routine in routines if fold(routine.name) in called]


def _stored_calls(view: NamedTable, known: list[Routine], listed: Collection[str]) -> set[str]:
    """MySQL quotes a stored function's name in a view's definition, and never a built-in one's."""
    body = view.body
    if not body:
        return set()
    calls = set()
    for index, token in enumerate(body.tokens):
        names_columns = body.word(index - 1) in ("with", "recursive") or _is_followed_by_as_query(body, index)
        if token.kind != "quoted" or body.word(index + 1) != "(" or names_columns:
            continue
        schema = body.at(index - 2).name if body.word(index - 1) == "." else view.schema
        is_known = any(fold(routine.name) == fold(token.name) for routine in known)
        if not is_known and schema != "sys" and not is_listed(Routine(token.name, schema, True, True, ""), listed):
            _refuse_unseen(f"the view {view.name} calls {token.name}(), which the account may not see", token.name)
        calls.add(token.name)
    return calls


def _is_followed_by_as_query(body: Statement, index: int) -> bool:
    """As the name in `WITH a AS (…), name (x, y) AS (…)` is."""
    if ")" not in body.words[index:]:
        return False
    end = body.words.index(")", index)
    return body.words[end + 1 : end + 3] == ["as", "("]


def mentions_in(text: str) -> Mentions:
    """Every word counts, also in a string or a comment, since a function may be in any language."""
    mentions = Mentions(set(), set())
    for match in _MENTION.finditer(text):
        name = match[1] or match[2] or match[3].lower()
        mentions.names.update([name, name.partition("$")[0]])  # a $ may be in a name, or end the code
        if match[4]:
            mentions.calls.add(name)
    return mentions


def _array(names: Collection[str]) -> str:
    escaped = [name.replace("\\", "\\\\").replace('"', '\\"') for name in names]
    return "{" + ",".join(f'"{name}"' for name in escaped) + "}"


def is_listed(routine: Routine, listed: Collection[str]) -> bool:
    entries = {fold(re.sub(r"[\"`()]", "", entry)) for entry in listed}
    return fold(routine.name) in entries or fold(f"{routine.schema}.{routine.name}") in entries


def _refuse(routine: Routine) -> NoReturn:
    raise QueryRefused(
        f"this would run {routine.name}(), which has its owner's rights (SECURITY DEFINER) and may change things even "
        f"in a read-only transaction. If it only reads, the owner can add {routine.name} to DATABASE_FUNCTIONS."
    )


def _refuse_unseen(why: str, name: str) -> NoReturn:
    raise QueryRefused(
        f"{why}, so this could run a SECURITY DEFINER function, which may change things even in a read-only "
        f"transaction. If it only reads, the owner can add {name} to DATABASE_FUNCTIONS."
    )
