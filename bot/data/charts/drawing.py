"""A chart from rows in hand. A confined child draws it."""

import base64
import os
from typing import Literal, NamedTuple

from bot.agent.tools import ToolError
from bot.data.scratch import scratch
from bot.display.blocks import Attachment, Table, clip
from bot.display.texts import say
from bot.sandbox.launcher import ChildError, Launcher, Sandbox

MAX_ROWS = 20_000
SECONDS = 60
REMEMBERED_COLOURS = 100
FONT_FOLDERS = [
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
]
TOO_MANY = f"a chart takes at most {MAX_ROWS:,} rows of short values. Use GROUP BY, or ORDER BY with LIMIT."
Kind = Literal["line", "bar", "stacked", "pie"]
Colours = dict[str, str]


class Chart(NamedTuple):
    picture: Attachment
    summary: str  # for the model
    notice: str  # for the person: what was left out, where the picture does not say so
    colours: Colours  # for the next chart, in which a series should look the same


async def draw(
    launcher: Launcher,
    table: Table,
    kind: Kind,
    *,
    title: str = "",
    language: str = "en",
    colours: Colours | None = None,
) -> Chart:
    """The columns are the axis, optionally a group, then numbers. Raises ToolError."""
    if len(table.rows) > MAX_ROWS:
        raise ToolError(TOO_MANY)
    fonts = list(filter(os.path.isdir, map(os.path.expanduser, FONT_FOLDERS)))
    look = {"font_folders": fonts, "known": colours or {}, "chinese": language.lower().startswith("zh")}
    try:
        with scratch() as folder:
            picture, summary, omitted, known = await launcher.call(
                "bot.data.charts.child:draw",
                {"columns": table.columns, "rows": table.rows, "kind": kind, "title": title, "scratch": folder} | look,
                sandbox=Sandbox(read=fonts, write=[folder]),
                timeout=SECONDS,
            )
    except ChildError as error:
        raise ToolError(f"no chart was sent: {clip(str(error), 1000)}") from None
    notice = say(language, "chart_omitted", names=clip(", ".join(omitted), 200)) if omitted else ""
    latest = dict(list(known.items())[-REMEMBERED_COLOURS:])
    return Chart(Attachment("chart.png", base64.b64decode(picture)), clip(summary, 2000), notice, latest)
