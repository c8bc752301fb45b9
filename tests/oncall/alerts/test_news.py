import pytest

from bot.oncall.incidents.news import hear
from bot.oncall.incidents.wording import duration, in_full, listing
from bot.store.alerts import Alert, Delivery


def alert(**fields):
    return Alert(**{"key": "k", "name": "DiskFull"} | fields)


def heard(*events):
    """Which of the (time, fields) are news, and the last record."""
    records = {}
    news = [bool(hear(records, [Delivery(alerts=[alert(**fields)], at=at)])) for at, fields in events]
    return news, records["k"]


def test_a_reminder_and_a_retry_are_repeats():
    firing, over = {"started": 10}, {"firing": False, "started": 10, "ended": 20_000}
    news, _ = heard((10, firing), (14_400, firing | {"text": "now 95%"}), (20_000, over), (20_001, over))
    assert news == [True, False, True, False]


def test_firing_after_a_resolution_is_news_even_with_the_old_start():
    """Alertmanager resolves what Prometheus fails to confirm, and then hears of it again."""
    news, record = heard((10, {"started": 10}), (300, {"firing": False, "started": 10}), (400, {"started": 10}))
    assert news == [True, True, True] and record.times == 2


def test_a_late_resolution_does_not_end_a_newer_alert():
    news, record = heard((100, {"started": 100}), (101, {"firing": False, "started": 10, "ended": 50}))
    assert news == [True, False] and record.alert.firing


def test_the_same_cron_failure_is_news_the_next_night():
    news, record = heard((0, {}), (5, {}), (6, {"text": "other"}), (86_400, {"text": "other"}))
    assert news == [True, False, True, True] and record.times == 1
    assert record.firing_until == 2 * 86_400


def test_a_duration_runs_from_the_first_of_several_reminders():
    _, record = heard((10, {"started": 10}), (610, {"started": 610}), (999, {"firing": False, "ended": 910}))
    assert in_full(record, "en", 2000) == "✅ Resolved after 15 min: DiskFull"


def test_no_duration_is_made_up():
    assert in_full(heard((10, {"firing": False}))[1], "en", 20) == "✅ Resolved: DiskFull"


@pytest.mark.parametrize(
    ("seconds", "words"), [(-5, "0 s"), (61, "1 min 1 s"), (3605, "1 h"), (3720, "1 h 2 min"), (90_000, "1 d 1 h")]
)
def test_durations(seconds, words):
    assert duration(seconds, "en") == words


def test_a_listing_counts_every_alert():
    records = hear(
        {}, [Delivery(alerts=[alert(key=str(n), name=f"Rule{n // 2}", instance=f"web-{n}")], at=0) for n in range(100)]
    )
    lines = listing(records, "en", 0).splitlines()
    assert (lines[0], lines[1], lines[-1]) == ("100 alerts", "🔴 Rule0 ×2  web-0 web-1", "and 40 more")
