import bz2
import gzip
import io
import os
import random
import shutil
from types import SimpleNamespace

import pytest

from bot.outpost.follow import logs
from bot.outpost.follow.container import ContainerFollower, ContainerPlace
from bot.outpost.options import Options
from bot.outpost.output import CommandOutput


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def follow(run):
    """Records the place, and gives a function that fetches what came since its last call."""

    async def follow(line):
        last = await run(line, cursor="")
        assert (last.status, last.new_lines, last.stdout) == ("done", 0, ""), last.text

        async def news():
            nonlocal last
            last = await run(line, cursor=last.cursor)
            return last

        return news

    return follow


def shift(log):
    for old in sorted(log.parent.glob(f"{log.name}.[0-9]*"), key=lambda path: -int(path.name.split(".")[2])):
        _, _, number, *ending = old.name.split(".")
        old.rename(old.with_name(".".join([log.name, str(int(number) + 1), *ending])))
    return log.with_name(f"{log.name}.1")


def rename(log):
    log.rename(shift(log))
    log.touch()


def copytruncate(log):
    shutil.copy(log, shift(log))
    os.truncate(log, 0)


def rename_and_pack(log):
    shift(log).with_suffix(".1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    log.touch()


def pack_the_rotated(log):
    for plain in log.parent.glob(f"{log.name}.[0-9]"):
        plain.with_name(f"{plain.name}.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()


@pytest.mark.parametrize("line", ["grep ERROR shop.log", "tail -qn 1 shop.log* | grep ERROR"])
async def test_each_line_comes_once_through_any_rotation(follow, root, line):
    generator = random.Random(line)
    log = root / "shop.log"
    log.write_text("ERROR old\n")
    news = await follow(line)
    for turn in range(20):
        fresh = []
        for step in range(generator.randint(0, 4)):
            if generator.random() < 0.6:
                fresh.append(f"ERROR {turn} {step}")
                append(log, f"INFO {turn} {step}\n{fresh[-1]}\n")
            else:
                generator.choice([rename, copytruncate, rename_and_pack, pack_the_rotated])(log)
        found = await news()
        assert (sorted(found.stdout.splitlines()), found.blind) == (fresh, ""), turn


async def test_only_whole_lines_are_passed_on(follow, root):
    append(root / "app.log", "ERROR order 17 was dec")
    news = await follow("cat < app.log")
    assert (await news()).new_lines == 0
    append(root / "app.log", "lined\nlast words")
    assert (await news()).stdout == "ERROR order 17 was declined\n"
    (root / "app.log").rename(root / "app.log.1")
    (root / "app.log").touch()
    assert (await news()).stdout == "last words\n"
    assert (await news()).new_lines == 0


async def test_the_same_line_in_a_new_or_rewritten_file_is_new(follow, root):
    log = root / "backup.log"
    log.write_text("ERROR no space\n")
    (root / "next").write_text("ERROR no space\n")
    news = await follow("grep ERROR backup.log")
    (root / "next").replace(log)
    assert (await news()).new_lines == 1
    log.write_text("ERROR no space\n")
    os.utime(log, ns=(0, log.stat().st_mtime_ns + 1))
    assert (await news()).new_lines == 1
    assert (await news()).new_lines == 0


async def test_a_run_in_the_middle_of_a_rotation_repeats_nothing(follow, root):
    log = root / "app.log"
    news = await follow("cat app.log")
    append(log, "one\n")
    shutil.copy(log, root / "app.log.1")
    assert (await news()).stdout == "one\n"
    append(root / "app.log.1", "two\n")
    log.write_bytes(b"\0" * 600_000 + b"three\n")  # as from a writer that keeps its offset
    assert (await news()).stdout == "two\nthree\n"
    (root / "old").mkdir()
    append(log, "four\n")
    log.rename(root / "old/away")
    gone = await news()
    assert gone.stdout == "four\n" and "app.log is missing" in gone.blind
    append(root / "old/away", "five\n")
    log.write_text("six\n")
    back = await news()
    assert (back.stdout, back.blind) == ("five\nsix\n", "")


async def test_a_rotated_file_is_checked_as_any_other(follow, root):
    news = await follow("cat app.log")
    (root.parent / "outside").write_text("HUSH\n")
    (root / "app.log.1").symlink_to("../outside")
    (root / "app.log.2").hardlink_to(root.parent / "outside")
    assert (await news()).new_lines == 0


async def test_lines_keep_their_files_names_and_many_are_grouped(follow, root):
    news = await follow("cd web && grep -rn GET . || true; jq -r .msg ../app.log")
    append(root / "web/access.log", "GET /c\n")
    (root / "web/new.log").write_text("GET /d\n")
    append(root / "app.log", 'a stack trace\n{"msg": "paid"}\n')
    assert (await news()).stdout == "./access.log:GET /c\n./new.log:GET /d\npaid\n"
    append(root / "app.log", "".join(f'{{"msg": "retry {n}"}}\n' for n in range(5000)) + '{"msg": "gave up"}\n')
    many = await news()
    assert (many.stdout, many.new_lines, many.truncated) == ("[5000x] retry 0\ngave up\n", 5001, False)


async def test_a_backlog_or_a_failure_loses_nothing(follow, run, root, monkeypatch):
    first = await run("awk /x/ app.log", cursor='{"an old": "cursor"}')
    append(root / "app.log", "x\n")
    failed = await run("grep '[' app.log", cursor=first.cursor)
    assert failed.blind and (failed.cursor, failed.new_lines) == (first.cursor, 0)
    with monkeypatch.context() as patch:
        patch.setattr(logs, "time", SimpleNamespace(time_ns=logs.time.time_ns, monotonic=iter([0, 99]).__next__))
        late = await run("awk /x/ app.log", cursor=first.cursor)
    assert (late.new_lines, late.notes) == (0, [logs.BACKLOG])
    assert (await run("awk /x/ app.log", cursor=late.cursor)).stdout == "x\n"


async def test_what_cannot_be_followed_is_refused_with_what_can(run):
    for line, instead in {
        "grep -c ERROR *.log": "grep ERROR *.log",
        "grep 'a b' app.log | sort | uniq -c | head": "grep 'a b' app.log",
        "tac app.log | cut -c 1-9": "cat app.log | cut -c 1-9",
        "awk 'END {print NR}' app.log": "cat app.log",
        "sed -n '$p' app.log": "cat app.log",
        "ls web": "when: changed.",
        "cat /proc/loadavg": "when: changed.",
        "grep a app.log && grep b app.log": "with ;",
    }.items():
        result = await run(line, cursor="")
        assert result.status == "unfollowable" and result.text.endswith(instead), result.text
    for line in ("awk '/END 1/ && $5 > 499' app.log", "sed -n '/500$/s/q/1/p' app.log"):
        assert (await run(line, cursor="")).status == "done", line


def test_a_containers_lines_are_taken_by_whole_seconds_that_are_over():
    new_year = 1_577_836_800
    follower = ContainerFollower(SimpleNamespace(options=Options()), ContainerPlace(new_year + 1), 60)
    lines = b"2020-01-01T00:00:00.500000000Z old\n2020-01-01T08:00:01+08:00 one\n2020-01-01T00:00:01Z two\n"
    lines += b"2999-01-01T00:00:00Z not yet\nError: gone\n"
    output = CommandOutput()
    assert list(follower._new_lines(io.BytesIO(lines), output)) == [b"one\n", b"two\n"]
    assert (follower.place(), output.blind) == (ContainerPlace(new_year + 2), "Error: gone")


@pytest.mark.parametrize("line", ["grep ERROR app.log", "cat app.log* | grep ERROR"])
async def test_a_rotated_file_that_only_a_program_unpacks_is_read_to_its_end(follow, root, monkeypatch, line):
    log = root / "app.log"
    news = await follow(line)
    append(log, "ERROR last\n")
    (root / "app.log.2.bz2").write_bytes(bz2.compress(log.read_bytes()))
    (root / "app.log.1.bz2").write_bytes(bz2.compress(b"ERROR between\n"))
    (root / "app.log.3.bz2").write_bytes(bz2.compress(b"ERROR -----BEGIN PRIVATE KEY-----\nERROR\n"))
    log.write_text("ERROR first\n")
    found = await news()
    assert (sorted(found.stdout.splitlines()), found.blind) == (["ERROR between", "ERROR first", "ERROR last"], "")
    assert (await news()).text == "(no output)"
    monkeypatch.setitem(logs.UNPACKERS, "bzip2", ["absent"])
    (root / "app.log.4.bz2").write_bytes(bz2.compress(log.read_bytes()))
    log.write_text("")
    assert "absent is not installed" in (await news()).blind


async def test_a_log_that_was_empty_is_finished_in_the_folder_for_old_ones(follow, root):
    (root / "app.log").write_text("")
    (root / "archive").mkdir()
    news = await follow("cat app.log")
    (root / "archive/app.log.1").write_text("copied and truncated\n")
    assert (await news()).text == "copied and truncated"
    append(root / "app.log", "once\n")
    assert (await news()).text == "once"
    shutil.copy(root / "app.log", root / "archive/app.log-20260301")
    assert (await news()).new_lines == 0


async def test_a_log_that_is_emptied_with_no_copy_is_told_of_once_with_its_next_lines(follow, root):
    log = root / "app.log"
    news = await follow("grep ERROR app.log")
    for content in ("", "INFO a\n"):
        log.write_text(content)
        quiet = await news()
        assert not quiet.new_lines and not quiet.blind
    for is_told in (True, False):
        append(log, "ERROR b\n")
        found = await news()
        assert found.new_lines == 1
        assert ("no copy of it was found" in " ".join(found.notes)) == is_told


async def test_a_log_that_is_emptied_before_it_was_read_to_its_end_cannot_be_seen(follow, root):
    log = root / "app.log"
    news = await follow("grep ERROR app.log")
    append(log, "ERROR half of a li")
    await news()
    log.write_text("")
    assert "had not been read to its end" in (await news()).blind
