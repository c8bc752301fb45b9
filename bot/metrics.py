"""This process's counters, for /metrics."""

from collections import defaultdict

_counters: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))


def count(name: str, amount: float = 1, **labels: str) -> None:
    """Label values are the bot's own words, never a user's or the model's."""
    _counters[f"pocketops_{name}_total"][",".join(f'{key}="{value}"' for key, value in labels.items())] += amount


def exposition(**gauges: float) -> str:
    """In Prometheus's text format."""
    lines = []
    for name, value in gauges.items():
        lines += [f"# TYPE pocketops_{name} gauge", f"pocketops_{name} {value}"]
    for name, series in _counters.items():
        lines += [f"# TYPE {name} counter", *(f"{name}{{{labels}}} {value}" for labels, value in series.items())]
    return "\n".join(lines) + "\n"
