"""What a chart shows, once that is decided and before it is drawn."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime

MAX_SERIES = 8
NULL = "NULL"  # the label of a missing value


@dataclass
class Curve:
    name: str
    values: list[float]  # NaN is a gap
    unit: str = ""

    @property
    def present(self) -> list[float]:
        return [value for value in self.values if not math.isnan(value)]

    @property
    def peak(self) -> float:
        return max(map(abs, self.present), default=0)


@dataclass
class Panel:
    title: str
    series: list[Curve]


@dataclass
class Plan:
    axis: str
    labels: list[str]
    panels: list[Panel]
    positions: list[datetime] | list[float] | None = None  # None for categories
    left_out: list[str] = field(default_factory=list)  # for the model
    shown: list[str] = field(default_factory=list)  # for the picture, such as "game: 20 / 57"
    omitted: list[str] = field(default_factory=list)  # for the person
    breaks: list[int] = field(default_factory=list)  # the indexes of positions that a line does not lead up to
    sideways: bool = False

    @property
    def series(self) -> list[Curve]:
        return [series for panel in self.panels for series in panel.series]

    def omit(self, names: list[str], why: str) -> None:
        if names:
            self.left_out.append(f"Left out, as {why}: {', '.join(names)}.")
            self.omitted += names

    def note_cut(self, name: str, kept: int, total: int) -> None:
        if kept < total:
            self.left_out.append(f"Only the {kept} largest of {total} values of {name} are shown.")
            self.shown.append(f"{name}: {kept} / {total}")

    def keep(self, indexes: list[int]) -> None:
        self.labels = [self.labels[index] for index in indexes]
        for series in self.series:
            series.values = [series.values[index] for index in indexes]


def printable(text: str | None) -> str:
    """One line, without the characters that a font cannot draw."""
    if text is None:
        return NULL
    line = " ".join(text.split())
    visible = "".join(char for char in line if unicodedata.category(char) not in ("Cc", "Cf", "Cs"))
    return re.sub("[\ufe00-\ufe0f]", "", visible) or '""'


def size_of(value: float) -> float:
    return 0 if math.isnan(value) else abs(value)
