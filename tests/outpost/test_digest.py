import calendar
import random
import string

import pytest

from bot.outpost.digest import blocks, work
from bot.outpost.digest.occurrences import Occurrences
from bot.outpost.digest.slots import Timetable
from bot.outpost.digest.stamps import StampReader
from bot.outpost.digest.tally import LogTally
from bot.outpost.digest.task import prepare
from bot.outpost.digest.templates import generalised, template_of
from bot.outpost.digest.work import LogPart, LogReading
from bot.outpost.parser import parse
from bot.outpost.protocol import Request

NOON = calendar.timegm((2025, 12, 30, 12, 0, 5))
WRITTEN = NOON + 3 * 86400  # in the next year


def stamp(second):
    return b"2025-12-30T%02d:%02d:%02dZ" % (second // 3600, second // 60 % 60, second % 60)


MIDNIGHT = StampReader(WRITTEN).time_of(stamp(0))


@pytest.mark.parametrize(
    "line",
    [
        "2025-12-30T20:00:05.123+08:00 x",
        "[2025-12-30 07:00:05,1 -0500] x",
        "2025/12/30 12:00:05 UTC [error] 7#7: x",
        "2025-12-30 20:00:05.1 +08 [77] LOG: x",
        '::1 - bob [30/Dec/2025:17:30:05 +0530] "GET /"',
        "Dec 30 12:00:05 UTC x",
        "[Tue Dec 30 12:00:05.1 2025 GMT] x",
        "1:M 30 Dec 2025 12:00:05.1Z * x",
        "Dec 30, 2025 12:00:05 PM UTC x",
        "E1230 12:00:05.1Z 1 a.go:1] x",
        "251230 12:00:05Z x",
        "30.12.2025 12:00:05Z x",
        "2025年12月30日 12:00:05Z x",
        f"type=AVC msg=audit({NOON}.1:2): x",
        'level=info ts=2025-12-30T12:00:05Z msg="x"',
        f'{{"due": "2030-01-01 00:00:00", "time":{NOON}123}}',
    ],
)
def test_a_time_is_read_in_each_form(line):
    assert StampReader(WRITTEN).time_of(line.encode()) == NOON


@pytest.mark.parametrize("line", ["12:00:05 x", "2025-13-45 12:00:05 x", "\tand at > '2025-12-30 12:00:05'", "{", ""])
def test_a_line_may_have_no_time(line):
    assert StampReader(WRITTEN).time_of(line.encode()) == 0


def test_names_are_merged_and_trouble_is_not():
    states = [b"job is " + state for state in (b"new", b"queued", b"running", b"done", b"kept", b"failed")]
    general = generalised(map(template_of, states))
    assert set(general.values()) == {(b"job", b"is", b"*"), (b"job", b"is", b"failed")}
    assert template_of(b"Dec 30 12:00:05 web sshd[1]: hello") == template_of(b"2025-12-30T12:00:05Z sshd[22]: hello")


def counts(pieces, start=30_000, end=60_000):
    tally = LogTally(Timetable.of(MIDNIGHT + start, MIDNIGHT + end, until_now=False), "", 1000)
    for piece in filter(None, pieces):
        tally.add(piece, StampReader(WRITTEN))
    return {template: (seen.before, seen.count) for template, seen in tally.templates.items()}


@pytest.mark.parametrize("seed", range(6))
def test_counts_are_exact_however_a_log_is_ordered_or_cut_into_blocks(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", chance.choice([90, 700, 9000]))
    trace = [b"ERROR boom", b"Traceback (most recent call last):", b'  File "a.py", line 1', b"KeyError: 'x'"]
    seconds = sorted(chance.randrange(86_400) for _ in range(400))
    if seed % 2:
        chance.shuffle(seconds)
    expected = {}
    lines = []
    for second in seconds:
        entry = chance.choice([[b"INFO id %x" % chance.getrandbits(60)], [b"INFO hello"], trace])
        lines += [stamp(second) + b" app[1]: " + line for line in entry]
        before, count = expected.get(entry[0][:7], (0, 0))
        expected[entry[0][:7]] = (before + (second < 30_000), count + (30_000 <= second <= 60_000))
    data = b"\n".join(lines) + b"\n"
    whole = counts([data])
    assert sorted(whole.values()) == sorted(expected.values())

    def pieces(text):
        return [text[start : start + blocks.BLOCK_BYTES] for start in range(0, len(text), blocks.BLOCK_BYTES)]

    (tmp_path / "log").write_bytes(data)
    with open(tmp_path / "log", "rb") as file:
        assert counts(blocks.backward(file, len(data))) == whole
    assert counts(blocks.forward(pieces(data))) == whole
    assert counts(blocks.unreversed(pieces(b"\n".join(reversed(lines)) + b"\n"))) == whole


def test_memory_is_bounded_when_every_line_is_unique_and_any_bytes_are_taken():
    chance = random.Random(1)
    tally = LogTally(Timetable.of(MIDNIGHT, MIDNIGHT + 60, until_now=False), "", 100)

    def word():
        return "".join(chance.choices(string.ascii_lowercase[6:], k=9)).encode()

    tally.add(b"\n".join(stamp(5) + b" user %s came in" % word() for _ in range(1000)), StampReader(WRITTEN))
    assert len(tally.templates) <= 100 and not tally.ungrouped
    tally.add(b"\n".join(b" ".join([stamp(5), word(), word(), word()]) for _ in range(1000)), StampReader(WRITTEN))
    assert len(tally.templates) <= 100
    assert tally.ungrouped + sum(seen.count for seen in tally.templates.values()) == 2000

    parts = [stamp(5), b"\n", b" ", b"{", b"}", b'"msg":', b'"\\ud800"', b"\xff", b"\t", b'"GET /" 500 ', b"a[1]: "]
    for _ in range(300):
        tally.add(b"".join(chance.choices(parts, k=30)), StampReader(WRITTEN))
    assert len(tally.templates) <= 100


def test_a_large_file_is_read_from_the_spans_end_backwards_and_a_deadline_costs_the_oldest(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(blocks, "LONGEST_LINE", 200)
    monkeypatch.setattr(blocks, "SEEKS_FROM", 2000)
    monkeypatch.setattr(work, "FRUITLESS_BYTES", 2000)
    lines = [stamp(second) + b" INFO tick\n" for second in range(0, 86_400, 10)]
    lines.insert(5900, b"1999-01-01T00:00:00Z INFO a stray old time\n")
    (tmp_path / "log").write_bytes(b"".join(lines))
    reading = LogReading("log", Timetable.of(MIDNIGHT + 50_000, MIDNIGHT + 59_999, until_now=False), "", 100)
    steps = reading.of_files([LogPart(str(tmp_path / "log"), "", WRITTEN)])
    for _ in range(6):
        next(steps)
    summary, _ = reading.result()
    assert summary.lines > 200 and not summary.whole and summary.oldest > MIDNIGHT + 50_000
    for _ in range(20):
        next(steps)
    summary, (pattern,) = reading.result()
    assert (summary.lines, summary.whole, summary.unfinished, pattern.verdict) == (1000, True, True, "routine")


def test_random_ids_make_one_pattern_and_slugs_one_route():
    chance = random.Random(2)
    tally = LogTally(Timetable.of(MIDNIGHT, MIDNIGHT + 60, until_now=False), "", 100)
    lines = []
    for _ in range(1500):
        word = "".join(chance.choices(string.ascii_letters, k=12)).encode()
        lines.append(stamp(5) + b" request 7%s served" % word)
        lines.append(stamp(5) + b' "GET /posts/%s HTTP/1.1" 200 5' % word)
        lines.append(stamp(5) + b' "GET /posts/latest HTTP/1.1" 500 5')
    tally.add(b"\n".join(lines), StampReader(WRITTEN))
    assert [seen.count for seen in tally.templates.values()] == [1500]
    rows, _ = tally.requests.rows(share=0)
    routes = {row.name: row.span.statuses for row in rows if row.kind == "route"}
    assert routes == {"GET /posts/latest": {"500": 1500}, "GET /posts/*": {"200": 1500}}


@pytest.mark.parametrize("engines_time", [b"2025-12-30T10:00:00.123456789Z ", b"2025-12-30T18:00:00+08:00 "])
def test_a_containers_lines_are_read_behind_the_engines_time(engines_time):
    lines = [b'{"msg":"paid","user":"%s"}' % user for user in (b"kim", b"lou")]
    lines += [b"Traceback (most recent call last):", b'  File "a.py", line 1', b"KeyError: 'x'", b"started"]
    found = counts(blocks.of_a_container([engines_time + line + b"\n" for line in [b"hello", *lines[:2]]]))
    assert found == {(b"hello",): (0, 1), (b"paid",): (0, 2)}
    found = counts(blocks.of_a_container([b"".join(engines_time + line + b"\n" for line in [b"oh", *lines[2:]])]))
    assert [template[-1] for template in found] == [b"'x'", b"started"]


def test_the_command_for_a_container_or_a_unit_passes_the_policy(make, monkeypatch):
    monkeypatch.setattr("bot.outpost.installed.path_of", lambda name: f"/usr/bin/{name}")
    planner = make(COMMAND_PRESETS="podman")._planner(Request("task", "digest"))
    for source, expected in {"container:web-1": "podman logs", "journal:app@*": "journalctl"}.items():
        job = prepare({"source": source, "start": NOON, "end": NOON + 60, "seconds": 1}, planner)
        (pipeline,) = parse(job.command)
        call = planner.check(pipeline.commands[0], "")
        assert call.name == expected and call.words[-1] == source.partition(":")[2]


@pytest.mark.parametrize(
    ("line", "took"),
    [
        (b"done in 1.5 seconds", 1500),
        (b"done in 20ms, cost=7", 20),
        (b"cost=7, done in 20ms", 7),
        (b"took 3 s", 3000),
        (b"it is node5s, with 4 slots", None),
    ],
)
def test_a_lines_first_duration_is_sampled(line, took):
    seen = Occurrences()
    seen.sample(0, line, NOON)
    assert seen.timings == ({0: [(took, NOON)]} if took else {})


def test_a_private_keys_lines_are_dropped_even_if_each_has_a_time():
    lines = [b"-----BEGIN RSA PRIVATE KEY-----", b"zzzz", b"yyyy", b"-----END RSA PRIVATE KEY-----"]
    block = b"".join(stamp(40_000) + b" " + line + b"\n" for line in lines)
    assert [template[0] for template in counts([block])] == [b"-----BEGIN", b"-----END"]
