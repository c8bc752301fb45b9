"""Stages incidents on real programs, and scores the configured model's answers. It spends real tokens."""

import argparse
import asyncio
import os
import signal
import sys
from pathlib import Path

from benchmarks.incidents import runs
from benchmarks.incidents.case import select
from bot import settings


async def run(cases, reference):
    for number in (signal.SIGTERM, signal.SIGHUP):  # as with Ctrl-C: print the totals, and stop the servers
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    async with runs.opened(settings.gather(os.environ, Path(".env"))) as (place, assistant):
        if reference:
            return any((await runs.follow(place, assistant, cases)).values())
        await runs.score(place, assistant, cases)
        return False


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.incidents", description=__doc__)
    parser.add_argument("ids", nargs="*", metavar="ID", help="an incident in benchmarks/incidents/cases, or a kind")
    parser.add_argument("--reference", action="store_true", help="follow the reference paths, with no model")
    arguments = parser.parse_args()
    try:
        cases = select(arguments.ids)
    except ValueError as error:
        parser.error(str(error))
    try:
        sys.exit(int(asyncio.run(run(cases, arguments.reference))))
    except settings.SetupError as error:
        sys.exit(str(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Stopped.")


if __name__ == "__main__":
    main()
