"""Whether a busy, healthy host raises anything: python -m benchmarks.quiet [--minutes 30] [--no-load]

It runs the bot with /monitor on for this machine, a site and a database. It prints each alert, and fails on any.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from bot.store import incidents
from bot.store.connection import Store
from bot.store.recordings import Recordings
from tests.stage import OWNER, Stage, until

LEVELS = "cpu", "memory", "cpu_pressure", "memory_pressure", "io_pressure"
# As a busy server does: it computes, holds memory, writes and deletes files, and starts short processes.
WORK = """
import hashlib, os, subprocess, tempfile
while True:
    held = os.urandom(100 << 20)
    with tempfile.TemporaryFile(dir=".") as file:
        file.write(held)
        os.fsync(file.fileno())
        for _ in range(10):
            hashlib.sha256(held).digest()
            subprocess.run(["true"])
"""


async def healthy(_):
    return web.Response(text="ok")


async def start_load(stage):
    for _ in range(os.cpu_count()):
        stage.processes.append(await asyncio.create_subprocess_exec(sys.executable, "-c", WORK, cwd=stage.folder))


def print_levels(samples):
    print(f"{len(samples)} samples\n{'percent':<16} {'mean':>6} {'peak':>6}")
    for level in LEVELS:
        values = [getattr(sample, level) for sample in samples if getattr(sample, level) is not None]
        figures = f"{sum(values) / len(values):6.0f} {max(values):6.0f}" if values else "not seen"
        print(f"{level:<16} {figures}")


async def run(stage, options):
    target = await stage.serve([web.get("/", healthy)])
    bot = await stage.launch(RECORD_SECONDS=options.record_seconds, PROBE_TARGETS=target, INVESTIGATIONS_PER_HOUR=0)
    await until(lambda: stage.telegram.calls("getUpdates"), 120)
    await stage.say("/monitor on", "Hosts: 1")
    if not options.no_load:
        await start_load(stage)
    await asyncio.sleep(60 * options.minutes)

    store = Store(stage.values["REDIS_URL"], "7001")
    samples = await Recordings(store).samples(stage.values["HOST_NAME"], 0, float("inf"))
    raised = await incidents.latest(store, None, 1000)
    await store.aclose()
    print_levels(samples)
    for text in stage.telegram.texts(OWNER)[1:]:
        print(f"---\n{text}")
    print("---\n" + (await stage.say("/monitor", "Hosts: 1"))["text"].partition("\n\n/monitor")[0])
    print(f"{sum(len(incident.members) for incident in raised)} alerts in {options.minutes:g} minutes")
    if not samples or bot.returncode is not None or "Traceback" in stage.output:
        sys.exit(f"The checks did not run throughout, so that shows nothing:\n{stage.output}")
    return 1 if raised else 0


async def main(options):
    with tempfile.TemporaryDirectory() as folder:
        async with Stage(Path(folder)) as stage:
            return await run(stage, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--record-seconds", type=float, default=60)
    parser.add_argument("--no-load", action="store_true", help="the machine is busy with something else")
    sys.exit(asyncio.run(main(parser.parse_args())))
