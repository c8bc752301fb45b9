import hashlib
import random

import pytest

from bot.outpost.new_lines import NewLines
from bot.outpost.output import Capture


def look(lines, cursor, generator):
    reader, data = NewLines(cursor, ["a.log", "b.log"]), "".join(lines).encode()
    while data:
        reader.add(data[: (size := generator.randint(1, 5000))])
        data = data[size:]
    return reader.finish(Capture(10_000))


@pytest.mark.parametrize("window", [None, 50, 1500])
def test_each_line_comes_once_through_growth_and_rotation(window):
    generator, logs, serial = random.Random(window), {"a.log": [], "b.log": []}, 0
    cursor = look([], "", generator)["cursor"]
    for _ in range(40):
        fresh = []
        for name in ["a.log"] if window else logs:
            if generator.random() < 0.1:
                logs[name] = []
            for _ in range(generator.choice([0, 1, 30] if window == 50 else [0, 1, 30, 900])):
                fresh.append(f"{name}:line {(serial := serial + 1)}\n")
                logs[name].append(fresh[-1])
        found = look(logs["a.log"][-window:] if window else logs["a.log"] + logs["b.log"], cursor, generator)
        cursor = found["cursor"]
        assert (found["new_lines"], found["blind"]) == (len(fresh), "") and len(cursor) < 6000
        assert found["truncated"] if len(fresh) > 800 else found["stdout"] == "".join(fresh)


def test_repeats_and_a_half_written_line_count_and_a_lost_place_is_admitted():
    generator, long = random.Random(1), [f"{n}\n" for n in range(3000)]

    def after(before, now):
        return look(now, look(before, "", generator)["cursor"], generator)

    assert after(["same\n"] * 2000, ["same\n"] * 2003)["new_lines"] == 3
    assert after([*long, "ERR"], [*long, "ERROR\n"])["stdout"] == "ERROR\n"
    assert "missed" in after(long, [*long[:5], "inserted\n", *long[5:]])["blind"]


async def test_new_lines_keep_their_place_while_the_file_is_gone(run, root):
    line, log = "grep ERROR app.log 2>/dev/null", root / "app.log"
    first = await run(line, cursor="")
    log.rename(root / "away")
    gone = await run(line, cursor=first.cursor)
    log.write_text((root / "away").read_text() + "ERROR fresh\n")
    back = await run(line, cursor=gone.cursor)
    assert (first.new_lines, first.stdout, first.blind) == (0, "", "") and "app.log" in gone.blind
    assert (back.new_lines, back.stdout, back.blind) == (1, "ERROR fresh\n", "")


async def test_the_digest_covers_what_was_cut(run):
    result = await run("seq 100000", watch=True)
    whole = "".join(f"{n}\n" for n in range(1, 100_001))
    assert result.truncated and result.digest == hashlib.sha256(whole.encode()).hexdigest()


async def test_a_watch_that_cannot_see_says_so(run):
    for line in ("grep -s a gone", "grep a *.gone &>/dev/null", "ls gone 2>&1 | wc -l", "cd gone 2>/dev/null && ls"):
        assert "gone" in (await run(line, watch=True)).blind, line
    assert not (await run("grep absent app.log 2>/dev/null", watch=True)).blind
