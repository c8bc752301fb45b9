"""What a group's members share, and what they do not."""

import asyncio

from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, in_turn, use

SUPERGROUP = -1009


async def test_an_analyst_gets_no_result_that_was_fetched_with_somebody_elses_rights(bot):
    await bot.admit(NEWCOMER, "analyst")
    bot.model.script("the log", use("run_command", command="cat app.log"))
    answer = await bot.say("/ask@pocket_bot the log", "re: the log", chat=GROUP)
    bot.model.script("mine", use("query_db", sql="select 'own-' || 'result'"))
    own = await bot.say("/ask@pocket_bot mine", "re: mine", user=NEWCOMER, chat=GROUP)
    await bot.say("/ask@pocket_bot repeat it", "re: repeat it", user=NEWCOMER, chat=GROUP)
    seen = bot.model.seen()
    assert "disk is full" not in seen and "re: the log" in seen and "own-result" in seen
    assert "Only an operator" in await bot.tap(answer, "Steps", NEWCOMER)
    await bot.say("/trace@pocket_bot on", "Only an operator", user=NEWCOMER, chat=GROUP)
    await bot.tap(own, "Steps", NEWCOMER)
    await bot.shown("own-result", GROUP)

    await bot.say("/ask@pocket_bot again", "re: again", user=OPERATOR, chat=GROUP)
    assert "disk is full" in bot.model.seen() and not bot.model.invalid


async def test_a_supergroup_keeps_its_uploads_its_open_card_and_its_unanswered_questions(stage):
    await stage.start(COMMAND_ACTIONS="mkdir one")
    document = stage.telegram.attach(b"game,amount\nDune,7\n", file_name="sales.csv")
    await stage.say(None, "sales", chat=GROUP, document=document, caption="@pocket_bot look")
    await stage.shown("re: look", GROUP)
    stage.model.script("make it", use("run_command", command="mkdir one"))
    await stage.say("/ask@pocket_bot make it", "Approve this?", chat=GROUP)
    stage.model.script("slow", in_turn(Step("…", gate=asyncio.Event()), Step()))
    asked = len(stage.model.requests)
    stage.telegram.write(OWNER, "/ask@pocket_bot slow", chat=GROUP)
    await until(lambda: len(stage.model.requests) > asked)
    stage.telegram.write(OPERATOR, "/sql@pocket_bot @uploads select amount * 6 from sales", chat=GROUP)

    stage.telegram.write(OWNER, chat=GROUP, migrate_to_chat_id=SUPERGROUP)
    await stage.shown("re: slow", SUPERGROUP)
    await stage.shown("42", SUPERGROUP)
    await stage.tap(await stage.shown("Approve this?", SUPERGROUP), "Approve")
    await stage.shown("re: make it", SUPERGROUP)
    assert (stage.logs / "one").exists()
