"""Follows the journal by its cursors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import BinaryIO

from bot.outpost.follow.logs import BACKLOG
from bot.outpost.invocation import Invocation
from bot.outpost.options import Options
from bot.outpost.output import CommandOutput
from bot.outpost.programs import journal
from bot.outpost.steps import Chain, Inquiry, RunFilter, Stage

MAX_ENTRIES = 10_000  # in one run
WHICH_JOURNAL = ("--user", "--system", "-m")


@dataclass(frozen=True)
class JournalPlace:
    cursor: str  # of the last entry that was looked at; empty if the journal had none


class JournalFollower:
    def __init__(self, call: Invocation, place: JournalPlace | None) -> None:
        self._call = replace(call, options=call.options.plus("-q"))
        self._is_first = place is None
        self._start = place.cursor if place else ""
        self._reached = self._start

    def stage(self) -> Stage:
        call = self._call
        whole_journal = Options([option for option in call.options.given if option.name in WHICH_JOURNAL])
        newest = journal.listing(replace(call, operands=[]), whole_journal.plus("-n", "1"))
        parts: list[Chain | Inquiry] = [Inquiry([newest], self._reach_the_end)]
        if self._is_first:
            parts.append([journal.step(call, call.options.plus("-n", "0"))])  # so that a bad filter shows at once
        else:
            # Not --after-cursor: it skips a new entry when the cursor's own does not pass the filter, or is gone.
            options = call.options.plus("--cursor", self._start) if self._start else call.options
            parts.append(Inquiry([journal.listing(call, options), RunFilter(_one_runs_worth)], self._new_entries))
        return Stage(parts, blind=journal.hidden(call))

    def place(self) -> JournalPlace:
        return JournalPlace(self._reached)

    def _reach_the_end(self, listed: bytes) -> list[Chain]:
        """If no new entry passes the filter, the next run need not look at these again."""
        for entry in journal.entries(listed):
            self._reached = entry.cursor
        return []

    def _new_entries(self, listed: bytes) -> list[Chain]:
        new = [entry for entry in journal.entries(listed) if entry.cursor != self._start]
        if not new:
            return []
        self._reached = new[-1].cursor
        seconds, microseconds = divmod(max(entry.microseconds for entry in new), 10**6)
        options = self._call.options.plus("--cursor", new[0].cursor).plus("--until", f"@{seconds}.{microseconds:06}")
        return [[journal.step(self._call, options)]]


def _one_runs_worth(lines: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
    yield from islice(lines, MAX_ENTRIES)
    if lines.readline():
        output.notes.append(BACKLOG)
