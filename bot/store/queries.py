"""The queries behind a chat's latest results, for their Chart and Spreadsheet buttons."""

from pydantic import BaseModel

from bot.store.connection import Batch, Store

KEPT_QUERIES = 50


class KeptQuery(BaseModel):
    id: str
    sql: str
    database: str
    title: str | None = None


def keep(batch: Batch, chat: str, query: KeptQuery, seconds: int) -> None:
    batch.add("LPUSH", f"queries:{chat}", query.model_dump_json())
    batch.add("LTRIM", f"queries:{chat}", 0, KEPT_QUERIES - 1)
    batch.add("EXPIRE", f"queries:{chat}", seconds)


async def find(store: Store, chat: str, id_: str) -> KeptQuery | None:
    kept = map(KeptQuery.model_validate_json, await store.get("LRANGE", f"queries:{chat}", 0, -1))
    return next((query for query in kept if query.id == id_), None)
