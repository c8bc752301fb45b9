"""What the job `incidents:<chat>` reads at the start of a run, and crosses off at its end."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from bot import background
from bot.store.alerts import Delivery, job_of
from bot.store.connection import Batch, Store, pairs
from bot.store.duty import Silence
from bot.store.incidents import MAX_KEPT, ChatEvent, Gist, is_much, live_key

MAX_EVENTS = 200  # that one run of the job takes
_event: TypeAdapter[ChatEvent] = TypeAdapter(Annotated[ChatEvent, Field(discriminator="kind")])


class Agenda(NamedTuple):
    """What a run of a chat's job starts from."""

    events: list[ChatEvent]
    more: bool  # events wait behind those
    live: dict[str, Gist]  # by id, the incidents that are open or ended lately
    silences: list[Silence]
    has_refused: bool  # the chat would not take a post, which is now held


async def read(store: Store, chat: str) -> Agenda:
    events, live, silences, has_refused = await store.read(
        ("LRANGE", f"events:{chat}", 0, MAX_EVENTS),
        ("HGETALL", live_key(chat)),
        ("HVALS", "silences"),
        ("SISMEMBER", "held:refused-by", chat),
    )
    taken = events[:MAX_EVENTS]
    return Agenda(
        events=await background.compute(partial(_read_events, taken), is_much(taken)),
        more=len(events) > MAX_EVENTS,
        live={id_: Gist.model_validate_json(raw) for id_, raw in pairs(live).items()},
        silences=[Silence.model_validate_json(raw) for raw in silences],
        has_refused=bool(has_refused),
    )


def finish(batch: Batch, chat: str, done: Agenda) -> None:
    batch.add("LTRIM", f"events:{chat}", len(done.events), -1)
    heard = sum(len(event.alerts) for event in done.events if isinstance(event, Delivery))
    batch.add("DECRBY", f"events:{chat}:alerts", heard)
    if done.more:
        batch.wake(job_of(chat))


async def known_ends(store: Store, chat: str, keys: Sequence[str]) -> set[str]:
    """Those of the alerts whose end the chat has heard of before."""
    if not keys:
        return set()
    scores = await store.read(*(("ZSCORE", f"incidents:ends:{chat}", key) for key in keys))
    return {key for key, score in zip(keys, scores, strict=True) if score}


def remember_ends(batch: Batch, chat: str, keys: Sequence[str], now: float) -> None:
    for key in keys:
        batch.add("ZADD", f"incidents:ends:{chat}", now, key)
    if keys:
        batch.add("ZREMRANGEBYRANK", f"incidents:ends:{chat}", 0, -MAX_KEPT - 1)


def _read_events(stored: Sequence[bytes]) -> list[ChatEvent]:
    return [_event.validate_json(raw) for raw in stored]
