import json
import random

import pytest

from bot.oncall.webhooks.payloads import MAX_NAME, MAX_TEXT, BadBody, read
from bot.store.alerts import Delivery

TEN = 1777629600  # 2026-05-01 10:00 UTC
FIRING = {
    "status": "firing",
    "labels": {"alertname": "DiskFull", "instance": "web-1:9100", "severity": "page"},
    "annotations": {"description": "7% is left", "summary": "磁盘快满了", "runbook_url": "https://wiki.example/disk"},
    "startsAt": "2026-05-01T18:00:00.000000001+08:00",
    "endsAt": "0001-01-01T00:00:00Z",
    "fingerprint": "a1",
}
GRAFANA = FIRING | {"values": {"B": 93.5}, "annotations": {"__orgId__": "1"}, "silenceURL": "https://grafana.example"}
KUMA = {
    "heartbeat": {"monitorID": 3, "status": 0, "time": "2026-05-01 10:00:00.000", "msg": "timed out"},
    "monitor": {"id": 3, "name": "shop", "url": "https://shop.example", "hostname": None, "basic_auth_pass": "hunter2"},
    "msg": "[shop] [Down] timed out",
}


def one(body):
    (alert,) = read(body if isinstance(body, str) else json.dumps(body), not isinstance(body, str), 0, str).alerts
    return alert


def test_alertmanager():
    over = FIRING | {"status": "resolved", "endsAt": "2026-05-01T10:07:00Z"}
    delivery = read(json.dumps({"status": "firing", "truncatedAlerts": 4, "alerts": [FIRING, over]}), True, 0, str)
    firing, resolved = delivery.alerts
    assert (firing.name, firing.instance, firing.labels) == ("DiskFull", "web-1:9100", {"severity": "page"})
    assert firing.text == "磁盘快满了\n7% is left\nrunbook_url: https://wiki.example/disk"
    assert (firing.firing, firing.started, firing.ended) == (True, TEN, None)
    assert (resolved.firing, resolved.ended, resolved.key, delivery.withheld) == (False, TEN + 420, firing.key, 4)


def test_without_a_fingerprint_the_labels_tell_alerts_apart():
    bare = [{"labels": {"alertname": "Down", "instance": host}, "annotations": {}} for host in "aab"]
    first, again, other = read(json.dumps(bare), True, 0, str).alerts
    assert first.key == again.key != other.key


def test_grafana_gives_its_values_and_not_its_own_annotations():
    assert one({"alerts": [GRAFANA], "title": "[FIRING:1]"}).text == '{"B": 93.5}'
    assert one({"alerts": [GRAFANA | {"values": None}]}).text == ""


def test_uptime_kuma():
    down, up = one(KUMA), one(KUMA | {"heartbeat": {"status": 1, "time": "2026-05-01 10:07:00.000", "msg": "200"}})
    assert (down.name, down.text, down.instance, down.started) == ("shop", "timed out", "https://shop.example", TEN)
    assert (up.key, up.firing, up.ended) == (down.key, False, TEN + 420)
    assert "hunter2" not in down.model_dump_json()
    test = one({"heartbeat": None, "monitor": None, "msg": "Testing"})
    assert (test.name, test.text) == ("Testing", "")


@pytest.mark.parametrize(
    ("body", "name", "text"),
    [
        ("backup failed\r\nexit 2\r\n", "backup failed", "exit 2"),
        ("[ERROR] backup failed", "[ERROR] backup failed", ""),
        ('{"title": "said "no""}', '{"title": "said "no""}', ""),
        ('{"title": "backup", "text": "a raw\nbreak"}', "backup", "a raw\nbreak"),
        ({"title": "backup", "text": "\x1b[31mexit 2\x1b[0m"}, "backup", "exit 2"),
        ("404", "404", ""),
        ({"Title": "backup", "Message": "failed", "code": 2}, "backup", "failed\ncode: 2"),
        ({"job": "backup", "ok": False}, "job: backup ok: false", "job: backup\nok: false"),
        ({"title": "backup", "labels": {"team": "db"}}, "backup", 'labels: {"team": "db"}'),
    ],
)
def test_plain_bodies(body, name, text):
    assert (one(body).name, one(body).text, one(body).firing) == (name, text, True)


def test_a_plain_alert_is_resolved_by_its_title_and_host():
    failed = one({"title": "backup", "host": "db-1", "text": "exit 2"})
    fine = one({"title": "backup", "host": "db-1", "status": "OK"})
    assert (fine.key, fine.firing, fine.instance) == (failed.key, False, "db-1")
    assert one({"title": "backup", "host": "db-2"}).key != failed.key


def test_long_output_keeps_its_end():
    assert one("backup\n" + "copied\n" * 9000 + "no space left").text.endswith("no space left")


@pytest.mark.parametrize(
    "body", ["", "{}", "null", "[]", '{"alerts": [', '{"alerts": 5}', '{"alerts": [1]}', "[" * 99_999, '" "']
)
def test_bad_bodies(body):
    with pytest.raises(BadBody):
        read(body, True, 0, str)


def test_any_damage_gives_a_refusal_or_alerts_that_can_be_stored():
    chance = random.Random(14)
    odd = [None, True, -1, 10**40, float("nan"), "", "\ud800", "字" * 5000, [], [[]], {}, {"\udc00": {}}, "9999-12-31"]

    def damaged(value):
        if chance.random() < 0.08:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {name: damaged(each) for name, each in value.items() if chance.random() > 0.08}
        return list(map(damaged, value)) if isinstance(value, list) else value

    samples = [{"alerts": [FIRING, GRAFANA], "truncatedAlerts": 0}, KUMA, {"title": "a", "text": "b", "host": "c"}]
    accepted = 0
    for _ in range(2000):
        try:
            delivery = read(json.dumps(damaged(chance.choice(samples))), True, 0, str)
        except BadBody:
            continue
        accepted += 1
        assert Delivery.model_validate_json(delivery.model_dump_json()) == delivery
        assert all(0 < len(each.name) <= MAX_NAME and len(each.text) < MAX_TEXT + 9 for each in delivery.alerts)
    assert 1000 < accepted < 2000
