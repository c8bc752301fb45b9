"""What a person is shown of a turn. The evidence is written from the execution record, never by the model."""

import json
from collections import Counter
from collections.abc import Sequence

from bot.agent.events import Answered
from bot.agent.messages import Call, Message, Output, Question
from bot.agent.model import ModelError
from bot.agent.tools import Result
from bot.assistant.figures import unsupported
from bot.display.blocks import Block, Text, both_ends, clip, well_formed
from bot.display.texts import say
from bot.hosts.several import some

Steps = Sequence[tuple[Call, Output | None]]

TRACE_CHARS = 12_000
_KINDS = dict.fromkeys(("query_db", "export_query", "chart_query", "copy_query"), "query") | {"run_command": "command"}


def answer(outcome: Answered, history: Sequence[Message], language: str) -> list[Block]:
    notices = [f"cut_{outcome.cut}"] if outcome.cut else []
    notices += ["figures_unsupported"] if unsupported(outcome.text, history) else []
    blocks: list[Block] = [Text(outcome.text, "markdown"), *(Text(say(language, key), "italic") for key in notices)]
    question = next((each for each in reversed(history) if isinstance(each, Question)), None)
    if question and question.notice:
        blocks.append(Text(question.notice, "italic"))
    return blocks


def failure(error: ModelError, language: str) -> list[Block]:
    return [Text(advice(error, language))]


def advice(error: ModelError, language: str) -> str:
    return say(language, f"model_{error.kind}", detail=error.detail.rstrip(". "))


def footer(steps: Steps, language: str, demo: bool) -> list[Block]:
    """Like "2 queries · 1 failed · 3 s"."""
    if not steps:
        return []
    kinds = Counter(_KINDS.get(call.name, "step") for call, _ in steps)
    if kinds["query"] or kinds["command"]:  # looking at the schema is part of querying
        kinds["step"] -= sum(call.name == "get_schema" for call, _ in steps)
    parts = [say(language, f"count_{kind}" if n == 1 else f"count_{kind}_many", n=n) for kind, n in kinds.items() if n]
    if failed := sum(output is None or output.failed for _, output in steps):
        parts.append(say(language, "count_failed", n=failed))
    if truncated := sum(output.truncated for _, output in steps if output):
        parts.append(say(language, "count_truncated", n=truncated))
    parts.append(_duration(sum(output.seconds for _, output in steps if output), language))
    if demo and any(reads_main(call) for call, _ in steps):
        parts.append(say(language, "demo_data"))
    notices = dict.fromkeys(output.notice for _, output in steps if output and output.notice)
    return [Text(text, "italic") for text in [*notices, " · ".join(parts)]]


def trace(steps: Steps, language: str) -> str:
    share = max(200, min(1500, TRACE_CHARS // (2 * len(steps))))
    return "\n\n".join(
        f"{number}. {call.name} · {_duration(output.seconds if output else 0, language)}\n"
        + "".join(f"{clip(line, share)}\n" for line in [arguments_of(call)] if line)
        + f"→ {both_ends(output.text, share) if output else '…'}"
        for number, (call, output) in enumerate(steps, 1)
    )


def data(result: Result, language: str) -> list[Block]:
    """A tool's result for a person who asked for it directly."""
    notice = [Text(result.notice, "italic")] if result.notice else []
    if result.table is None:
        return [Text(result.text, "code"), *notice] if result.text or not (result.files or notice) else [*notice]
    rows = say(language, "rows_cut" if result.truncated else "rows", n=len(result.table.rows))
    return [result.table, Text(" · ".join(filter(None, [rows, result.host])), "italic"), *notice]


def approved_text(prompt: str, hosts: Sequence[str]) -> str:
    return f"{prompt}\n(host: {some(hosts)})" if hosts else prompt


def arguments_of(call: Call) -> str:
    values = json.loads(call.arguments).items()
    lines = (str(value) if name in ("sql", "command") else f"{name}: {value}" for name, value in values)
    return well_formed("\n".join(lines))


def reads_main(call: Call) -> bool:
    sql_tool = call.name in ("get_schema", "show_query") or _KINDS.get(call.name) == "query"
    return sql_tool and json.loads(call.arguments).get("database") != "uploads"


def _duration(seconds: float, language: str) -> str:
    return say(language, "seconds", n=f"{max(seconds, 0.01):.{0 if seconds >= 3 else 1 if seconds >= 0.1 else 2}f}")
