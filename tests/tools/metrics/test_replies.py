"""What servers other than the installed ones send: Prometheus 3, Mimir and Thanos."""

from zoneinfo import ZoneInfo

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot import settings
from bot.agent.tools import ToolError
from bot.settings import SetupError
from bot.tools.metrics import names
from bot.tools.metrics.toolset import Metrics
from tests.databases import OWNER
from tests.stand_ins.model import use

UP = {"metric": {"__name__": "up", "instance": "web1:9100"}, "value": [1, "3"]}


def success(*result, **more):
    return web.json_response({"status": "success", "data": {"resultType": "vector", "result": result}, **more})


async def ask(*responses, query="up", **arguments):
    """The responses are given in turn."""
    waiting = list(responses)

    async def respond(request):
        if "/label/" in request.path:
            return web.json_response({"status": "success", "data": ["http.requests"]})
        return waiting.pop(0)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", respond)
    async with TestServer(app) as server:
        metrics = Metrics(str(server.make_url("")), 20, None, ZoneInfo("UTC"))
        return await metrics.query_metrics(OWNER, query, **arguments)


@pytest.mark.parametrize(
    ("kind", "words", "partial"),
    [
        ("warnings", "store eu-west: connection refused", True),
        ("warnings", "PromQL warning: encountered a mix of histograms and floats", True),
        ("warnings", "PromQL warning: sort is ineffective for range queries", False),
        ("warnings", "PromQL info: metric might not be a counter", False),
        ("infos", "PromQL info: metric might not be a counter", False),
    ],
)
async def test_the_model_hears_each_remark_and_only_missing_data_is_partial(kind, words, partial):
    for result in (await ask(success(UP, **{kind: [words]})), await ask(success(**{kind: [words]}))):
        assert words in result.text
        assert (result.truncated, "incomplete" in result.notice) == (partial, partial)


async def test_watches_get_each_series_as_data():
    [place] = (await ask(success(UP))).places
    assert (place.name, place.stdout, place.labels) == ('up{instance="web1:9100"}', "3", {"instance": "web1:9100"})


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, "no org id\n", "no org id.*METRICS_HEADERS"),
        (429, "too many outstanding requests", "outstanding.*Wait"),
        (502, "<html><h1>Bad Gateway</h1></html>", r"502 and no metrics \(Bad Gateway\)"),
    ],
)
async def test_an_error_in_plain_text_is_passed_on(status, body, cause):
    with pytest.raises(ToolError, match=cause):
        await ask(web.Response(status=status, text=body))


async def test_extremes_that_cannot_be_read_are_told_and_do_not_fail_the_query():
    result = await ask(success(UP), web.Response(status=422), web.Response(status=422), start="-7d")
    assert result.table.rows and "could not be read" in result.text and "7 minutes" in result.notice


async def test_names_with_dots_are_quoted_wherever_the_model_may_copy_them():
    dotted = {"metric": {"__name__": "http.requests", "service.name": "cart", "job": "a"}, "value": [1, "3"]}
    written = '{"http.requests",job="a","service.name"="cart"}'
    assert f"{written}: 3" in (await ask(success(dotted))).text
    assert (await ask(query=None, search="requests")).text.endswith(': {"http.requests"}')
    empty = await ask(success(), success(dotted), query='sum({"http.requests", job="b"})')
    assert '{"http.requests"} exists' in empty.text and written in empty.text


async def test_native_histograms_neither_fail_nor_vanish():
    histogram = [2, {"count": "7", "sum": "1.5", "buckets": [[0, "0.1", "0.2", "7"]]}]
    alone = {"metric": {"__name__": "wait"}, "histogram": histogram}
    mixed = {"metric": {"__name__": "size"}, "values": [[1, "3"]], "histograms": [histogram]}
    result = await ask(success(alone, mixed))
    assert dict(result.table.rows) == {
        "histogram_count(wait)": "7",
        "histogram_sum(wait)": "1.5",
        "size": "3",
        "histogram_count(size)": "7",
        "histogram_sum(size)": "1.5",
    }
    assert "histogram_quantile" in result.text


def test_among_many_names_an_exporters_are_folded_and_the_teams_own_are_listed():
    known = [f"node_{number}" for number in range(300)] + ["shop_wait_seconds", "shop_orders_total"]
    assert names.search("latency", known).endswith("All 302 metrics: node_… (300) shop_orders_total shop_wait_seconds")
    assert "has no metrics" in names.search("latency", [])


async def test_headers_are_sent_and_only_the_token_is_masked(stage):
    async def echo(request):
        return success(UP, warnings=[f"{request.headers['X-Scope-OrgID']} {request.headers['Authorization']}"])

    url = await stage.serve([web.post("/api/v1/query", echo)])
    await stage.start(METRICS_URL=url, METRICS_HEADERS='{"X-Scope-OrgID": "shop-eu", "Authorization": "Bearer opaque"}')
    await stage.ask("up?", use("query_metrics", query="up"))
    assert "shop-eu Bearer ***" in stage.model.outputs()[0]


def test_bad_headers_are_named_without_their_values():
    for written in ("X-Scope-OrgID: hunter22", '{"a b": "hunter22"}', '{"a": "hunter22\\n"}'):
        with pytest.raises(SetupError, match="METRICS_HEADERS") as caught:
            settings.parse({"METRICS_HEADERS": written})
        assert "hunter22" not in str(caught.value)
    with pytest.raises(SetupError, match="Keep one"):
        Metrics("http://me:pw@127.0.0.1", 1, None, ZoneInfo("UTC"), {"authorization": "Bearer a"})
