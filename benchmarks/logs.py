"""How well and how fast the digest groups log lines.

    python -m benchmarks.logs FOLDER

FOLDER holds the 2k samples of logpai/loghub, at any depth: NAME_2k.log, and NAME_2k.log_structured.csv with its labels.
A line is grouped rightly if its group holds exactly the lines that share its label.
"""

import csv
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from bot.outpost.digest.blocks import BLOCK_BYTES, forward
from bot.outpost.digest.slots import Timetable
from bot.outpost.digest.stamps import StampReader
from bot.outpost.digest.tally import LogTally, shape_of
from bot.outpost.digest.templates import generalised, status_in, template_of
from bot.outpost.patterns import pattern_of


def groups(keys):
    places = defaultdict(set)
    for place, key in enumerate(keys):
        places[key].add(place)
    return set(map(frozenset, places.values()))


def accuracy(keys, labels):
    return sum(map(len, groups(keys) & groups(labels))) / len(labels)


def templates(lines):
    """As the digest does it: the first line of a shape stands for the others."""
    by_shape = {}
    found = [by_shape.setdefault((shape_of(line), status_in(line)), template_of(line)) for line in lines]
    general = generalised(found)
    return [general[template] for template in found]


def megabytes_a_second(data):
    """Of CPU time, for lines that all lie in the span."""
    tally = LogTally(Timetable.of(1, 1e11, until_now=False), match="", room=20_000)
    stamps = StampReader(time.time())
    began = time.process_time()
    for block in forward(data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES)):
        tally.add(block, stamps)
    return len(data) / 1e6 / (time.process_time() - began)


def main(folder):
    rows = []
    print(f"{'sample':12} digest  digits masked  MB/s, repeated 20 times")
    for log in sorted(folder.rglob("*_2k.log")):
        lines = log.read_bytes().splitlines()
        with open(f"{log}_structured.csv", newline="") as file:
            labels = [row["EventId"] for row in csv.DictReader(file)]
        ours = accuracy(templates(lines), labels)
        plain = accuracy(map(pattern_of, lines), labels)
        rows.append((ours, plain))
        speed = megabytes_a_second((b"\n".join(lines) + b"\n") * 20)
        print(f"{log.name.removesuffix('_2k.log'):12} {ours:6.3f} {plain:14.3f} {speed:5.0f}")
    if not rows:
        sys.exit(f"There is no NAME_2k.log under {folder}.")
    ours, plain = map(mean, zip(*rows, strict=True))
    print(f"{'mean':12} {ours:6.3f} {plain:14.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
