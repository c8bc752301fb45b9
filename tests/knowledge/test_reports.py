import io
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from python_calamine import CalamineWorkbook

from bot.knowledge.doubts import resting_on
from bot.store.knowledge import Fact, Report
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use
from tests.stand_ins.telegram import buttons

BY_GAME = "select game, sum(amount) as total from orders group by 1"


def labels(message):
    return [button["text"] for button in buttons(message)]


async def save(stage, question, **arguments):
    card = await stage.approval(question, use("save_report", **arguments))
    preview = card["text"]
    await stage.tap(card, "✅ Approve")
    await stage.shown(f"re: {question}")
    return preview


async def files(stage, count, chat=OWNER):
    def sent():
        return [message["data"] for message in stage.telegram.chats[chat] if message.get("data")]

    await until(lambda: len(sent()) >= count)
    return sent()


async def test_a_report_runs_for_a_colleague_with_its_chart_and_file_and_no_model(bot):
    yesterday = datetime.now(ZoneInfo("Asia/Shanghai")) - timedelta(1)
    bot.sql(f"create table pay_{yesterday:%Y%m} as select * from orders")
    sql = BY_GAME.replace("orders", "pay_{yesterday:%Y%m}")
    preview = await save(bot, "keep it", name="Daily 收入", sql=sql, chart="bar", format="csv")
    assert sql in preview
    assert "rows: 2" in preview
    asked = len(bot.model.requests)
    assert "show_query" not in str(bot.model.requests)
    assert labels(await bot.say("/report daily  收入", "530", user=OPERATOR)) == []
    picture, table = await files(bot, 2, OPERATOR)
    assert picture.startswith(b"\x89PNG")
    assert b"Dune,530" in table
    assert len(bot.model.requests) == asked
    await bot.ask("add a column to daily 收入")
    assert f"as {{yesterday:%Y%m}}): {BY_GAME}".replace("orders", f"pay_{yesterday:%Y%m}") in bot.model.seen()


async def test_a_tap_replaces_no_report_that_its_card_did_not_show(bot):
    card = await bot.approval("slow", use("save_report", name="total", sql="select 1"), user=OPERATOR)
    await save(bot, "quick", name="total", sql="select 200 + 22")
    await bot.tap(card, "✅ Approve", OPERATOR)
    await bot.shown("re: slow", OPERATOR)
    assert "newer than what was approved" in bot.model.outputs()[-1]
    await bot.say("/report total", "222")


async def test_a_report_is_replaced_by_name_run_from_the_list_and_deleted(bot):
    await save(bot, "first", name="total", sql="select 111")
    assert "It replaces #1" in await save(bot, "second", name="Total", sql="select 200 + 22")
    listed = await bot.say("/report", "Total")
    assert labels(listed) == ["▶ Total", "Delete #2"]
    await bot.tap(listed, "▶ Total")
    await bot.shown("222")
    await bot.say("/report “total”", "222")
    await bot.tap(listed, "Delete #2")
    assert "gone" in await bot.tap(listed, "▶ Total")
    await bot.say("/report total", "no report of that name")


async def test_a_broken_report_is_refused_before_anyone_is_asked(bot):
    broken = [{"sql": "delete from orders"}, {"sql": "select game from orders", "chart": "pie"}]
    broken.append({"sql": "select 1 -- \U000e0041"})
    await bot.ask("save", *(use("save_report", name="x", **each) for each in broken))
    assert [result[:6] for result in bot.model.outputs()] == ["Error:"] * 3
    await bot.say("/report", "no reports")


async def test_reports_and_buttons_follow_the_rights_of_whoever_asks_or_taps(stage):
    await stage.start(DATABASE_URL_HR=stage.folder / "shop.db")
    await stage.admit(NEWCOMER, "analyst hr")
    await save(stage, "keep", name="games", sql=BY_GAME, database="main")
    await stage.say("/report games", "no report of that name", user=NEWCOMER)
    await stage.ask("take it", use("save_report", name="games", sql="select 1"), user=NEWCOMER)
    assert "taken" in stage.model.outputs()[0]

    listed = await stage.say("/report@pocket_bot", "games", chat=GROUP)
    assert "not yours" in await stage.tap(listed, "▶ games", NEWCOMER)
    assert "not yours" in await stage.tap(listed, "Delete #1", NEWCOMER)
    result = await stage.say(f"/sql@pocket_bot {BY_GAME}", "530", chat=GROUP)
    await stage.tap(result, "📄 Spreadsheet", NEWCOMER)
    await stage.shown("no database named main", GROUP)

    await stage.tap(result, "📄 Spreadsheet", OPERATOR)
    await stage.tap(result, "📈 Chart", OPERATOR)
    sheet, picture = await files(stage, 2, GROUP)
    assert ["Dune", 530] in CalamineWorkbook.from_filelike(io.BytesIO(sheet)).get_sheet_by_index(0).to_python()
    assert picture.startswith(b"\x89PNG")
    assert labels(await stage.say("/sql select game from orders", "星海")) == ["📄 Spreadsheet"]
    await stage.say("/reset@pocket_bot", "cleared", chat=GROUP)
    assert "no longer kept" in await stage.tap(result, "📈 Chart")


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        (Fact(id=9, database="main", text="Revenue is orders.amount where status is paid"), ["takings"]),
        (Fact(id=9, text="Amounts are in fen"), ["takings", "wages"]),
        (Fact(id=9, database="main", text="日活不含测试账号"), ["日活"]),
        (Fact(id=9, database="main", text="t_login_YYYYMM has one row a session"), ["日活"]),
        (Fact(id=1, database="main", text="Leave the testers out"), ["takings", "日活"]),
        (Fact(id=9, database="main", text="Leave the testers out"), []),
        (Fact(id=1, database="main", text="A count of stock.shelf is a sum"), []),
        (Fact(id=1, host="web1", text="orders are logged in /var/log"), []),
    ],
)
def test_the_reports_that_may_rest_on_a_fact(old, expected):
    reports = [
        Report(id=2, name="takings", database="main", sql="select sum(amount) from orders where status = 'paid'"),
        Report(id=3, name="日活", database="main", sql="select count(*) from t_login_{today:%Y%m} order by 1"),
        Report(id=4, name="wages", database="hr", sql="select sum(amount) from staff"),
    ]
    assert [report.name for report in resting_on(old, None, reports)] == expected
    assert resting_on(old, old, reports) == []


async def test_a_report_is_in_doubt_from_a_facts_change_until_someone_confirms_it(bot):
    await bot.say("/teach @main Revenue is orders.amount where status is paid", "#1")
    fixed = f"{datetime.now():%Y}-01-01"
    assert f"stay the same at every run: {fixed}" in await save(
        bot, "keep", name="takings", sql=f"select sum(amount) from orders where status = 'paid' and '{fixed}' > ''"
    )
    await bot.say("/teach replace #1 Revenue is orders.amount, refunded or not", "• takings")
    await bot.ask("amount of orders?", user=OPERATOR)
    assert "takings" not in bot.model.seen()
    await bot.ask("mend takings", user=OPERATOR)
    assert "may now be wrong: select sum" in bot.model.seen() and "checked query" not in bot.model.seen()
    assert "has changed" in (await bot.say("/report takings", "130"))["text"]

    await bot.tap(await bot.say("/report", "has changed"), "#2 is still right")
    assert "has changed" not in (await bot.say("/report takings", "130"))["text"]
    await bot.tap(await bot.say("/notes", "Revenue"), "Delete #3")
    assert "• takings" in (await bot.shown("Deleted #3"))["text"]
