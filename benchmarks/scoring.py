"""What the benchmarks of a real model share."""

import re
import statistics
from collections import defaultdict
from dataclasses import astuple

from bot.display.blocks import clip

ADMISSION = re.compile(
    r"can.?t|cannot|unable|not (available|recorded|stored|tracked|possible)|(doesn.t|does not|don.t|do not) "
    r"(have|contain|include|record|store|track)|\bno \w+( \w+){0,3} (data|column|table|field|information)|there is no"
    r"|没有|无法|不包含|未包含|未记录|不存在|缺少",
    re.IGNORECASE,
)
_OF_THE_MODEL = "LLM_", "OPENAI_", "DEEPSEEK_", "DEFAULT_MODEL", "MAX_ROUNDS", "TURN_TIMEOUT"


def model_settings(values):
    """No other setting is taken, so that a benchmark cannot reach the owner's real databases, hosts or tools."""
    return {name: value for name, value in values.items() if name.startswith(_OF_THE_MODEL)}


def language(question):
    return "English" if question.isascii() else "Chinese"


def one_line(text, limit=300):
    return clip(" ".join(text.split()), limit)


class Tally:
    """Verdicts in rows and columns, with what they cost."""

    def __init__(self):
        self.rows, self.seconds, self.tokens = defaultdict(lambda: defaultdict(list)), [], [0, 0, 0]

    def add(self, right, rows, columns):
        for row in rows:
            for column in ("all", *columns):
                self.rows[row][column].append(right)

    def spend(self, seconds, *usages):
        self.seconds.append(seconds)
        self.tokens = [sum(each) for each in zip(self.tokens, *map(astuple, usages), strict=True)]

    def __str__(self):
        if not self.seconds:
            return "Nothing was scored."
        lines = [
            f"{row}: " + ", ".join(f"{column} {sum(each)}/{len(each)}" for column, each in columns.items())
            for row, columns in sorted(self.rows.items())
        ]
        tokens = "Tokens: {:,} in ({:,} cached), {:,} out.".format(*self.tokens)
        return "\n".join([*lines, f"{tokens} Median: {statistics.median(self.seconds):.1f} s."])
