import shutil

from tests.stage import GROUP, NEWCOMER, OWNER
from tests.stand_ins.model import Step, use

COPY = use("copy_query", sql="select id, game, amount from orders", table="Shop orders")
JOIN = use("query_db", database="uploads", sql="select count(*) + 0.5 from shop_orders join vip using (id)")


async def upload(bot, **fields):
    await bot.say(None, "Table vip", document=bot.telegram.attach(b"id\n1\n2\n99\n", file_name="vip.csv"), **fields)


async def test_a_copy_joins_an_upload_and_outlives_a_restart_but_replaces_no_upload(bot):
    await upload(bot)
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"
    refused = use("copy_query", sql="select 1", table="vip"), use("copy_query", sql=endless, table="shop_orders")
    await bot.ask("join", COPY, *refused, JOIN)
    copied, taken, cut, joined = bot.model.outputs()
    assert "shop_orders (id BIGINT, game VARCHAR, amount DECIMAL" in copied and "2.5" in joined
    assert "that the person uploaded" in taken and "nothing was copied: only 200,000" in cut
    await bot.stop()
    shutil.rmtree(bot.folder / "data")
    await bot.start()
    await bot.ask("again", JOIN)
    assert "2.5" in bot.model.outputs()[-1]

    def joined_beside_a_copy(sql):
        return Step(calls=[*JOIN.calls, ("copy_query", {"sql": sql, "table": "shop_orders"})])

    await bot.ask("together", joined_beside_a_copy("select 99 as id"), joined_beside_a_copy("select nothing"))
    newer, _, stale, failed = bot.model.outputs()[-4:]
    assert "1.5" in newer and failed.startswith("Error:") and stale.startswith("Error: not run: copy_query")


async def test_a_copy_in_a_group_is_not_for_an_analyst_who_may_not_read_its_source(stage):
    await stage.start(DATABASE_URL_OPEN=f"sqlite:///{stage.folder}/shop.db")
    await stage.admit(NEWCOMER, "analyst open")
    peek = use("query_db", database="uploads", sql="from shop_orders")
    for question, user, steps in ("copy", OWNER, [COPY, peek]), ("peek", NEWCOMER, [peek]):
        stage.model.script(question, *steps)
        await stage.say(f"/ask@pocket_bot {question}", f"re: {question}", user=user, chat=GROUP)
        assert ("no database named uploads" in stage.model.outputs()[-1]) == (user == NEWCOMER)
