"""journalctl, where it would mislead: the oldest lines in place of the newest, or silence for want of rights."""

import json
import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bot.outpost import disk
from bot.outpost.invocation import Invocation
from bot.outpost.options import Options
from bot.outpost.steps import Chain, Inquiry, RunProgram, Stage

FOLDERS = ("/var/log/journal", "/run/log/journal")
COUNT = ("-n", "--lines")
END = ("-e", "--pager-end")
SINCE = ("-S", "--since")
GREP = ("-g", "--grep")
REVERSE = ("-r", "--reverse")
NO_ENTRIES = ("--disk-usage", "--list-boots", "-F", "--field")
_FORMAT = ("-o", "--output", "--output-fields", "-x", "--catalog")


class JournalEntry(NamedTuple):
    cursor: str
    microseconds: int


def plan(call: Invocation) -> Stage:
    if call.reader or call.around.watch:
        call = replace(call, options=call.options.plus("-q"))  # or "-- No entries --" would count as a line
    count = _newest_wanted(call.options)
    if not count:
        return Stage([[step(call, call.options)]], blind=hidden(call))
    # Reversing gives the newest entries, and the oldest of those is where to begin.
    newest = listing(call, call.options.without(*COUNT, *END).plus("-r").plus("-n", count))
    return Stage([Inquiry([newest], partial(_from_the_oldest, call))], blind=hidden(call))


def _newest_wanted(options: Options) -> str:
    """How many, if journalctl would count from the start of the span, or count before it searches."""
    if not options.has(*SINCE, *GREP) or options.has(*REVERSE, *NO_ENTRIES):
        return ""
    if options.has(*COUNT):
        count = options.values(*COUNT)[-1] or "10"
        return count if count.isdigit() else ""
    return "1000" if options.has(*END) else ""


def _from_the_oldest(call: Invocation, listed: bytes) -> list[Chain]:
    options = call.options.without(*COUNT, *END)
    found = entries(listed)
    if not found:
        return [[step(call, options.plus("-n", "0"))]]
    return [[step(call, options.without(*SINCE).plus("--cursor", found[-1].cursor))]]


def step(call: Invocation, options: Options) -> RunProgram:
    running = replace(call, options=options).step()
    if options.has(*GREP):
        return replace(running, verdicts=[1])  # nothing matched
    return running


def listing(call: Invocation, options: Options) -> RunProgram:
    """Prints a short line for each entry, which `entries` reads."""
    return step(call, options.without(*_FORMAT).plus("-q").plus("-o", "json").plus("--output-fields", "PRIORITY"))


def entries(listed: bytes) -> list[JournalEntry]:
    records = [json.loads(line) for line in listed.splitlines() if line.startswith(b"{") and line.endswith(b"}")]
    return [JournalEntry(record["__CURSOR"], int(record["__REALTIME_TIMESTAMP"])) for record in records]


def hidden(call: Invocation) -> str:
    """Why this account sees none of the system's entries, which journalctl -q would not say."""
    if call.options.has("--user"):
        return ""
    exists = False
    for folder in FOLDERS:
        disk.approach(folder)
        if not os.path.isdir(folder):
            continue
        try:
            machines = os.listdir(folder)
        except PermissionError:
            exists = True
            continue
        for machine in machines:
            try:
                os.close(os.open(f"{folder}/{machine}/system.journal", os.O_RDONLY | os.O_NONBLOCK))
            except PermissionError:
                exists = True
            except OSError:
                continue
            else:
                return ""
    if exists:
        return "this account may not read the system's journal. The owner adds it to the group systemd-journal"
    return "this host has no system journal. Look for files under /var/log"
