"""format-1.json is what the first release stored, as Redis commands. It must never be edited or made again."""

import json
import time
from pathlib import Path

from tests.stage import GROUP, NEWCOMER, OPERATOR
from tests.stand_ins.model import use


async def test_what_format_1_stored_opens_whole(stage):
    stored = Path(__file__).with_name("format-1.json").read_text("utf-8")
    for command in json.loads(stored.replace("1111111111.5", str(time.time()))):  # its stand-in for "just now"
        await stage.redis.execute_command(*command)
    await stage.start()

    await stage.shown("re: first", NEWCOMER)  # a turn under way
    await stage.shown("re: second", NEWCOMER)  # an inbox
    await stage.shown("Approve this?", OPERATOR)  # an outbox
    await stage.shown("Nobody approved", OPERATOR)  # an approval that has run out
    await stage.shown("🔴 orders")  # a watch
    await stage.say("/users", "User3 · 3 · analyst · main")
    await stage.say("/audit", "run_command mkdir one")
    await stage.say("/usage", "4,000 in")
    await stage.ask("again", use("query_db", database="uploads", sql="select amount * 6 from sales"))
    assert "42" in stage.model.outputs()[-1] and "re: total" in stage.model.seen() and "in yuan" in stage.model.seen()
    await stage.shown("1. query_db")  # /trace is still on
    await stage.say("/ask@pocket_bot still open", "re: still open", user=OPERATOR, chat=GROUP)
