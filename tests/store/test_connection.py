import asyncio
import contextlib
import signal
import sys

import pytest

from bot.store import outbox
from bot.store.connection import Batch, Store
from bot.store.work import Lease, LeaseLost, Work
from bot.telegram.send import flood_limits
from tests.stage import until


@pytest.fixture
async def store(stage):
    async with contextlib.aclosing(Store(stage.values["REDIS_URL"], "test")) as store:
        yield store


def pushing():
    batch = Batch()
    batch.add("RPUSH", "list", "x")
    return batch


async def lease_on(store, job):
    await store.write(("HSET", "leases", job, "token"))
    return Lease(store, job, "token", after_crash=False)


async def test_a_write_whose_reply_was_lost_is_not_repeated(store, monkeypatch):
    lease, patiently = await lease_on(store, "turn:1"), store.patiently

    async def twice(request, **_):
        await patiently(request)
        return await patiently(request)

    monkeypatch.setattr(store, "patiently", twice)
    await lease.write(pushing())
    await lease.write(pushing())
    assert await store.get("LLEN", "list") == 2


async def test_a_lost_lease_writes_nothing(store):
    lease = await lease_on(store, "turn:1")
    await store.write(("HSET", "leases", "turn:1", "another"))
    with pytest.raises(LeaseLost):
        await lease.write(pushing())
    assert not await store.get("EXISTS", "list")


async def test_a_job_that_released_its_lease_is_not_cancelled_for_having_lost_it(store, monkeypatch):
    finished, commit = asyncio.Future(), store.commit

    async def overtaken_by_a_heartbeat(*arguments):
        done = await commit(*arguments)
        await work._tick()
        await asyncio.sleep(0)
        return done

    async def job(lease):
        monkeypatch.setattr(store, "commit", overtaken_by_a_heartbeat)
        try:
            await lease.write(pushing(), release=True)
        finally:
            finished.set_result(sys.exception())

    work, batch = Work(store, {"watch": job}), Batch()
    batch.wake("watch:1")
    await store.commit(batch)
    running = asyncio.create_task(work.run())
    try:
        assert await asyncio.wait_for(finished, 30) is None
    finally:
        running.cancel()
        await asyncio.wait([running])


@pytest.mark.parametrize(("chats", "allowed"), [([1] * 9, 3), (range(1, 99), 30)])
async def test_flood_limits(store, monkeypatch, chats, allowed):
    monkeypatch.setattr("bot.telegram.send.CHAT_WINDOW_MS", 3000)
    waits = []
    for chat in chats:
        unhurried = [window._replace(ms=60_000) for window in flood_limits(chat)]
        waits.append(await outbox.pace(await lease_on(store, f"send:{chat}"), unhurried))
    assert waits.count(0) == allowed and all(waits[allowed:])


async def test_a_group_gets_twenty_messages_a_minute(store):
    lease = await lease_on(store, "send:-5")
    waits = [await outbox.pace(lease, flood_limits(-5)[2:]) for _ in range(21)]
    assert waits[:20] == [0] * 20 and waits[20] > 0


async def test_a_silent_redis_is_given_up_on_and_tried_again(stage):
    async with contextlib.aclosing(Store(f"{stage.values['REDIS_URL']}?socket_timeout=0.1", "test")) as store:
        await store.open()
        stage.redis_server.send_signal(signal.SIGSTOP)
        try:
            write = asyncio.create_task(store.commit(pushing()))
            await until(lambda: store.down)
        finally:
            stage.redis_server.send_signal(signal.SIGCONT)
        assert await write and await store.get("LLEN", "list") == 1
