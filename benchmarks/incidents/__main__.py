"""Stages incidents on real programs, and scores the configured model's answers. It spends real tokens."""

import argparse
import asyncio
import os
import re
import signal
import sys
from pathlib import Path

from benchmarks.incidents import apart, reference, runs, world
from benchmarks.incidents.case import numbered, select
from benchmarks.scoring import model_settings
from bot import settings
from tests.stage import Stage


async def run(cases, options):
    """Returns the exit code."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # as with Ctrl-C: print the totals, and stop the servers
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    if options.reference:
        async with world.opened(options.lines, options.seed) as place:
            faults = await reference.follow(place, cases.values())
        return int(any(faults.values()))
    model = model_settings(settings.gather(os.environ, Path(".env")))
    chosen = settings.parse(model)  # a bad setting is named before the wait
    if not chosen.llm_api_key:
        raise settings.SetupError("LLM_API_KEY is not set. --reference needs no model.")
    print(f"Model: {chosen.llm_model}. Seed {options.seed}, {options.lines:,} lines for each host.", flush=True)
    async with world.opened(options.lines, options.seed) as place:
        (place.folder / "stage").mkdir()
        async with Stage(place.folder / "stage") as stage:
            await runs.score(place, stage, model, cases, options.out)
    return 0


def part(text):
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("write it as 1/2 or 2/2")
    return int(match[1]), int(match[2])


def new_parser():
    parser = argparse.ArgumentParser("python -m benchmarks.incidents", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a case in benchmarks/incidents/cases, its file, or `production`")
    add("--reference", action="store_true", help="follow the reference paths, with no model")
    add("--seed", type=int, default=1, help="of the cases' order and of the logs")
    add("--lines", type=int, default=100_000, help="of routine log, for each host")
    add("--part", type=part, default="1/1", help="such as 1/2 and 2/2, for two runs side by side")
    add("--out", type=lambda text: Path(text).resolve(), help="a folder for each case's requests and answer")
    return parser


def main():
    parser = new_parser()
    hidden = apart.hidden_arguments()
    options = parser.parse_args(hidden)
    try:
        cases = numbered(select(options.names), options.seed, *options.part)
    except ValueError as error:
        parser.error(str(error))
    if hidden is None:
        apart.start_again(sys.argv[1:])
    try:
        sys.exit(asyncio.run(run(cases, options)))
    except settings.SetupError as error:
        sys.exit(str(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Stopped.")


if __name__ == "__main__":
    main()
