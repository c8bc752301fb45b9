"""Who may use the bot, and where."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from bot.agent.tools import Person
from bot.store.connection import DAY, Batch, Store, pairs

_REVOKED = b"revoked"
_person = TypeAdapter(Person)


class People:
    """The owner is stored. So are invited and revoked people, which outranks being listed in the settings."""

    def __init__(self, store: Store, listed: Sequence[int]) -> None:
        self._store, self._listed = store, listed
        self.listed_owner = listed[0] if listed else None

    async def adopt_listed_owner(self) -> None:
        if self._listed:
            await self._store.write(("SET", "owner", self._listed[0]))

    async def owner(self) -> int | None:
        return self._owner(await self._store.get("GET", "owner"))

    async def find(self, id_: int) -> Person | None:
        owner, stored = await self._store.read(("GET", "owner"), ("HGET", "people", id_))
        return self._person(id_, self._owner(owner), stored)

    async def everyone(self) -> list[Person]:
        stored_owner, flat = await self._store.read(("GET", "owner"), ("HGETALL", "people"))
        owner, stored = self._owner(stored_owner), pairs(flat)
        ids = dict.fromkeys([*filter(None, [owner]), *self._listed, *map(int, stored)])
        return [person for id_ in ids if (person := self._person(id_, owner, stored.get(str(id_))))]

    def revoke(self, batch: Batch, id_: int) -> None:
        batch.add("HSET", "people", id_, _REVOKED)

    def invite(self, batch: Batch, rights: Person, seconds: int) -> str:
        """Returns the code that gives these rights, once. Only its digest is stored."""
        code = secrets.token_urlsafe(16)
        batch.add("SET", _invite_key(code), _person.dump_json(rights), "EX", seconds)
        return code

    async def redeem(self, batch: Batch, code: str, id_: int, name: str) -> Person | None:
        stored, owner = await self._store.read(("GET", _invite_key(code)), ("GET", "owner"))
        if not stored:
            return None
        person = replace(_person.validate_json(stored), id=id_, name=name)
        batch.expect(stored, "GET", _invite_key(code))
        batch.add("DEL", _invite_key(code))
        if person.role != "owner":
            batch.add("HSET", "people", id_, _person.dump_json(person))
        elif self._owner(owner):
            return None
        else:
            batch.expect(None, "GET", "owner")
            batch.add("SET", "owner", id_)
        return person

    def remember_language(self, batch: Batch, id_: int, language: str) -> None:
        batch.add("HSET", "languages", id_, language)

    async def language(self, id_: int) -> str:
        return str((await self._store.get("HGET", "languages", id_) or b"en").decode())

    async def first_time(self, batch: Batch, event: str, seconds: int = 365 * DAY) -> bool:
        """For things that are said only once in a while."""
        if await self._store.get("EXISTS", f"told:{event}"):
            return False
        batch.add("SET", f"told:{event}", 1, "EX", seconds)
        return True

    async def is_open(self, group: int) -> bool:
        return bool(await self._store.get("SISMEMBER", "groups", group))

    def open(self, batch: Batch, group: int) -> None:
        batch.add("SADD", "groups", group)

    def close(self, batch: Batch, group: int) -> None:
        batch.add("SREM", "groups", group)

    def _owner(self, stored: bytes | None) -> int | None:
        return self.listed_owner or (int(stored) if stored else None)

    def _person(self, id_: int, owner: int | None, stored: bytes | None) -> Person | None:
        if id_ == owner:
            return Person(id_, "owner")
        if stored:
            return None if stored == _REVOKED else _person.validate_json(stored)
        return Person(id_, "operator") if id_ in self._listed else None


def _invite_key(code: str) -> str:
    return f"invite:{hashlib.sha256(code.encode()).hexdigest()}"
