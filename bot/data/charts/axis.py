"""Puts a chart's labels on a true axis. A step that has no row may be the outage, so it stays visible as a gap."""

import math
import re
from datetime import datetime
from itertools import pairwise
from typing import Any

from bot.data.charts.cells import numbers_of
from bot.data.charts.shapes import NULL, Plan

MINUTES_A_DAY = 24 * 60
FEWEST_NUMBERED_BARS = 13  # fewer numbers under bars are names, such as ids
GAPS_NAMED = 5

DATE = re.compile(r"(19|2\d)\d\d[-/]?\d\d")
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:00)?")


def fill_clock(chart: Plan) -> None:
    """In 08:00, 09:00, 11:00, the hour that has no row becomes a gap."""
    if len(chart.labels) < 3 or not all(map(_CLOCK.fullmatch, chart.labels)):
        return
    minutes = [_minute_of_day(label) for label in chart.labels]
    # They may pass midnight. The same time twice is a whole day.
    leaps = [(later - earlier) % MINUTES_A_DAY or MINUTES_A_DAY for earlier, later in pairwise(minutes)]
    step = min(leaps)
    is_in_order = sum(leaps) < MINUTES_A_DAY
    is_regular = all(leap % step == 0 for leap in leaps)
    if not is_in_order or not is_regular:
        return

    slots = [minute % MINUTES_A_DAY for minute in range(minutes[0], minutes[0] + sum(leaps) + 1, step)]
    labels = dict(zip(minutes, chart.labels, strict=True))
    chart.labels = [labels.get(slot, f"{slot // 60:02}:{slot % 60:02}") for slot in slots]
    for series in chart.series:
        values = dict(zip(minutes, series.values, strict=True))
        series.values = [values.get(slot, math.nan) for slot in slots]
    missing = len(slots) - len(minutes)
    if missing:
        chart.left_out.append(f"Values of {chart.axis} that have no row, and are drawn as gaps: {missing}.")


def place(chart: Plan, kind: str) -> None:
    """Gives positions to dates, and to numbers that are not mere names."""
    labels = {index: label for index, label in enumerate(chart.labels) if label != NULL}
    positions: dict[int, Any] = _dates(labels) or _numbers(labels, kind)
    distinct = len(set(positions.values()))
    bars_would_overlap = kind != "line" and distinct < len(positions)
    if distinct < 2 or bars_would_overlap:
        return

    unplaced = len(chart.labels) - len(positions)
    if unplaced:
        chart.omit([f"{chart.axis} = NULL"], f"{unplaced} rows have no place on the axis")
    order = sorted(positions, key=positions.__getitem__)
    chart.keep(order)
    chart.positions = [positions[index] for index in order]

    chart.breaks = _after_missing_steps(chart.positions)
    if chart.breaks:
        before = [chart.labels[index - 1] for index in chart.breaks[:GAPS_NAMED]]
        if len(chart.breaks) > GAPS_NAMED:
            before.append("…")
        chart.left_out.append(f"There are no rows, and so gaps, after {chart.axis} = {', '.join(before)}.")


def _minute_of_day(label: str) -> int:
    hour, minute = label.split(":")[:2]
    return int(hour) * 60 + int(minute)


def _dates(labels: dict[int, str]) -> dict[int, datetime]:
    """In the zone of the earliest. Nothing unless every label is a date."""
    try:
        dates = {index: _date(label) for index, label in labels.items()}
        zone = min(dates.values()).tzinfo
    except (ValueError, TypeError):  # TypeError: only some have a time zone
        return {}
    if zone is None:
        return dates
    return {index: date.astimezone(zone).replace(tzinfo=None) for index, date in dates.items()}


def _date(text: str) -> datetime:
    if not DATE.match(text):
        raise ValueError(text)
    if len(text) == len("2026-01"):
        text += "-01"
    return datetime.fromisoformat(text.replace("/", "-"))


def _numbers(labels: dict[int, str], kind: str) -> dict[int, float]:
    """Nothing unless every label is a number, and the distances between them mean something."""
    texts = list(labels.values())
    if any(":" in text for text in texts):
        return {}
    if all(map(DATE.fullmatch, texts)):
        return {}  # 202612 and 202701 are one month or week apart, not 89
    numbers = numbers_of([*texts])
    if numbers is None or any(map(math.isnan, numbers)):
        return {}
    are_steps = numbers == sorted(set(numbers)) and numbers[-1] - numbers[0] < 2 * len(numbers)
    if kind == "line" or (are_steps and len(numbers) >= FEWEST_NUMBERED_BARS):
        return dict(zip(labels, numbers, strict=True))
    return {}


def _after_missing_steps(positions: list[Any]) -> list[int]:
    """Where a regular axis skips a step. An axis that skips most is not regular."""
    leaps = [later - earlier for earlier, later in pairwise(positions)]
    longest_step = 1.5 * min(leap for leap in leaps if leap)  # months differ in length
    skips = [index for index, leap in enumerate(leaps, 1) if leap > longest_step]
    return skips if len(skips) < len(leaps) / 2 else []
