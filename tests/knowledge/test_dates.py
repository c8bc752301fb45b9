import random
from datetime import date, timedelta

import pytest

from bot.agent.tools import ToolError
from bot.knowledge.reports.dates import date_warnings, filled, fixed_dates

TODAY = date(2026, 3, 31)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("day >= '{yesterday}' and day < '{today}'", "day >= '2023-12-31' and day < '2024-01-01'"),
        ("from pay_{yesterday:%Y%m} where d = {today:%Y%m%d}", "from pay_202312 where d = 20240101"),
        (
            "'{yesterday:%Y-%m-01}', '{today} 9:00','{today:%Y年%m月}'",
            "'2023-12-01', '2024-01-01 9:00','2024年01月'",
        ),
        ("-- it's\n'{\"a\": 1}', '{paid,updated}', '{today}'", "-- it's\n'{\"a\": 1}', '{paid,updated}', '2024-01-01'"),
    ],
)
def test_dates_are_filled_in(sql, expected):
    assert filled(sql, date(2024, 1, 1)) == expected


@pytest.mark.parametrize(
    "sql", ["'{update,delete}'", "'{snow}'", "d #>> '{created_date}'", "d #> '{today}'", "{year: 1}", r"~ '\d{4}'"]
)
def test_other_braces_are_left_alone(sql):
    assert filled(sql + r" escape '\' and '{today}' -- {today}", date(2024, 1, 1)) == (
        sql + r" escape '\' and '2024-01-01' -- 2024-01-01"
    )


@pytest.mark.parametrize(
    "sql",
    [
        *("'a' < {today}", r"'it\'s' < {today}", "# it's\nd < {today}"),
        *(
            "'{today-7d}'",
            "'{last_quarter}'",
            "'{today－7}'",
            "t_{today:%Y%m-1}",
            "d > {today-7}",
            "'{Today}'",
            "'{today:%H'}'",
            "'{today:-7}'",
            "'{today:%Y%m%d-1}'",
        ),
        *("'{yesterday:yyyyMMdd}'", "'${yesterday}'", "'{{today}}'"),
    ],
)
def test_a_date_that_would_give_a_wrong_answer_is_refused(sql):
    with pytest.raises(ToolError):
        filled(sql, date(2024, 1, 1))


def test_an_offset_counts_in_the_unit_of_its_name():
    expected = {
        "{today-7}": "2026-03-24",
        "{today + 1}": "2026-04-01",
        "{yesterday-30:%Y%m%d}": "20260228",
        "{last_week}": "2026-03-23",
        "{this_week+1}": "2026-04-06",
        "{last_month}": "2026-02-01",
        "{last_month:%Y%m}": "202602",
        "{this_month-3:%Y_%m}": "2025_12",
        "{today:%Y-%m-1}": "2026-03-1",
        "{next_month}": "2026-04-01",
        "{last_year:%Y}": "2025",
    }
    assert {text: filled(f"'{text}'", TODAY).strip("'") for text in expected} == expected


def test_last_month_is_the_month_of_the_day_before_this_one_began():
    rng = random.Random(3)
    for day in (TODAY + timedelta(rng.randrange(4000)) for _ in range(300)):
        assert filled("{last_month:%Y%m}", day) == f"{day.replace(day=1) - timedelta(1):%Y%m}"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("from t_pay_202603 union all select 1 from `log20260330`", ["t_pay_202603", "log20260330"]),
        (
            "from pay_2026_03, bill_2026, ev_2603 join shop_202603.t",
            ["pay_2026_03", "bill_2026", "ev_2603", "shop_202603"],
        ),
        ("d >= '2026-03-01 08:00' or d = '2026/3/2' or m = '2026年3月'", ["2026-03-01", "2026/3/2", "2026年3月"]),
        ("dt = 20260301 and at > 1772323200000 and year(d) = 2026", ["20260301", "1772323200000", "year(d) = 2026"]),
        ("from t_{last_month:%Y%m}, u_0412, u_15 where d < '9999-12-31' and n > 2026 -- since 2026-01-01", []),
        ("d > '1970-01-01' and id = 120260301 and amount > 202603.50 and phone = '13800001111'", []),
    ],
)
def test_a_fixed_shard_or_date_is_pointed_out(sql, expected):
    assert fixed_dates(sql, TODAY) == expected


def test_two_shards_that_are_sometimes_one_are_pointed_out():
    both = "select * from t_{%s:%%Y%%m} union all select * from t_{today:%%Y%%m}"
    (warning,) = date_warnings(both % "today-14", date(2026, 3, 2), "en")
    assert "t_{today-14:%Y%m} and t_{today:%Y%m}" in warning
    assert date_warnings(both % "last_month", TODAY, "en") == []
