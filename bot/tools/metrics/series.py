"""A series, read from the query API's JSON and named as PromQL would select it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_BARE_METRIC = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_BARE_LABEL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class Point(NamedTuple):
    at: float
    value: float


@dataclass(frozen=True)
class TimeSeries:
    metric: str
    labels: Mapping[str, str]
    points: Sequence[Point]
    function: str = ""  # which figure of a native histogram it is
    extremes: Sequence[Point] = ()  # over a long range, the least and greatest value of each step

    @property
    def name(self) -> str:
        written = selector(self.metric, self.labels) or "value"
        return f"{self.function}({written})" if self.function else written

    @property
    def latest(self) -> str:
        return f"{self.points[-1].value:.15g}"

    @property
    def numbers(self) -> list[float]:
        """All of its values but NaN and the infinities."""
        return [point.value for point in (*self.points, *self.extremes) if math.isfinite(point.value)]

    def by_step(self) -> dict[float, list[float]]:
        """The numbers of each step, in order of time."""
        steps: dict[float, list[float]] = {}
        for point in sorted((*self.points, *self.extremes)):
            if math.isfinite(point.value):
                steps.setdefault(point.at, []).append(point.value)
        return steps


def selector(metric: str, labels: Mapping[str, str]) -> str:
    """Prometheus 3 takes a name such as `http.requests` only in quotes, inside the braces."""
    parts = []
    if metric and not _BARE_METRIC.fullmatch(metric):
        parts.append(_quoted(metric))
        metric = ""
    for label, value in sorted(labels.items()):
        written = label if _BARE_LABEL.fullmatch(label) else _quoted(label)
        parts.append(f"{written}={_quoted(value)}")
    return f"{metric}{{{','.join(parts)}}}" if parts else metric


def read_series(data: dict[str, Any]) -> list[TimeSeries]:
    if data["resultType"] == "scalar":
        return _from_entry({"value": data["result"]})
    return [series for entry in data["result"] or [] for series in _from_entry(entry)]


def _from_entry(entry: dict[str, Any]) -> list[TimeSeries]:
    """A native histogram gives two series, its count and its sum. One entry may hold both kinds of point."""
    labels = {str(label): str(value) for label, value in entry.get("metric", {}).items()}
    metric = labels.pop("__name__", "")
    found = []
    numbers = _samples(entry, "value")
    if numbers:
        found.append(TimeSeries(metric, labels, [Point(float(at), float(value)) for at, value in numbers]))
    histograms = _samples(entry, "histogram")
    if histograms:
        for figure in ("count", "sum"):
            points = [Point(float(at), float(histogram[figure])) for at, histogram in histograms]
            found.append(TimeSeries(metric, labels, points, function=f"histogram_{figure}"))
    return found


def _samples(entry: dict[str, Any], kind: str) -> list[Any]:
    if kind in entry:
        return [entry[kind]]
    return list(entry.get(f"{kind}s") or [])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
