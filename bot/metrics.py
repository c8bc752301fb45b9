"""This process's counts. /metrics hands them to prometheus-client, which a bot with no port never imports."""

from collections import Counter, defaultdict

counts: defaultdict[str, Counter[tuple[tuple[str, str], ...]]] = defaultdict(Counter)


def count(name: str, amount: int = 1, **labels: str) -> None:
    """Label values are the bot's own words, never a user's or the model's."""
    counts[name][tuple(labels.items())] += amount
