import hashlib
from decimal import Decimal

import pytest

from bot.agent.tools import Result
from bot.display.blocks import Table
from bot.oncall.watches.checks import Reading
from bot.oncall.watches.news import HOUR, update
from bot.oncall.watches.rules import Condition
from bot.store.watches import Place

START = 1_000_000


def told(when, values, every=60, place=None, snoozed_until=0):
    """The news of each run that had any, by its number. None stands for a run that could not see."""
    place, condition = place or Place(), Condition.parse(when)
    readings = [Reading(blind="down") if value is None else Reading(level=Decimal(value)) for value in values]
    news = [update(place, each, condition, START + n * every, snoozed_until) for n, each in enumerate(readings)]
    return {n: " ".join(kinds) for n, kinds in enumerate(news) if kinds}


@pytest.mark.parametrize(
    ("when", "values", "mentioned"),
    [
        ("above 85", range(87, 101), [87, 92, 96, 98, 99, 100]),
        ("below 15", range(13, -1, -1), [13, 11, 7, 3, 1, 0]),
        ("above 0", range(1, 40), [1, 2, 4, 8, 16, 32]),
        ("not_empty", [3, 4, 5, 6, 2], [3, 6]),
        ("above 85", [87, 88, 86, 89, 87], [87]),
    ],
)
def test_a_breach_is_mentioned_as_it_worsens(when, values, mentioned):
    assert [values[n] for n in told(when, values)] == mentioned


@pytest.mark.parametrize(("value", "first", "later"), [(90, "breach", "lasting"), (None, "blind", "blind")])
def test_trouble_that_lasts_is_mentioned_less_and_less(value, first, later):
    assert told("above 85", [value] * 70, HOUR) == {0: first} | dict.fromkeys([1, 4, 16, 40, 64], later)


def test_a_snooze_holds_back_reminders_until_it_ends_but_not_a_recovery():
    end = START + 3.5 * HOUR
    assert told("above 85", [87, 87, 99, 87, 87], HOUR, snoozed_until=end) == {0: "breach", 4: "lasting"}
    assert told("above 85", [87, 50], HOUR, snoozed_until=end) == {0: "breach", 1: "recovered"}


def test_blindness_is_no_recovery():
    assert told("above 85", [90, None, None, 90, None, 50, None, 50]) == {
        0: "breach",
        1: "blind",
        3: "lasting",
        4: "blind",
        5: "recovered",
        6: "blind",
        7: "working",
    }


def test_a_breach_that_format_1_had_told_is_not_told_again():
    assert told("above 85", [99, 99], place=Place(breached=True)) == {}


@pytest.mark.parametrize(
    ("then", "now", "news"),
    [
        ([["$1,234.50", "2.50"], ["-$3.00", None]], [["1234.50", "2.50"], ["-3.00", None]], []),
        ([["$1,234.50", "2.50"]], [["1234.51", "2.50"]], ["upgraded"]),
        ([["星海", "a"]], [["星海", "a"]], []),
        ([], [], []),
        ([["星海", "a"]], [], ["upgraded"]),
    ],
)
def test_rows_are_compared_as_format_1_showed_them(then, now, news):
    place = Place(digest=hashlib.sha256(f"(Table(columns=['a', 'b'], rows={then!r}), None)".encode()).hexdigest())
    reading = Reading(Result("", table=Table(["a", "b"], now)), digest="rows:1")
    assert update(place, reading, Condition("changed"), START) == news and place.digest == "rows:1"
