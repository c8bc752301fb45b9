"""What one run of a check saw at one place: a host, a series, or the check's only place."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.agent.tools import Result
from bot.display.blocks import Table

ONLY_PLACE = ""  # of a check that names no hosts. A fault of a whole check is read there too


@dataclass(frozen=True)
class Reading:
    result: Result | None = None  # for a reader; None if nothing was seen
    blind: str = ""  # why it could not see, or not everything
    host: str = ""
    series: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    output: str = ""  # a command's stdout, or a series' value
    fault: str = ""  # what a probe found wrong, or a command's exit code
    summary: str = ""  # a probe's outcome in a few words
    digest: str = ""  # of all that was seen, also what was too long to show
    cursor: str = ""
    new_lines: int = 0
    unreachable: bool = False  # its host did not answer
    quiet: bool = False  # the standard checks say that its host is down, so the watch says nothing
    unfollowable: bool = False  # its command's new lines cannot be told from its old ones

    @property
    def table(self) -> Table | None:
        return self.result.table if self.result else None

    @property
    def truncated(self) -> bool:
        return bool(self.result and self.result.truncated)
