"""What one round found on one host, and who is told of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.store.connection import Batch
from bot.store.samples import Change, HostState, Sample


@dataclass(frozen=True)
class Round:
    host: str
    state: HostState  # after this round
    before: HostState
    changes: Sequence[Change] = ()

    @property
    def sample(self) -> Sample | None:
        """This round's own."""
        return self.state.sample if self.state.outcome == "sampled" else None


# It adds to the batch that stores the round, and must not `expect`. No two rounds of one host are stored at once.
Observer = Callable[[Batch, Round], Awaitable[None]]
