"""How facts, reports and passages are put to the model, and how many of them."""

from collections.abc import Sequence
from datetime import date

from bot.agent.tools import ToolError
from bot.knowledge.recall.index import Known
from bot.knowledge.reports.dates import filled, placeholders
from bot.knowledge.runbooks.passages import Passage
from bot.store.knowledge import Report

MAX_MATCHES = 8  # for each topic
TOPIC_BYTES = 4000
ALL_TOPICS_BYTES = 12_000


def line_of(known: Known, today: date) -> str:
    if isinstance(known, Report):
        return _report_line(known, today)
    if isinstance(known, Passage):
        label = known.source
        subject = known.database
    else:
        label = f"#{known.id}"
        subject = known.database or known.host
    if subject:
        label += f", on {subject}"
    return f"- [{label}] {known.text}"


def size_of(line: str) -> int:
    return len(line.encode()) + 1


def matches(known: Sequence[Known], rankings: Sequence[Sequence[int]], today: date) -> list[str]:
    """The topics take turns, each with its next best match, so that none crowds out another's runbook."""
    chosen: dict[int, str] = {}
    room_in_all = ALL_TOPICS_BYTES
    rooms = dict.fromkeys(range(len(rankings)), TOPIC_BYTES)
    for rank in range(MAX_MATCHES):
        for topic, ranking in enumerate(rankings):
            if rank >= len(ranking):
                continue
            place = ranking[rank]
            line = line_of(known[place], today)
            if size_of(line) > rooms[topic]:
                continue
            if place not in chosen and size_of(line) <= room_in_all:
                chosen[place] = line
                room_in_all -= size_of(line)
            if place in chosen:
                rooms[topic] -= size_of(line)
    lines = [chosen[place] for place in sorted(chosen)]
    left_out = {place for ranking in rankings for place in ranking} - chosen.keys()
    if lines and left_out:
        lines.append(f"({len(left_out)} weaker or longer matches are left out.)")
    return lines


def _report_line(report: Report, today: date) -> str:
    saved = f"on {report.database}, saved as /report {report.name}"
    if dates := placeholders(report.sql):  # or saving it again would freeze them
        saved += f" (its dates as {', '.join(dates)})"
    try:
        sql = filled(report.sql, today)
    except ToolError as error:  # an earlier release let it through
        return f"- A query {saved}, which does not run: {error} {report.sql}"
    if report.in_doubt:
        return f"- A query {saved}. It is older than a change to the team's facts, so it may now be wrong: {sql}"
    return f"- A checked query {saved}: {sql}"
