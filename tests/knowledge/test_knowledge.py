import contextlib
import random
from datetime import date

import pytest

from bot.knowledge.recall.index import WordIndex
from bot.knowledge.recall.lines import ALL_TOPICS_BYTES, matches
from bot.knowledge.words import terms
from bot.store.connection import Batch, Store
from bot.store.knowledge import Fact, Shelf
from tests.alerting import Sender, alert, under
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER
from tests.stand_ins.model import use

RUNBOOK = """# 磁盘 Disk

## High disk usage

先看 /var/log 下的日志文件，再清理。
```
# not a heading
```
## Inodes
Run df -i.
"""


def chatter(count):
    """Facts that share their everyday words with each other, and with most questions."""
    pick = random.Random(1).choice
    things = ["revenue", "users", "refunds", "disk", "errors", "next step", "likely cause", "收入", "用户", "数据"]
    return [f"The {pick(things)} of team{n} is in report_{n}; 统计{pick(things)}时按天计算。" for n in range(count)]


async def stock(stage, facts):
    entries = {n: Fact(id=n, text=text, database="main").model_dump_json() for n, text in enumerate(facts, 1)}
    await stage.redis.hset("pocketops:7001:facts", mapping=entries)
    await stage.redis.set("pocketops:7001:knowledge:version", len(facts))


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        ("How many users churned last week?", "Churn means no login for 30 days."),
        ("昨天的付费率是多少", "付费率 = 付费人数 / 活跃人数"),
        ("查一下ＡＲＰＵ和收入", "arpu leaves out gifts."),
        ("revenue by country", "Countries come from the billing address."),
        ("what is in t_pay_order_202606", "t_pay_order_YYYYMM keeps amounts in fen."),
        ("why does it stop after 4500 s", "The gateway gives up at 4500."),
        ("HighDiskUsage", "On high-disk-usage, rotate first."),
    ],
)
def test_the_right_fact_is_the_best_of_a_thousand(question, fact):
    entries = [Fact(id=1, text=text) for text in [*chatter(999), fact]]
    assert WordIndex(entries).search(terms(question), lambda _: True)[0] == 999


def test_a_new_fact_does_not_have_the_others_cut_into_terms_again(monkeypatch):
    entries, cut = [Fact(text="refunds take a week")], []
    earlier = WordIndex(entries)
    monkeypatch.setattr("bot.knowledge.recall.index.terms", lambda text: cut.append(text) or terms(text))
    index = WordIndex([Fact(text="amounts are in fen", id=1), *entries], earlier)
    assert [text for text in cut if text.strip()] == ["amounts are in fen"]
    assert index.search(terms("refund"), bool) == [1]


async def test_doctor_counts_the_passages_and_names_a_file_that_nobody_reads(stage):
    (stage.logs / "terms.md").write_text("A whale pays over 1,000 a month.")
    assert "1 passages" in (await stage.run("doctor", KNOWLEDGE_DIR=stage.logs))[1]
    (stage.logs / "databases").mkdir()
    (stage.logs / "databases/mian.md").write_text("Amounts are in fen.")
    code, printed = await stage.run("doctor", KNOWLEDGE_DIR=stage.logs)
    assert code and "nobody reads the files about mian" in printed


async def test_a_fact_from_another_process_is_known_and_its_number_is_not_reused(bot):
    await bot.say("/teach Years start in April.", "#1")
    await bot.ask("first")
    async with contextlib.aclosing(Store(bot.values["REDIS_URL"], "7001")) as store:
        shelf, late = Shelf(store), Batch()
        first = await shelf.read()
        shelf.expect(late, first)
        shelf.change(late, save=[Fact(id=first.next_id, text="Too late.")])
        await bot.say("/teach Weeks start on Monday.", "#2")
        assert not await store.commit(late)
        batch = Batch()
        shelf.change(
            batch, save=[Fact(id=(await shelf.read()).next_id, text="Years start in July.")], delete=first.facts
        )
        assert await store.commit(batch)
    await bot.ask("second")
    assert "[#3] Years start in July" in bot.model.seen() and "April" not in bot.model.seen()


async def test_a_fact_reaches_every_chat_but_only_those_who_may_read_its_subject(stage):
    await stage.start(DATABASE_URL_HR=stage.folder / "shop.db")
    await stage.admit(NEWCOMER, "analyst main")
    for typed in (
        "Years start in April.",
        "＠Main：金额单位是分",
        "@hr. Bonuses are banded.",
        "@web-1 Logs rotate nightly.",
    ):
        await stage.say(f"/teach {typed}", "Saved as")
    await stage.say("/teach @hrr Bonuses", "no database or host named hrr")
    for unclear in ("@hr's bonuses are secret", "@ hr Bonuses", "@main @hr Bonuses", "replace #1 @hr Bonuses"):
        await stage.say(f"/teach {unclear}", "Teach like this")
    await stage.say("/teach replace #3 Bonuses are flat.", "about hr")
    words = ["April", "金额单位", "flat", "nightly", "banded"]
    for user, expected in ((OPERATOR, words[:4]), (NEWCOMER, words[:2])):
        await stage.ask(f"bonuses and logs {user}", use("get_schema", database="main"), user=user)
        listed = await stage.say("/notes", "April", user=user)
        assert [word for word in words if word in stage.model.seen()] == expected
        assert [word for word in words if word in listed["text"]] == expected
    await stage.say("/teach replace #5 Mine.", "not found", user=NEWCOMER)
    assert "operator" in await stage.tap(listed, "Delete #1", NEWCOMER)
    await stage.tap(await stage.say("/notes april", "April"), "Delete #1")
    await stage.ask("again", user=OPERATOR)
    assert "April" not in stage.model.seen()


async def test_the_model_remembers_only_after_a_tap(bot):
    for question, label in (("one", "❌ Deny"), ("two", "✅ Approve")):
        card = await bot.approval(question, use("remember", text=f"fact\u202e-{question}", database="main"))
        await bot.tap(card, label)
        await bot.shown(f"re: {question}")
    card = await bot.approval("three", use("remember", text="fact-three", replaces=1))
    assert "fact-two" in card["text"]
    await bot.ask("hello", user=OPERATOR)
    assert [each for each in ("one", "two", "three") if f"fact-{each}" in bot.model.seen()] == ["two"]


async def test_an_analysts_facts_wait_for_the_owner_and_only_so_many(bot, monkeypatch):
    monkeypatch.setattr("bot.knowledge.library.MAX_WAITING", 1)
    await bot.admit(NEWCOMER, "analyst")
    await bot.say("/teach @main Gifts are free.", user=NEWCOMER)
    card = await bot.shown("Gifts are free.", OWNER)
    await bot.say("/teach More.", "already waiting", user=NEWCOMER)
    await bot.say("/notes", "No notes")
    await bot.tap(card, "✅ Approve")
    await bot.shown("Saved as #1", NEWCOMER)
    await bot.tap(await bot.say("/notes", "Gifts", user=NEWCOMER), "Delete #1", NEWCOMER)
    await bot.shown("Deleted #1", NEWCOMER)


async def test_of_a_thousand_facts_a_turn_gets_the_few_that_matter_for_one_read(bot, monkeypatch):
    await bot.ask("warm")
    await bot.ask("hello", user=OPERATOR)
    bare = len(bot.model.seen())
    await stock(bot, ["Churn means 30 idle days.", "orders.amount is in fen.", *chatter(998)])
    await bot.tap(
        await bot.approval("keep", use("save_report", name="churn", sql="select '{today}' as idle")), "✅ Approve"
    )
    await bot.shown("re: keep")
    await bot.tap(await bot.say("/notes", "team997"), "990 more")
    await bot.shown("team987")

    reads, real = [], Store.read
    monkeypatch.setattr(Store, "read", lambda self, *commands: reads.append(commands) or real(self, *commands))
    await bot.ask("did users churn?", use("get_schema", search="orders"), user=OPERATOR)
    assert str(reads).count("knowledge") == 1
    assert "More on main" in bot.model.seen()
    assert "30 idle days" in bot.model.seen()
    assert "/report churn (its dates as {today}): select '20" in bot.model.seen()
    assert "in fen" in bot.model.outputs()[0]
    assert len(bot.model.seen()) < bare + 3000


async def test_an_alert_brings_its_runbook_and_an_edit_needs_no_restart(stage):
    (runbooks := stage.folder / "kb/runbooks").mkdir(parents=True)
    await stock(stage, chatter(1000))
    sender = await Sender.start(stage, KNOWLEDGE_DIR=runbooks.parent)
    (runbooks / "other.md").write_text("\n".join(f"# Case {n}\nFind the likely cause and evidence." for n in range(50)))
    (runbooks / "ops.md").write_text(RUNBOOK)
    await sender.send(alert("HighDiskUsage"))
    await under(stage, await stage.shown("HighDiskUsage"))
    assert "再清理" in stage.model.seen()
    assert "# Case" not in stage.model.seen()
    (runbooks / "ops.md").write_text(RUNBOOK.replace("df -i", "df -hi"))
    await stage.ask("out of inodes")
    assert "df -hi" in stage.model.seen()


async def test_the_terminal_reads_the_folder(stage):
    (stage.logs / "terms.md").write_text("A whale pays over 1,000 a month.")
    code, _ = await stage.run("ask", "hello", KNOWLEDGE_DIR=stage.logs, REDIS_URL=None)
    assert code == 0
    assert "A whale pays" in stage.model.seen()


def test_each_alert_of_an_incident_gets_its_own_runbook_within_a_bound():
    names = ["SiteDown", *(f"Queue{word}IsGrowingFast" for word in ("Mail", "Print", "Billing", "Export", "Audit"))]
    known = [Fact(host=name, text=f"{name} step {n}. {'x' * 350}") for name in names for n in range(12)]
    index = WordIndex(known)
    lines = matches(known, [index.search(terms(name), bool) for name in [*names[1:] * 3, names[0]]], date.today())
    assert all(f"{name} step {n}." in "".join(lines) for name in names for n in range(4))
    assert len("".join(lines[:-1])) <= ALL_TOPICS_BYTES and "left out" in lines[-1]


async def test_a_note_is_a_fact_of_one_chat_and_follows_its_group(bot):
    await bot.say("/note@pocket_bot tabs,\nnot spaces", "Noted", chat=GROUP)
    await bot.say("/notes", "No notes")
    await bot.say("/teach replace #1 spaces", "not found")
    await bot.ask("tabs or spaces?")
    assert "not spaces" not in bot.model.seen()
    bot.telegram.write(OWNER, chat=GROUP, migrate_to_chat_id=-1009)
    await bot.settled()
    await bot.say("/ask@pocket_bot and here", "re: and here", chat=-1009)
    assert "not spaces" in bot.model.seen()
