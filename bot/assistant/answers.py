"""What a person is shown of a turn. The evidence is written from the execution record, never by the model."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bot.agent.events import Answered
from bot.agent.messages import Call, Message, Question, Step
from bot.agent.model import ModelError
from bot.agent.tools import Result
from bot.assistant import figures
from bot.display.blocks import Block, Text, both_ends, clip, well_formed
from bot.display.texts import say
from bot.hosts.several import some

TRACE_CHARS = 12_000
MAX_NAMED_FIGURES = 6

_QUERY_TOOLS = ("query_db", "export_query", "chart_query", "copy_query")
_COUNTS = {  # the keys for one, and for several
    "query": ("count_query", "count_query_many"),
    "command": ("count_command", "count_command_many"),
    "step": ("count_step", "count_step_many"),
}
_CUTS = {
    "rounds": "cut_rounds",
    "time": "cut_time",
    "calls": "cut_calls",
    "repeats": "cut_repeats",
    "length": "cut_length",
}
_ADVICE = {
    "no_key": "model_no_key",
    "key": "model_key",
    "balance": "model_balance",
    "model": "model_model",
    "overflow": "model_overflow",
    "rejected": "model_rejected",
    "unavailable": "model_unavailable",
    "budget": "model_budget",
}


def answer(outcome: Answered, history: Sequence[Message], language: str, system: str = "") -> list[Block]:
    """The model's words, and under them the bot's own remarks. `system` is the prompt that the model had."""
    remarks = []
    if outcome.cut:
        remarks.append(say(language, _CUTS[outcome.cut]))
    if named := figures.unsupported(outcome.text, history, system):
        key = "figures_own" if figures.has_evidence(history) else "figures_unsupported"
        remarks.append(say(language, key, figures=_listed(named)))
    question = next((each for each in reversed(history) if isinstance(each, Question)), None)
    if question and question.notice:
        remarks.append(question.notice)
    return [Text(outcome.text, "answer"), *(Text(remark, "italic") for remark in remarks)]


def advice(error: ModelError, language: str) -> str:
    detail = error.detail.rstrip(". ")
    if error.setting:
        return say(language, "model_setting", detail=detail, setting=error.setting)
    return say(language, _ADVICE[error.kind], detail=detail)


def footer(steps: Sequence[Step], language: str, demo: bool) -> list[Block]:
    """The tools' notices, and a line like "2 queries · 1 failed · 3 s"."""
    if not steps:
        return []
    outputs = [step.output for step in steps if step.output]
    parts = _counts(steps, language)
    if failed := len(steps) - sum(not output.failed for output in outputs):
        parts.append(say(language, "count_failed", n=failed))
    if truncated := sum(output.truncated for output in outputs):
        parts.append(say(language, "count_truncated", n=truncated))
    parts.append(_duration(sum(output.seconds for output in outputs), language))
    if demo and any(reads_main(step.call) for step in steps):
        parts.append(say(language, "demo_data"))
    notices = dict.fromkeys(output.notice for output in outputs if output.notice)
    return [Text(text, "italic") for text in [*notices, " · ".join(parts)]]


def abridged(steps: Sequence[Step]) -> list[Step]:
    """The steps with no more of each than a trace shows, for storing."""
    share = _share(steps)
    shorter = []
    for call, output in steps:
        arguments = {name: clip(str(value), share) for name, value in json.loads(call.arguments).items()}
        if output:
            output = replace(output, text=_cut_once(output.text, share))
        shorter.append(Step(Call(call.id, call.name, json.dumps(arguments)), output))
    return shorter


def trace(steps: Sequence[Step], language: str, first: int = 0) -> str:
    """Each step under its number in the turn. The one at the place `first` leads."""
    share = _share(steps)
    paragraphs = []
    for number, (call, output) in enumerate(steps, 1):
        lines = [f"{number}. {call.name} · {_duration(output.seconds if output else 0, language)}"]
        if arguments := arguments_of(call):
            lines.append(clip(arguments, share))
        lines.append(f"→ {_cut_once(output.text, share) if output else '…'}")
        paragraphs.append("\n".join(lines))
    if first:
        paragraphs.insert(0, paragraphs.pop(first))
    return "\n\n".join(paragraphs)


def data(result: Result, language: str) -> list[Block]:
    """A tool's result for a person who asked for it directly."""
    blocks: list[Block] = []
    if result.table is not None:
        count = say(language, "rows_cut" if result.truncated else "rows", n=len(result.table.rows))
        blocks.append(result.table)
        blocks.append(Text(f"{count} · {result.host}" if result.host else count, "italic"))
    elif result.text or not (result.files or result.notice):
        blocks.append(Text(result.text, "code"))
    if result.notice:
        blocks.append(Text(result.notice, "italic"))
    return blocks


def approved_text(prompt: str, hosts: Sequence[str]) -> str:
    return f"{prompt}\n(host: {some(hosts)})" if hosts else prompt


def arguments_of(call: Call) -> str:
    values = json.loads(call.arguments).items()
    lines = (str(value) if name in ("sql", "command") else f"{name}: {value}" for name, value in values)
    return well_formed("\n".join(lines))


def reads_main(call: Call) -> bool:
    if call.name not in (*_QUERY_TOOLS, "get_schema", "show_query"):
        return False
    return bool(json.loads(call.arguments).get("database") != "uploads")


def _counts(steps: Sequence[Step], language: str) -> list[str]:
    kinds = Counter(_kind(step.call) for step in steps)
    if kinds["query"] or kinds["command"]:  # looking at the schema is part of querying
        kinds["step"] -= sum(step.call.name == "get_schema" for step in steps)
    counts = []
    for kind, n in kinds.items():
        one, several = _COUNTS[kind]
        if n:
            counts.append(say(language, one if n == 1 else several, n=n))
    return counts


def _kind(call: Call) -> str:
    if call.name in _QUERY_TOOLS:
        return "query"
    return "command" if call.name == "run_command" else "step"


def _share(steps: Sequence[Step]) -> int:
    """The characters that a trace has for each step's arguments, and as many for its output."""
    return max(200, min(1500, TRACE_CHARS // (2 * max(1, len(steps)))))


def _cut_once(text: str, limit: int) -> str:
    """What it returns is within the limit, so that an abridged output is not cut again."""
    return text if len(text) <= limit else both_ends(text, limit - len("\n…\n"))


def _listed(named: Sequence[str]) -> str:
    shown = " · ".join(named[:MAX_NAMED_FIGURES])
    if len(named) > MAX_NAMED_FIGURES:
        return f"{shown} (+{len(named) - MAX_NAMED_FIGURES})"
    return shown


def _duration(seconds: float, language: str) -> str:
    if seconds >= 3:
        number = f"{seconds:.0f}"
    elif seconds >= 0.1:
        number = f"{seconds:.1f}"
    else:
        number = f"{max(seconds, 0.01):.2f}"
    return say(language, "seconds", n=number)
