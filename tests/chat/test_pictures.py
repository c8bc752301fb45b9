import base64

from tests.stage import OWNER
from tests.stand_ins.model import Step

PICTURES, HISTORY = (f"pocketops:7001:{kind}:{OWNER}" for kind in ("pictures", "history"))


def photo(stage, data, **fields):
    return [stage.telegram.attach(data, width=1, height=1) | fields]


def carried(stage):
    parts = [
        part for m in stage.model.requests[-1]["messages"] if isinstance(m["content"], list) for part in m["content"]
    ]
    return [base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part]


async def test_too_many_pictures_are_named_and_the_rest_are_stored_once(bot):
    album = [f"picture {number}".encode() * 1000 for number in range(12)]
    for data in album:
        bot.telegram.write(OWNER, photo=photo(bot, data), media_group_id="g")
    await bot.ask("these?")
    assert "first 10 of these 12" in bot.telegram.texts(OWNER)[0] and "2 further pictures" in bot.model.seen()
    assert carried(bot) == album[:10] and len(b"".join(await bot.redis.lrange(HISTORY, 0, -1))) < 2000

    await bot.say(None, "re: this?", photo=photo(bot, b"new"), caption="this?")
    assert carried(bot) == [b"new"] and await bot.redis.hlen(PICTURES) == 1
    assert "no longer sees" in bot.telegram.texts(OWNER)[-2]
    await bot.say("/reset", "history")
    assert not await bot.redis.exists(PICTURES)


async def test_pictures_are_bounded_by_their_size_too(bot):
    for data in (b"a", b"b", b"c"):
        bot.telegram.write(OWNER, photo=photo(bot, data, file_size=5 << 20), media_group_id="g")
    await bot.ask("these?")
    assert carried(bot) == [b"a", b"b"] and "first 2 of these 3" in bot.telegram.texts(OWNER)[0]


async def test_a_picture_goes_with_three_more_questions(bot):
    await bot.say(None, "re: this?", photo=photo(bot, b"old"), caption="this?")
    for number in range(4):
        await bot.ask(f"and {number}?")
        assert carried(bot) == [b"old"] * (number < 3)


async def test_an_expired_picture_is_named(bot):
    await bot.say(None, "re: this?", photo=photo(bot, b"a"), caption="this?")
    await bot.redis.delete(PICTURES)
    await bot.say("and now?", "no longer sees")


async def test_a_model_that_cannot_see_does_not_break_the_chat(bot):
    bot.model.default = lambda _: Step("image input is not supported", status=500) if carried(bot) else Step()
    await bot.say(None, "may not take pictures", photo=photo(bot, b"a"), caption="this?")
    await bot.ask("and without?")
