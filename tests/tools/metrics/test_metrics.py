import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from aiohttp import web

from bot.agent.tools import Context, Person, ToolError
from bot.sandbox.launcher import Launcher
from bot.tools.metrics.chart import chart_rows
from bot.tools.metrics.series import Point, TimeSeries
from bot.tools.metrics.summary import Timing
from bot.tools.metrics.toolset import Metrics
from tests import monitoring
from tests.databases import OWNER, free_port
from tests.stand_ins.model import use

ZONE = ZoneInfo("Asia/Shanghai")
NOW = int(time.time()) // 60 * 60
SPIKE = NOW - 9 * 3600


def past():
    three_minutes_each = {603: 97.5, 604: 97.5, 605: 97.5, 1903: -4, 1904: -4, 1905: -4}
    for ago in range(2 * 1440, -1, -1):
        yield "temperature", three_minutes_each.get(ago, 20), NOW - 60 * ago
    for at in range(NOW - 86_400, NOW + 1, 60):
        yield 'node_load1{instance="calm"}', 0.5, at
        yield 'node_load1{instance="spiky"}', 88.25 if SPIKE <= at < SPIKE + 600 else 0.5, at
        if at < NOW - 3600 and not SPIKE <= at < SPIKE + 7200:
            yield "queue_length", 3, at
    for number in range(30):
        yield f'up{{instance="web-{number}"}}', int(number != 27), NOW - 60


@pytest.fixture(scope="module", params=[monitoring.prometheus, monitoring.victoria_metrics])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("metrics"), sorted(past(), key=lambda sample: sample[0])) as url:
        yield url


def local(at):
    return datetime.fromtimestamp(at, ZONE).replace(tzinfo=None).isoformat()


async def ask(url, launcher=None, **arguments):
    arguments.setdefault("end", local(NOW))  # however long the other tests took
    return await Metrics(url, 20, launcher, ZONE).query_metrics(OWNER, **arguments)


def near(text, pattern, at):
    """Whether the time that the pattern finds is within a few steps of `at`."""
    return re.search(pattern, text)[1] in [local(at + n * 60)[5:16].replace("T", " ") for n in range(-2, 7)]


async def test_a_short_spike_is_kept_with_its_time_and_length(server):
    _, spiky, calm = (await ask(server, query="node_load1", start="-24h")).text.splitlines()
    assert spiky.startswith('node_load1{instance="spiky"}') and calm.startswith('node_load1{instance="calm"}: constant')
    assert near(spiky, r"max 88.25 at (.{11})", SPIKE) and near(spiky, r"max 88.25 .*? to (.{11})", SPIKE + 540)


async def test_a_series_that_paused_or_ended_says_so(server):
    text = (await ask(server, query="queue_length", start=local(NOW - 43_200))).text
    assert near(text, r"no data after (.{11})", NOW - 3600) and near(text, r"1 gap.* to (.{11})", SPIKE + 7200)


async def test_points_that_are_no_numbers_are_not_passed_over(server):
    text = (await ask(server, query='1 / (88.25 - node_load1{instance="spiky"})', start="-24h")).text
    assert "10 points are inf" in text


async def test_the_odd_one_among_many_is_shown_and_the_cut_is_told(server):
    result = await ask(server, query="up")
    lines = result.text.splitlines()
    assert (lines[1], lines[-1]) == ('up{instance="web-27"}: 0', "10 more series, all from 1 to 1.")
    assert "30" in result.notice and len(result.table.rows) == 30


async def test_a_moment_in_the_past_and_a_scalar(server):
    assert (await ask(server, query="max(node_load1)", end=local(SPIKE + 300))).table.rows == [["value", "88.25"]]
    assert (await ask(server, query="1+1")).table.rows == [["value", "2"]]


async def test_minutes_are_not_lost_in_weeks(server):
    for start in ("-7d", "-30d"):
        result = await ask(server, query="temperature # inside", start=start)
        assert "1 series" in result.text and "max 97.5" in result.text and "min -4" in result.text
        assert result.table.rows == [["temperature", "20"]] and not result.notice
    assert "97.5" in (await ask(server, query="temperature > 90", start="-30d")).text
    assert "19 minutes" in (await ask(server, query="temperature", start="-365d")).notice


def test_a_chart_shows_a_spike_that_lies_between_its_steps():
    series = TimeSeries(
        "load", {}, [Point(0, 1), Point(600, 1), Point(1200, 1)], extremes=[Point(600, 9), Point(600, 1)]
    )
    assert [row[2] for row in chart_rows([series], Timing(1200, 600, ZONE)).rows] == ["1", "9", "1"]


async def test_names_are_found_and_offered(server):
    assert (await ask(server, search="Node load")).text.endswith(": node_load1")
    assert "queue_length" in (await ask(server, query="sum by (job) (rate(queue_lenght[5m]))")).text
    nothing = (await ask(server, search="latency")).text
    assert nothing.endswith("All 4 metrics: node_load1 queue_length temperature up")
    wrong_label = await ask(server, query='node_load1{instance="spiky:9100"}')
    assert 'instance="spiky"' in wrong_label.text and wrong_label.table.rows == []


async def test_bad_arguments_name_their_cause(server):
    for arguments, cause in [
        ({"query": "rate(up["}, "refused this"),
        ({"query": "up", "start": "yesterday"}, "not a time"),
        ({"query": "up", "start": "2999-01-01"}, "in the past"),
    ]:
        with pytest.raises(ToolError, match=cause):
            await ask(server, **arguments)


async def test_too_many_bytes_are_refused(server, monkeypatch):
    monkeypatch.setattr("bot.tools.metrics.client.MAX_BYTES", 10_000)
    with pytest.raises(ToolError, match="topk"):
        await ask(server, query="node_load1", start="-24h")


async def test_a_chart(server):
    async with Launcher() as launcher:
        result = await ask(server, launcher, query="node_load1 or queue_length", start="-24h", chart=True)
    assert result.files[0].data.startswith(b"\x89PNG")


def test_analysts_are_not_offered_it():
    assert not Metrics("http://127.0.0.1", 1, None, ZONE).tools(Context(Person(3, "analyst")))


async def test_a_server_that_is_down_is_an_error_without_the_password():
    with pytest.raises(ToolError, match="cannot be reached") as raised:
        await ask(f"http://me:hunter22@127.0.0.1:{free_port()}", query="up")
    assert "hunter22" not in str(raised.value)


async def test_the_login_goes_to_a_fixed_path_and_no_further(stage):
    seen = []

    async def redirect(request):
        seen.append((request.path_qs, request.headers["Authorization"]))
        raise web.HTTPTemporaryRedirect("/elsewhere")

    url = await stage.serve([web.route("*", "/{path:.*}", redirect)])
    await stage.start(METRICS_URL=url.replace("//", "//me:p%40ssword@") + "/prom/?tenant=7")
    await stage.ask("load?", use("query_metrics", query="../admin/tsdb/delete_series?match[]=up"))
    assert seen == [("/prom/api/v1/query?tenant=7", "Basic bWU6cEBzc3dvcmQ=")]
    assert "HTTP 307" in stage.model.outputs()[0] and "ssword" not in stage.model.seen()
