import math
from datetime import datetime

import pytest

from bot.data.charts.plan import plan


def planned(kind, text):
    columns, *rows = [[cell or None for cell in line.split(",")] for line in text.split(";")]
    return plan(columns, rows, kind)


def panels(chart):
    return [{s.name: [None if math.isnan(v) else v for v in s.values] for s in panel.series} for panel in chart.panels]


def test_dates_are_sorted_nulls_are_gaps_and_a_rate_gets_its_own_scale():
    chart = planned("line", "day,paid,rate,cost,note;2026-03-09,900,0.02,300,x;,1,1,1,y;2026-03-01,,inf,200,z")
    assert chart.positions == [datetime(2026, 3, 1), datetime(2026, 3, 9)]
    assert panels(chart) == [{"paid": [None, 900], "cost": [200, 300]}, {"rate": [None, 0.02]}]
    assert "note" in chart.left_out[0] and chart.omitted == ["note", "day = NULL"]


@pytest.mark.parametrize(("a", "b"), [("Go", "Maze"), ("101", "102")])
def test_a_group_column_becomes_series(a, b):
    chart = planned("line", f"month,game,n;2026-01,{a},5;2026-01,{b},1;2026-02,{a},6;2026-03,{b},2")
    assert panels(chart) == [{a: [5, 6, None], b: [1, None, 2]}] and chart.positions[1] == datetime(2026, 2, 1)


def test_dates_are_the_axis_even_after_their_group():
    chart = planned("line", "game,day,n;Go,2026-01-01,5;Go,2026-01-02,6;Maze,2026-01-01,1")
    assert chart.axis == "day" and panels(chart) == [{"Go": [5, 6], "Maze": [1, None]}]


def test_months_written_as_numbers_are_evenly_spaced():
    assert planned("line", "month,n;202611,1;202612,2;202701,3").positions is None


def test_of_too_many_categories_the_largest_stay_in_their_order():
    chart = planned("bar", "k,n;" + ";".join(f"k{n},{n if n else -99}" for n in range(30)))
    assert chart.labels == ["k0", *(f"k{n}" for n in range(11, 30))] and chart.shown == ["k: 20 / 30"]


@pytest.mark.parametrize("name", ["year", "y", "shop_id"])
def test_a_numeric_group_is_no_amount_even_if_pairs_are_missing(name):
    chart = planned("bar", f"k,{name},n;a,2024,5;a,2025,6;b,2026,7")
    assert panels(chart) == [{"2026": [None, 7], "2025": [6, None], "2024": [5, None]}]


def test_a_key_beside_an_amount_is_left_out_and_named():
    chart = planned("bar", "k,year,n;a,2024,5;b,2025,6")
    assert panels(chart) == [{"n": [5, 6]}] and chart.omitted == ["year"]


@pytest.mark.parametrize(
    "form", ["{:02}:00", "03-{:02}", "{}时", "3月{}日", "2026-W{:02}", "{}/3", "{} Mar", "2026{:02}"]
)
def test_the_lowest_period_is_never_dropped(form):
    chart = planned("bar", "k,n;" + ";".join(f"{form.format(n)},{n % 14}" for n in range(1, 24)))
    assert len(chart.labels) == 23 and 0 in chart.series[0].values and not chart.sideways


def test_a_stack_keeps_its_height_on_one_scale():
    chart = planned("stacked", "k,game,n;" + ";".join(f"a,g{n},{n}" for n in range(1, 13)))
    assert chart.series[-1].name == "… (+5)" and sum(series.values[0] for series in chart.series) == 78
    assert len(planned("stacked", "k,large,small;a,9000,1").panels) == 1


def test_percentages_and_lengths_of_time_have_their_unit_and_their_own_scale():
    chart = planned("bar", "k,n,paid %,took;a,5,6,1 day 02:00:00;b,6,7,-00:00:01.5;c,7,8,1 mon -1 days +01:00:00")
    assert panels(chart)[2] == {"took": [93600, -1.5, 29 * 86400 + 3600]}
    assert [panel.series[0].unit for panel in chart.panels] == ["", "%", " s"]


def test_a_pie_keeps_its_whole():
    chart = planned("pie", "k,n;" + ";".join(f"k{n},{n}" for n in range(13)))
    assert chart.labels[-1] == "… (+5)" and chart.series[0].values == [12, 11, 10, 9, 8, 7, 6, 15]


@pytest.mark.parametrize("name", ["extract", "hour(created_at)", "h"])
def test_the_quietest_hour_stays_whatever_the_order_and_name(name):
    chart = planned("bar", f"{name},n;" + ";".join(f"{hour * 7 % 24},{hour}" for hour in range(24)))
    assert len(chart.labels) == 24 and not chart.left_out


def test_a_time_of_day_without_a_row_is_a_gap():
    chart = planned("bar", "at,n;22:00,5;23:00,6;01:00,7")
    assert chart.labels == ["22:00", "23:00", "00:00", "01:00"] and panels(chart) == [{"n": [5, 6, None, 7]}]
    assert "gaps: 1" in chart.left_out[0]
    for ranked_or_irregular in "11:00,9;08:00,8;09:00,7;07:00,6", "08:00,1;08:07,2;08:30,3;09:00,4":
        assert len(planned("bar", f"at,n;{ranked_or_irregular}").labels) == 4


def test_a_line_is_not_drawn_across_a_missing_step():
    def chart(*places):
        return planned("line", "at,n;" + ";".join(f"{place},1" for place in places))

    hours = chart(*(f"2026-03-01 {hour:02}:00:00" for hour in (1, 2, 3, 6, 7)))
    assert hours.breaks == [3] and "after at = 2026-03-01 03:00:00." in hours.left_out[0]
    assert chart("2026-01", "2026-02", "2026-03", "2026-04", "2026-06").breaks == [4]
    assert chart(8, 9, 11, 12).breaks == [2]
    assert chart(1, 2, 4, 8, 16).breaks == []


def test_years_are_no_amount_but_a_years_sales_are():
    chart = planned("bar", "game,launch_year,sales_this_year;Go,2025,1950;Maze,2026,3000")
    assert panels(chart) == [{"sales_this_year": [1950, 3000]}] and chart.omitted == ["launch_year"]


def test_ids_are_categories_and_hours_are_an_axis():
    assert planned("bar", "id,n;1001,5;7,6").positions is None
    assert planned("bar", "hour,n;" + ";".join(f"{hour},1" for hour in range(24))).positions == list(range(24))


@pytest.mark.parametrize(
    ("kind", "text", "advice"),
    [
        ("bar", "k,n", "no rows"),
        ("bar", "k;1", "numbers"),
        ("bar", "k,n;a,;b,", "numbers"),
        ("pie", "k,n;a,5;b,-1", "kind=bar"),
        ("pie", "k,n;a,0", "zeros"),
        ("line", "day,game,n;1,Go,5;1,Go,6", "GROUP BY"),
    ],
)
def test_what_cannot_be_drawn_gets_advice(kind, text, advice):
    with pytest.raises(ValueError, match=advice):
        planned(kind, text)
