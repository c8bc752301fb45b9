import random

from bot.outpost import patterns
from bot.outpost.patterns import Patterns, pattern_of, rarest


def test_words_that_hold_digits_are_masked():
    assert pattern_of(b"10:01:02  GET /items/a1f took 3.5ms") == b"*:*:* GET /items/* took *"
    assert pattern_of(b'{"id":"x9","msg":"paid"}') == b'{"id":"*","msg":"paid"}'
    assert pattern_of("订单17支付失败".encode()) == "订单*支付失败".encode()


def test_every_line_is_counted_once_and_the_rarest_are_kept():
    generator = random.Random(1)
    lines = [b"cart %x9 saved in %d ms\n" % (generator.getrandbits(30), n) for n in range(500)]
    lines[200:200] = [b"disk 1 full\n", b"table full\n", b"disk 22 full\n"]
    counted = Patterns()
    for start in range(0, len(lines), 67):
        counted.add(b"".join(lines[start : start + 67]))
    assert [group.count for group in counted.groups] == [500, 2, 1] and counted.lines == 503
    assert [group.shown.decode() for group in rarest(counted.groups, 1000, 2)] == ["[2x] disk 1 full", "table full"]
    assert [group.shown for group in rarest(counted.groups, 12, 9)] == [b"table full"]


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_PATTERNS", 2)
    counted = Patterns()
    counted.add(b"token " * 5000 + b"\nb\nc\nd\nb\n")
    first, second = counted.groups
    assert first.example.endswith(b"token [cut]") and len(first.example) < 1100
    assert (second.count, counted.ungrouped) == (2, 2)
