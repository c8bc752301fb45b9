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
    """A person is the owner, or was invited or revoked, or is listed in the settings. The first of these decides."""

    def __init__(self, store: Store, listed: Sequence[int]) -> None:
        self._store = store
        self._listed = listed
        self.listed_owner = listed[0] if listed else None

    async def adopt_listed_owner(self) -> None:
        """Stores the owner, so that pairing stays closed if the list is later emptied."""
        if self.listed_owner:
            await self._store.write(("SET", "owner", self.listed_owner))

    async def owner(self) -> int | None:
        return self._owner(await self._store.get("GET", "owner"))

    async def find(self, id_: int) -> Person | None:
        stored_owner, stored = await self._store.read(("GET", "owner"), ("HGET", "people", id_))
        return self._person(id_, self._owner(stored_owner), stored)

    async def everyone(self) -> list[Person]:
        """The owner comes first."""
        stored_owner, flat = await self._store.read(("GET", "owner"), ("HGETALL", "people"))
        owner = self._owner(stored_owner)
        stored = {int(id_): raw for id_, raw in pairs(flat).items()}
        ids = [*self._listed, *stored]
        if owner:
            ids.insert(0, owner)
        people = [self._person(id_, owner, stored.get(id_)) for id_ in dict.fromkeys(ids)]
        return [person for person in people if person]

    def revoke(self, batch: Batch, id_: int) -> None:
        batch.add("HSET", "people", id_, _REVOKED)

    def invite(self, batch: Batch, rights: Person, seconds: int) -> str:
        """Returns the code that gives these rights, once. Only its digest is stored."""
        code = secrets.token_urlsafe(16)
        batch.add("SET", _invite_key(code), _person.dump_json(rights), "EX", seconds)
        return code

    async def redeem(self, batch: Batch, code: str, id_: int, name: str) -> Person | None:
        """Spends the code. Of two people who bring it at once, the batch of one fails."""
        key = _invite_key(code)
        rights, stored_owner = await self._store.read(("GET", key), ("GET", "owner"))
        if not rights:
            return None
        batch.expect(rights, "GET", key)
        batch.add("DEL", key)
        person = replace(_person.validate_json(rights), id=id_, name=name)
        if person.role != "owner":
            batch.add("HSET", "people", id_, _person.dump_json(person))
            return person
        if self._owner(stored_owner):  # pairing never reopens
            return None
        batch.expect(None, "GET", "owner")
        batch.add("SET", "owner", id_)
        return person

    def remember_language(self, batch: Batch, id_: int, language: str) -> None:
        batch.add("HSET", "languages", id_, language)

    async def language(self, id_: int) -> str:
        stored: bytes | None = await self._store.get("HGET", "languages", id_)
        return stored.decode() if stored else "en"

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

    def move(self, batch: Batch, old_group: int, new_group: int) -> None:
        """The batch fails if another has moved the group meanwhile."""
        batch.expect(1, "SISMEMBER", "groups", old_group)
        batch.add("SREM", "groups", old_group)
        self.open(batch, new_group)

    def _owner(self, stored: bytes | None) -> int | None:
        if self.listed_owner:
            return self.listed_owner
        return int(stored) if stored else None

    def _person(self, id_: int, owner: int | None, stored: bytes | None) -> Person | None:
        if id_ == owner:
            return Person(id_, "owner")
        if stored == _REVOKED:
            return None
        if stored:
            return _person.validate_json(stored)
        if id_ in self._listed:
            return Person(id_, "operator")
        return None


def _invite_key(code: str) -> str:
    return f"invite:{hashlib.sha256(code.encode()).hexdigest()}"
