"""Runs in the confined child."""

import base64
import os
from typing import Any

from bot.data.charts.cells import Cells
from bot.data.charts.plan import plan
from bot.data.charts.shapes import Plan, printable
from bot.display.blocks import clip


def draw(
    columns: list[str], rows: list[Cells], kind: str, title: str, scratch: str, **look: Any
) -> tuple[str, str, list[str], dict[str, str]]:
    """Returns the picture in base64, a summary for the model, what was left out, and the colours now known."""
    chart = plan(columns, rows, kind)
    # On import, matplotlib would index every font on the machine and keep the list in the home folder.
    os.environ.update(MPLCONFIGDIR=scratch, MPL_IGNORE_SYSTEM_FONTS="1")
    from bot.data.charts.picture import png

    del os.environ["MPL_IGNORE_SYSTEM_FONTS"]
    picture = png(chart, kind, printable(title) if title.strip() else "", **look)
    return base64.b64encode(picture).decode(), _summary(chart, kind), chart.omitted, look["known"]


def _summary(chart: Plan, kind: str) -> str:
    span = f" from {chart.labels[0]} to {chart.labels[-1]}" if chart.positions else ""
    lines = [f"Sent a {kind} chart of {len(chart.labels)} values of {chart.axis}{span}."]
    for panel in chart.panels:
        values = [value for series in panel.series for value in series.present]
        names = ", ".join(clip(series.name, 40) for series in panel.series)
        extent = f"{min(values):.12g} to {max(values):.12g}{panel.series[0].unit}" if values else "no values"
        lines.append(f"{panel.title or 'On one scale'} ({extent}): {names}.")
    return "\n".join([*lines, *chart.left_out])
