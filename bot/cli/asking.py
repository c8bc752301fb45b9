"""Questions and findings in the terminal."""

from collections.abc import Sequence

from bot.agent.toolset import Finding
from bot.settings import SetupError


def agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise SetupError("\nNothing was changed. With no terminal, pass --yes.") from None


def show(findings: Sequence[Finding]) -> int:
    """Returns the exit code that they call for."""
    for verdict, text in findings:
        print(f"{verdict:<4}  {text}", flush=True)
    return int(any(verdict == "FAIL" for verdict, _ in findings))
