from zoneinfo import ZoneInfo

import pytest

from bot.agent.spans import Span, read_span
from bot.agent.tools import ToolError

ZONE = ZoneInfo("Asia/Shanghai")
NOW = 1_777_600_800  # 2026-05-01 10:00 there


def test_times_are_relative_or_local_and_the_last_hour_is_the_default():
    assert read_span(None, None, ZONE, now=NOW) == Span(NOW - 3600, NOW)
    assert read_span("-1d12h", "now-30m", ZONE, now=NOW) == Span(NOW - 129_600, NOW - 1800)
    assert read_span(None, "2026-05-01T09:30", ZONE, now=NOW) == Span(NOW - 5400, NOW - 1800)
    assert read_span("2026-05-01T01:00Z", "2999-01-01", ZONE, now=NOW) == Span(NOW - 3600, NOW)


@pytest.mark.parametrize("start, cause", [("yesterday", "not a time"), ("2999-01-01", "It is now 2026-05-01 10:00")])
def test_a_bad_time_names_its_cause(start, cause):
    with pytest.raises(ToolError, match=cause):
        read_span(start, None, ZONE, now=NOW)
