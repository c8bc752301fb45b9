import json
import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.agent.messages import Call
from bot.agent.tools import Person, Result
from bot.display.blocks import Table
from bot.oncall.watches.alerts import WatchAlerts
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.places import judge_places
from bot.oncall.watches.readings import Reading
from bot.oncall.watches.schedules import next_run
from bot.oncall.watches.screens import listing
from bot.oncall.watches.verdicts import judge
from bot.oncall.watches.visibility import visible
from bot.store.watches import Memory, PlaceMemory, Watch

START = 1_000_000
BERLIN = ZoneInfo("Europe/Berlin")
DOWN = Reading(blind="down")


def output(text, **fields):
    return Reading(Result(str(text), truncated=fields.pop("truncated", False)), output=str(text), **fields)


def rows(columns, *cells, truncated=False):
    return Reading(Result("", table=Table(columns.split(), list(cells)), truncated=truncated))


def verdicts(when, readings, every=60):
    known, condition = PlaceMemory(), Condition.parse(when)
    return [judge(known, each, condition, START + n * every) for n, each in enumerate(readings)]


def news(when, readings, every=60):
    return [n for n, verdict in enumerate(verdicts(when, readings, every)) if verdict.is_news]


def watch_of(when, tool="query_db", arguments="{}", **fields):
    usual = {"id": "w", "chat": "1", "creator": 1, "language": "en", "name": "lag", "schedule": "every 5m", "due": 0}
    return Watch(**usual | fields, when=when, check=Call("direct", tool, arguments))


def alerts(when, readings, **fields):
    maker = WatchAlerts(watch_of(when, **fields), Condition.parse(when), "the check")
    return [maker.lasting("", verdict) for verdict in verdicts(when, readings)]


@pytest.mark.parametrize(
    ("when", "values", "mentioned"),
    [
        ("above 85", range(87, 101), [87, 92, 96, 98, 99, 100]),
        ("below 15", range(13, -1, -1), [13, 11, 7, 3, 1, 0]),
        ("above 0", range(1, 40), [1, 2, 4, 8, 16, 32]),
        ("above 85", [87, 88, 86, 89, 87], [87]),
    ],
)
def test_a_breach_is_news_again_as_it_worsens(when, values, mentioned):
    assert [values[n] for n in news(when, map(output, values))] == mentioned


def test_blindness_is_no_recovery_and_each_run_says_what_is_true():
    readings = [output(90), DOWN, output(90), DOWN, output(50), output(50), DOWN, output(50)]
    raised = alerts("above 85", readings)
    states = [alert and alert.state for alert in raised]
    assert states == ["firing", "unseen", "firing", "unseen", "over", None, "unseen", "over"]
    assert (raised[0].text, raised[1].text, raised[4].text) == ("90 · above 85", "down", "50")
    assert raised[0].revision == raised[2].revision


def test_a_watch_is_a_warning_unless_it_is_critical():
    assert alerts("above 1", [output(2)])[0].severity == "warning"
    assert alerts("above 1", [output(2)], critical=True)[0].severity == "critical"


@pytest.mark.parametrize(
    ("runs", "told"),
    [
        (["a failed", "b failed", "b failed"], [0, 1]),
        (["a failed\nb failed", "b failed", "a failed\nb failed"], [0, 2]),
        (["a failed\nb failed", "b failed\na failed"], [0]),
        (["job-4711", "job-4711", "job-4712", "job-4712"], [0, 2]),
        (["timeout", "timeout\ntimeout"], [0, 1]),
        (["17 10s", "17 70s", "17 130s", "18 5s", "18 65s"], [0, 3]),  # an age moves, and then the id changes
        (["job-1", "job-2", "job-3", ""], [0, 1, 2]),  # a name is no figure
        (["7 stuck", "7 stuck\n8 stuck", "7 stuck\n9 stuck", "7 stuck"], [0, 1, 2]),  # nor is what one row keeps
        (["idle 1h5m\nidle 9s", "idle 1h6m\nidle 69s", "idle 1h7m\nidle 129s"], [0]),
        (["paid 5\nfailed 3", "paid 6\nfailed 3", "paid 7\nfailed 3"], [0]),
        (["queue 1", "queue 2", "queue 2"], [0, 2]),  # held back only until it stands still
    ],
)
def test_another_line_is_news_but_a_moving_figure_is_not(runs, told):
    assert news("not_empty", map(output, runs)) == told


@pytest.mark.parametrize(("column", "every"), [("id", 60), ("order_id", 60), ("orderId", 60), ("paid", 3600)])
def test_a_number_that_changes_at_every_run_is_news_if_it_is_an_id_or_the_watch_is_hourly(column, every):
    readings = [rows(f"{column} status", [str(n), "failed"]) for n in range(4)]
    assert news("not_empty", readings, every=every) == [0, 1, 2, 3]
    assert news("not_empty", [rows("paid", [str(n)]) for n in range(4)]) == [0]


def test_a_change_in_the_part_that_is_not_shown_is_news():
    readings = [output("a\nz", truncated=True, digest=digest) for digest in "xxy"]
    assert news("not_empty", readings) == [0, 2]


def test_a_row_that_stays_for_two_runs_has_always_been_told():
    chance = random.Random(1)
    for _ in range(50):
        known, condition, told, last = PlaceMemory(), Condition("not_empty"), set(), None
        for run in range(30):
            ids = last if last and chance.random() < 0.5 else set(chance.sample(range(6), chance.randint(0, 3)))
            reading = rows("id age", *([f"job-{n}", str(run * 60 + n)] for n in ids))
            verdict = judge(known, reading, condition, START + run * 60)
            if verdict.is_news:
                told = ids
            assert verdict.breached == bool(ids)
            if ids == last:
                assert ids <= told
            last = ids


def test_a_new_line_comes_first_and_many_alike_ones_fit_a_phone():
    old = "\n".join(f"11:{n // 60:02}:{n % 60:02} cannot reach the queue" for n in range(120))
    alert = alerts("not_empty", [output(old), output(f"{old}\nout of memory")], tool="run_command")[1]
    assert alert.text == "found: 121"
    assert alert.evidence[0].text == "out of memory\n11:00:00 cannot reach the queue ×120" and not alert.files

    (alert,) = alerts("not_empty", [output("\n".join(f"job-{n}" for n in range(30)))], tool="run_command")
    assert alert.evidence[0].text.endswith("job-19") and alert.files[0].data.endswith(b"job-29")


@pytest.mark.parametrize(("target", "host"), [("https://Shop.test?a=/b", "shop.test"), ("127.0.0.1:80", "home")])
def test_a_sites_alert_is_about_the_site_and_not_the_machine_that_probed_it(target, host):
    check = {"tool": "probe", "arguments": json.dumps({"target": target})}
    assert alerts("failing", [output("", fault="HTTP 502", host="home")], **check)[0].host == host


def test_many_rows_are_shown_by_their_first_and_sent_whole_as_a_file():
    (alert,) = alerts("not_empty", [rows("game", *([f"g{n}"] for n in range(30)))])
    assert len(alert.evidence[0].rows) == 10 and b"g29" in alert.files[0].data


def test_the_number_is_taken_from_the_data_alone():
    assert verdicts("above 1", [output("Use%\n 85%\n")])[0].value == "85%"
    assert verdicts("above 1", [rows("p95 host", ["-1.5", "web-1"])])[0].value == "-1.5"
    for verdict in verdicts("above 1", [output("4.0G\t/var"), output("1 2"), rows("a", [None])]):
        assert "exactly one" in verdict.blind and not verdict.breached


@pytest.mark.parametrize("amount", ["1,234", "1,234.50", "85,5%", "¥1200", "1200元", "12 MB", "4,0G", "30ms"])
def test_a_formatted_amount_is_not_passed_over_for_another_column(amount):
    assert "exactly one" in verdicts("above 1", [rows("amount days", [amount, "7"])])[0].blind


def test_a_named_column_is_judged_and_the_rest_of_its_row_is_shown():
    columns = "Source_Port Seconds_Behind_Source Last_Error " + " ".join(f"c{n}" for n in range(9))
    readings = [rows(columns, ["3306", lag, "disk full", *[""] * 9]) for lag in ("3", "45", None)]
    fine, late, stopped = alerts("seconds_behind_source above 30", readings)
    assert fine is None and (late.state, late.text) == ("firing", "45 · seconds_behind_source above 30")
    assert late.evidence[0].text == "Source_Port: 3306\nSeconds_Behind_Source: 45\nLast_Error: disk full"
    assert stopped.state == "unseen" and "NULL" in stopped.text and "disk full" in stopped.evidence[0].text


def test_of_several_rows_the_worst_is_judged_and_another_one_is_news():
    runs = [("40", "1", "35"), ("41", "2", "35"), ("1", "41", "35")]
    readings = [rows("name lag", *map(list, zip("abc", lags, strict=True))) for lags in runs]
    assert news("lag above 30", readings) == [0, 2]
    assert alerts("lag above 30", readings)[2].evidence[0].rows == [["b", "41"], ["c", "35"]]


@pytest.mark.parametrize(
    ("reading", "why"),
    [
        (rows("name lags", ["a", "1"]), "no column lag. It has: lags"),
        (rows("lag"), "no row"),
        (rows("lag lag", ["1", "99"]), "several columns"),
        (rows("lag", ["00:05:00"]), "no plain number"),
        (rows("lag", ["1"], truncated=True), "truncated"),
    ],
)
def test_a_column_that_cannot_be_judged_is_not_green(reading, why):
    assert why in verdicts("lag above 30", [reading])[0].blind


def test_new_lines_are_sent_and_their_place_kept_even_if_one_file_is_missing():
    known = PlaceMemory(cursor="old")
    reading = output("ERROR", blind="b.log is missing", cursor="new", new_lines=1)
    verdict = judge(known, reading, Condition("new_lines"), START)
    assert verdict.has_event and verdict.blind and known.cursor == "new"


def test_a_series_that_ends_is_unseen_for_a_day_and_a_host_that_leaves_is_dropped():
    watch, memory = watch_of("above 5", "query_metrics"), Memory()
    judge_places(watch, memory, {"a": output(1), "b": output(1, labels={"instance": "web1"})}, START)
    gone = judge_places(watch, memory, {"a": output(1)}, START + 90_000).verdicts["b"]
    assert "no longer reported" in gone.blind and gone.reading.labels == {"instance": "web1"} and watch.failing
    assert judge_places(watch, memory, {"a": output(1)}, START + 180_000).dropped == ["b"] and not watch.failing

    watch, memory = watch_of("above 5", "run_command"), Memory()
    judge_places(watch, memory, {"web1": output(1), "web2": output(9)}, START)
    assert not judge_places(watch, memory, {"": DOWN}, START).dropped and watch.breached
    judged = judge_places(watch, memory, {"web1": output(1)}, START)
    assert judged.dropped == ["web2"] and judged.verdicts[""].ended and not watch.breached


def test_eleven_watches_take_a_line_and_a_button_each():
    post = listing([watch_of("above 5", id=str(n)) for n in range(11)], "en", str)
    assert len(post.blocks[0].text.splitlines()) == 11 and [len(row) for row in post.buttons] == [6, 5]


def test_an_analyst_is_shown_no_watch_of_a_host_or_of_another_database():
    sales = watch_of("changed", arguments='{"database": "sales"}')
    others = [watch_of("changed", arguments='{"database": "hr"}'), watch_of("changed", "run_command")]
    assert visible([sales, *others], Person(3, "analyst", databases=("sales",))) == [sales]
    assert len(visible([sales, *others], Person(2, "operator"))) == 3


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (datetime(2027, 3, 27), ["03-27 02:30", "03-28 03:00", "03-29 02:30"]),
        (datetime(2027, 10, 30), ["10-30 02:30", "10-31 02:30", "11-01 02:30"]),
    ],
)
def test_a_daily_run_happens_once_when_the_clocks_change(start, expected):
    moment = start.replace(tzinfo=BERLIN).timestamp()
    for each in expected:
        moment = next_run("30 2 * * *", moment + 1, BERLIN)
        assert f"{datetime.fromtimestamp(moment, BERLIN):%m-%d %H:%M}" == each


def test_a_run_planned_in_the_repeated_hour_is_not_in_the_past():
    moment = next_run("30 2 * * *", datetime(2027, 10, 31, 2, 10, fold=1, tzinfo=BERLIN).timestamp(), BERLIN)
    assert f"{datetime.fromtimestamp(moment, BERLIN):%m-%d %H:%M}" == "11-01 02:30"


def test_missed_runs_do_not_pile_up():
    assert next_run("every 5m", 100_000, BERLIN, previous=50) == 100_250
