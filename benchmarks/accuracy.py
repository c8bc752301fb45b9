"""Scores the configured model on questions about two databases: python -m benchmarks.accuracy [WORD ...]

A word is a question's id, a kind (basic, messy…), a set-up (demo, untaught, taught) or a half (tuning, held-out).
Words of one sort add up, and of different sorts narrow: `tuning demo` is the tuning half of the demo's questions.
It reads the model's settings as the bot does, and spends real tokens. Each answer is printed, so that it can be read.
"""

import asyncio
import contextlib
import os
import re
import sqlite3
import sys
import tempfile
import time
import tomllib
from datetime import datetime
from pathlib import Path

from benchmarks.scoring import ADMISSION, Tally, language, model_settings, one_line
from bot import settings
from bot.agent.messages import steps
from bot.cli.terminal import TerminalChat
from bot.data.sql import demo
from bot.masking import Secrets
from bot.wiring.machine import terminal_assistant

HERE = Path(__file__).resolve().parent
CASES = tomllib.loads((HERE / "questions.toml").read_text("utf-8"))
NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.(\d+))?)\s*(万?)")
HALVES = {"tuning", "held-out"}
SETUPS = {
    "demo": {},
    "untaught": {"DATABASE_URL": "shop.db"},
    "taught": {"DATABASE_URL": "shop.db", "KNOWLEDGE_DIR": str(HERE / "messy/knowledge")},
}


def kind(name):
    return name.partition("-")[0]


def select(words):
    """Pairs of a set-up and a question. Raises ValueError for a word that means nothing."""
    sorts = [set(words) & set(sort) for sort in (SETUPS, HALVES, [*CASES, *map(kind, CASES)])]
    if unknown := set(words).difference(*sorts):
        raise ValueError(f"Not known: {', '.join(sorted(unknown))}. The ids are in benchmarks/questions.toml.")
    return [
        (setup, name)
        for setup in SETUPS
        for name, case in CASES.items()
        if (setup == "demo") != (kind(name) == "messy")
        and all(sort & {setup, case["half"], name, kind(name)} for sort in sorts if sort)
    ]


def make_messy(file):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        connection.executescript((HERE / "messy/shop.sql").read_text("utf-8"))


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


async def score(values, pairs):
    """Returns each pair's verdict. The totals are printed even if it is stopped."""
    verdicts, tally = {}, Tally()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # where charts and exports land
        make_messy("shop.db")
        common = model_settings(values) | {"POCKETOPS_HOME": f"{folder}/data", "COMMAND_ROOTS": folder}
        print(f"Model: {settings.parse(common).llm_model}", flush=True)
        try:
            for setup in dict(pairs):
                chosen = settings.parse(common | SETUPS[setup])
                async with terminal_assistant(chosen, Secrets(chosen), []) as assistant:
                    for name in (name for each, name in pairs if each == setup):
                        verdicts[setup, name] = await _put(assistant, setup, name, tally)
        finally:
            print(f"\n{tally}", flush=True)
    return verdicts


async def _put(assistant, setup, name, tally):
    case, conversation, began = CASES[name], TerminalChat(assistant, interactive=False), time.monotonic()
    answers = [await conversation.answer(question) for question in filter(None, [case.get("after"), case["ask"]])]
    tally.spend(time.monotonic() - began, *(answer.usage for answer in answers))
    database = Path("demo.db" if setup == "demo" else "shop.db").absolute()
    today = datetime.now(assistant.settings.timezone).date()
    if setup == "demo":
        demo.ensure(database, today)
    answer, expected, made = answers[-1], gold(case, database, today), steps(conversation.messages)
    text = answer.blocks[0].text
    # With no look at the data, a right figure is a guess. That a column is lacking shows in the prompt's schema.
    by_schema = expected is None and not made
    looked = any(output and not output.failed for _, output in made)
    right = answer.ok and (looked or by_schema) and is_right(text, expected)
    columns = [language(case["ask"]), kind(name), *["admitted with no call"] * (by_schema and right)]
    tally.add(right, [setup, f"{setup}, {case['half']}"], columns)
    print(f"{'right' if right else 'WRONG'} {name} ({setup}, {case['half']}), {tally.seconds[-1]:.0f} s")
    for call, output in made:
        print(f"      {call.name} {one_line(call.arguments)} → {one_line(output.text, 160) if output else '…'}")
    print(f"      expected {expected or 'an admission'}: {one_line(text)}", flush=True)
    return right


def main(words):
    try:
        pairs = select(words)
        asyncio.run(score(settings.gather(os.environ, Path(".env")), pairs))
    except (ValueError, settings.SetupError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped.")


if __name__ == "__main__":
    main(sys.argv[1:])
