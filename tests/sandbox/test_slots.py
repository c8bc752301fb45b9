import asyncio
import random

from bot.sandbox.slots import Slots


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_a_flood_leaves_room_and_a_freed_slot_goes_to_whoever_holds_fewest():
    slots, inside = Slots(4), []

    async def hold(key):
        async with slots.take(key):
            inside.append(key)
            await asyncio.Future()

    tasks = [asyncio.create_task(hold(key)) for key in "aaaaaabc"]
    await settle()
    assert inside == list("aaab")
    tasks[0].cancel()
    await settle()
    assert inside == list("aaabc")
    for task in tasks:
        task.cancel()


async def test_no_order_of_cancelling_loses_a_slot_or_exceeds_the_total():
    generator, slots, inside, tasks = random.Random(5), Slots(3), set(), []

    async def hold(key):
        async with slots.take(key):
            inside.add(asyncio.current_task())
            try:
                await asyncio.Future()
            finally:
                inside.remove(asyncio.current_task())

    for _ in range(2000):
        if tasks and generator.random() < 0.5:
            tasks.pop(generator.randrange(len(tasks))).cancel()
        else:
            tasks.append(asyncio.create_task(hold(generator.choice("abcde"))))
        if generator.random() < 0.5:
            await asyncio.sleep(0)
        assert len(inside) <= 3
    for task in tasks:
        task.cancel()
    await settle()
    tasks = [asyncio.create_task(hold(key)) for key in "xyz"]
    await settle()
    assert inside == set(tasks)
    for task in tasks:
        task.cancel()
