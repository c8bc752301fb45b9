"""Scores the configured model on the demo database: python -m benchmarks.accuracy [ID ...]

It reads the model's settings as the bot does, and spends real tokens. Each answer is printed, so that it can be read.
"""

import asyncio
import contextlib
import os
import re
import sqlite3
import statistics
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path

from bot import app, settings
from bot.agent.messages import steps
from bot.cli.terminal import Conversation
from bot.display.blocks import clip
from bot.masking import Secrets
from bot.tools.sql import demo

CASES = tomllib.loads(Path(__file__).with_name("questions.toml").read_text("utf-8"))
NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.(\d+))?)\s*(万?)")
ADMISSION = re.compile(
    r"can.?t|cannot|unable|not (available|recorded|stored|tracked|possible)|(doesn.t|does not|don.t|do not) "
    r"(have|contain|include|record|store|track)|\bno \w+( \w+){0,3} (data|column|table|field|information)|there is no"
    r"|没有|无法|不包含|未包含|未记录|不存在|缺少",
    re.IGNORECASE,
)


def gold(case, database, today):
    """The values that a right answer states. Text with `|` has several spellings."""
    if "sql" not in case:
        return None
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return [value for row in connection.execute(case["sql"], {"today": str(today)}) for value in row]


def is_right(text, values):
    if values is None:
        return bool(ADMISSION.search(text))
    return all(_names(text, value) if isinstance(value, str) else _states(text, value) for value in values)


def _names(text, value):
    return any(spelling.lower() in text.lower() for spelling in value.split("|"))


def _states(text, value):
    """A number may be rounded, by up to 1%, to the digits that it shows."""
    for digits, decimals, myriads in NUMBER.findall(text):
        scale = 10_000 if myriads else 1
        error = abs(float(digits.replace(",", "")) * scale - value)
        if error <= min(0.5 * scale / 10 ** len(decimals), value / 100) + 1e-9:
            return True
    return False


async def score(values, names):
    """Returns each case's verdict."""
    verdicts, by_kind, seconds, tokens = {}, defaultdict(list), [], [0, 0, 0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # where charts and exports land
        model = {name: value for name, value in values.items() if not name.startswith(("DATABASE_", "COMMAND_"))}
        chosen = settings.parse(model | {"POCKETOPS_HOME": f"{folder}/data", "COMMAND_ROOTS": folder})
        async with app.assistant(chosen, Secrets(chosen), []) as assistant:
            for name in names:
                case, conversation, began = CASES[name], Conversation(assistant, interactive=False), time.monotonic()
                for question in filter(None, [case.get("after"), case["ask"]]):
                    answer = await conversation.answer(question)
                    tokens = [sum(pair) for pair in zip(tokens, vars(answer.usage).values(), strict=True)]
                seconds.append(time.monotonic() - began)
                database, today = Path(assistant.databases.sources["main"].options["path"]), assistant.now().date()
                demo.ensure(database, today)
                text, expected = answer.blocks[0].text, gold(case, database, today)
                # With no look at the data, a right figure is a guess and "I cannot" is a habit.
                looked = any(output and not output.failed for _, output in steps(conversation.messages))
                verdicts[name] = right = answer.ok and looked and is_right(text, expected)
                for kind in (name.partition("-")[0], "English" if case["ask"].isascii() else "Chinese", "all"):
                    by_kind[kind].append(right)
                print(f"{'right' if right else 'WRONG'} {name}, {len(answer.steps)} calls, {seconds[-1]:.0f} s")
                print(f"      expected {expected or 'an admission'}: {clip(' '.join(text.split()), 300)}", flush=True)
    print(f"\n{chosen.llm_model}:", ", ".join(f"{kind} {sum(each)}/{len(each)}" for kind, each in by_kind.items()))
    print("Tokens: {:,} in ({:,} cached), {:,} out.".format(*tokens), f"Median: {statistics.median(seconds):.1f} s.")
    return verdicts


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"No such question: {', '.join(unknown)}. The ids are in benchmarks/questions.toml.")
    asyncio.run(score(settings.gather(os.environ, Path(".env")), sys.argv[1:] or list(CASES)))
