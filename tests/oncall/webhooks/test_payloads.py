import json
import random

import pytest

from bot.masking import Secrets
from bot.oncall.webhooks.payloads import MAX_NAME, MAX_TEXT, BadBody, read
from bot.store.alerts import Alert

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"  # as `curl -d` calls any body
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
    (alert,) = read(
        body if isinstance(body, str) else json.dumps(body), FORM if isinstance(body, str) else JSON, "en", str
    ).alerts
    return alert


def test_alertmanager():
    over = FIRING | {"status": "resolved", "endsAt": "2026-05-01T10:07:00Z"}
    delivery = read(json.dumps({"status": "firing", "truncatedAlerts": 4, "alerts": [FIRING, over]}), JSON, "en", str)
    firing, resolved = delivery.alerts
    assert (firing.name, firing.host, firing.severity) == ("DiskFull", "web-1:9100", "critical")
    assert firing.text == "磁盘快满了\n7% is left\nrunbook_url: https://wiki.example/disk"
    assert (firing.state, firing.started, firing.ended) == ("firing", TEN, None)
    assert (resolved.state, resolved.ended, resolved.key, delivery.withheld) == ("over", TEN + 420, firing.key, 4)


def test_without_a_fingerprint_the_labels_tell_alerts_apart():
    bare = [{"labels": {"alertname": "Down", "instance": host}, "annotations": {}} for host in "aab"]
    first, again, other = read(json.dumps(bare), JSON, "en", str).alerts
    assert first.key == again.key != other.key


def test_grafana_gives_its_values_and_not_its_own_annotations():
    assert one({"alerts": [GRAFANA], "title": "[FIRING:1]"}).text == "B=93.5"
    assert one({"alerts": [GRAFANA | {"values": None}]}).text == ""


def test_uptime_kuma():
    down, up = one(KUMA), one(KUMA | {"heartbeat": {"status": 1, "time": "2026-05-01 10:07:00.000", "msg": "200"}})
    assert (down.name, down.text, down.host, down.started) == ("shop", "timed out", "https://shop.example", TEN)
    assert (up.key, up.state, up.ended) == (down.key, "over", TEN + 420)
    assert "hunter2" not in down.model_dump_json()
    test = one({"heartbeat": None, "monitor": None, "msg": "Testing"})
    assert (test.name, test.state, test.severity) == ("Testing", "once", "info")


@pytest.mark.parametrize(
    ("body", "name", "text"),
    [
        ("backup failed\r\nexit 2\r\n", "backup failed", "exit 2"),
        ("[ERROR] backup failed", "[ERROR] backup failed", ""),
        ('{"title": "said "no""}', '{"title": "said "no""}', ""),
        ('{"title": "backup", "text": "a raw\nbreak"}', "backup", "a raw\nbreak"),
        ({"title": "backup", "text": "\x1b[31mexit 2\x1b[0m"}, "backup", "exit 2"),
        ("404", "404", ""),
        ({"text": "CI\n<https://ci.example|7> &amp; 8", "icon_emoji": ":x:"}, "CI", "7 (https://ci.example) & 8"),
        ({"msgtype": "text", "text": {"content": "订单超时\n12 笔"}}, "订单超时", "12 笔"),
        ({"msgtype": "markdown", "markdown": {"title": "订单超时", "text": "12 笔"}}, "订单超时", "12 笔"),
        ({"msg_type": "text", "content": {"text": "支付失败"}}, "支付失败", ""),
        ("title=Backup+failed&text=exit%202", "Backup failed", "exit 2"),
        ("payload=%7B%22text%22%3A%22a%2Bb%22%7D", "a+b", ""),
        ("rc=2&retry=a+b", "rc=2&retry=a+b", ""),
        ("down\n<html><title>502 Bad Gateway</title><p>x</p></html>", "down", "[HTML: 502 Bad Gateway]"),
        ("down\n" + "no queue\n" * 1200, "down", "no queue ×1,200"),
        ({"Title": "backup", "Message": "failed", "code": 2}, "backup", "failed\ncode: 2"),
        ({"job": "backup", "ok": False}, "job: backup ok: false", "job: backup\nok: false"),
        ({"title": "backup", "labels": {"team": "db"}}, "backup", 'labels: {"team": "db"}'),
    ],
)
def test_plain_bodies(body, name, text):
    assert (one(body).name, one(body).text, one(body).state) == (name, text, "firing")


def test_a_plain_alert_is_resolved_by_its_title_and_host():
    failed = one({"title": "backup", "host": "db-1", "text": "exit 2"})
    fine = one({"title": "backup", "host": "db-1", "status": "OK"})
    assert (fine.key, fine.state, fine.host) == (failed.key, "over", "db-1")
    assert one({"title": "backup", "host": "db-2"}).key != failed.key


def nightingale(over):
    event = {"id": 70 + over, "hash": "5be1", "rule_name": "DiskFull", "target_ident": "web1", "severity": 2}
    return [event | {"is_recovered": over, "tags": ["ident=web1", "path=/srv"], "first_trigger_time": TEN}]


def beszel(over):
    title = "Connection to web 1 is up ✅" if over else "Connection to web 1 is down 🔴"
    return {"title": title, "message": "Status changed\n\nhttps://hub.example/system/1"}


def beszel_limit(over):
    return {"title": f"web1 disk usage {'below' if over else 'above'} threshold", "message": "Usage averaged 91%"}


def netdata(over):
    level = "clear" if over else "warning"
    return {"message": f"Space is {level} on web1", "alert": "disk_space", "chart": "disk./", "severity": level}


def netdata_leading(over):
    return netdata(over) | {"message": f"web1 {'recovered' if over else 'needs attention'}, disk./, 93%"}


def older_zabbix(over):
    return {"subject": "OK: High load" if over else "PROBLEM: High load"}


def in_chinese(over):
    return {"title": "【恢复】磁盘满" if over else "【告警】磁盘满"}


def cloudwatch(over):
    alarm = {"AlarmName": "cpu-high", "NewStateValue": "OK" if over else "ALARM"}
    alarm["Trigger"] = {"Dimensions": [{"name": "InstanceId", "value": "i-07"}]}
    return {"Type": "Notification", "MessageId": str(over), "Subject": str(over), "Message": json.dumps(alarm)}


def zabbix(over):
    subject = "Resolved in 5m 2s: High load" if over else "Problem: High load"
    lines = "Problem name: High load\r\nHost: db1\r\nSeverity: Average\r\nOriginal problem ID: 88"
    return {"subject": subject, "message": lines}


def sentry_metric(over):
    data = {"metric_alert": {"id": 4, "alert_rule": {"id": 7, "name": "Error rate"}}, "web_url": "https://s.example/7"}
    return {"action": "resolved" if over else "warning", "data": data}


def sentry_issue(over):
    return {
        "action": "resolved" if over else "created",
        "data": {"issue": {"id": "9", "title": "KeyError", "level": "error"}},
    }


def gatus(over):
    how = "resolved after passing successfully 2" if over else "triggered due to having failed 3"
    return {"text": "", "attachments": [{"title": "Gatus", "text": f"An alert for *core/shop* has been {how} time(s)"}]}


def slack(over):
    title = "[RESOLVED] QueueLong" if over else "[FIRING:2] QueueLong"
    return {"username": "am", "attachments": [{"title": title, "fields": [{"title": "size", "value": 900}]}]}


def older_grafana(over):
    return {"ruleId": 3, "title": "[OK] Slow" if over else "[Alerting] Slow", "state": "ok" if over else "alerting"}


def with_an_id(over):
    return {"alert_id": 5, "title": "all is well" if over else "db1 is gone", "status": "ok" if over else "bad"}


SENDERS = [
    (nightingale, "DiskFull", "web1", "warning"),
    (beszel, "Connection down", "web 1", "critical"),
    (beszel_limit, "disk usage above threshold", "web1", "critical"),
    (netdata, "disk_space", "web1", "warning"),
    (netdata_leading, "disk_space", "web1", "warning"),
    (older_zabbix, "High load", "", "critical"),
    (in_chinese, "磁盘满", "", "critical"),
    (cloudwatch, "cpu-high", "i-07", "critical"),
    (zabbix, "High load", "db1", "warning"),
    (sentry_metric, "Error rate", "", "warning"),
    (sentry_issue, "KeyError", "", "warning"),
    (gatus, "core/shop", "", "critical"),
    (slack, "QueueLong", "", "critical"),
    (older_grafana, "Slow", "", "critical"),
    (with_an_id, "db1 is gone", "", "critical"),
]


@pytest.mark.parametrize(("body", "name", "host", "severity"), SENDERS)
def test_each_sender_has_its_title_host_and_severity_and_its_recovery_is_the_same_alert(body, name, host, severity):
    fired = one(body(False))
    ended = one(body(True))
    assert (fired.name, fired.host, fired.severity, fired.state) == (name, host, severity, "firing")
    assert (ended.key, ended.state) == (fired.key, "over")


@pytest.mark.parametrize(
    ("reason", "state"), [("MissingSeries", "unseen"), ("NoData", "unseen"), ("Paused", "withdrawn"), ("", "over")]
)
def test_grafana_resolves_what_has_not_recovered(reason, state):
    ended = one(FIRING | {"status": "resolved", "annotations": {"grafana_state_reason": reason}})
    assert (ended.state, bool(ended.text)) == (state, bool(reason))


def test_grafanas_test_and_its_alert_of_no_data():
    test = one(FIRING | {"labels": {"alertname": "TestAlert", "instance": "Grafana"}})
    blind = one(FIRING | {"labels": {"alertname": "DatasourceNoData", "rulename": "Latency"}})
    assert (test.state, test.severity, blind.name, blind.state) == ("once", "info", "Latency", "unseen")


@pytest.mark.parametrize(
    "body",
    [
        {"title": "Test Alert", "message": "This is a notification from Beszel.\n\nhttps://hub.example"},
        {"title": "[Alerting] Test", "message": "Someone is testing the alert notification within grafana."},
        {"subject": "Updated problem in 5m: High load", "message": "Ann acknowledged problem at 10:05."},
        {"action": "created", "installation": {}, "actor": {}, "data": {"installation": {"code": "hunter2"}}},
        {"action": "assigned", "data": {"issue": {"id": "9", "title": "KeyError"}}},
    ],
)
def test_a_senders_test_or_remark_wakes_nobody(body):
    assert (one(body).state, one(body).severity) == ("once", "info") and "hunter2" not in one(body).text


def test_netdatas_token_can_be_read_to_finish_its_set_up(stage):
    token = "0b9c2f4e-5d1a-4c7b-9e3f-6a8d7c5b4a21"
    body = json.dumps({"title": "Test Notification", "message": "It works", "token": token})
    (alert,) = read(body, JSON, "en", Secrets(stage.settings()).mask).alerts
    assert alert.text.endswith(f"\n{token}") and alert.state == "once"


def test_cloudwatch_and_zabbix_link_to_their_pages():
    alarm = {"AlarmName": "a b", "NewStateValue": "ALARM", "AlarmArn": "arn:aws:cloudwatch:eu-west-1:1:alarm:a b"}
    assert one(alarm).link.endswith("region=eu-west-1#alarmsV2:alarm/a%20b")
    problem = one({"subject": "Problem: x", "message": "Original problem ID: 8\nhttps://zabbix.example/8"})
    assert problem.link == "https://zabbix.example/8" and problem.will_end


def test_kumas_reminder_and_its_maintenance():
    assert one(KUMA | {"heartbeat": {"status": 0, "important": False}}).reminder and not one(KUMA).reminder
    assert one(KUMA | {"heartbeat": {"status": 3}}).state == "withdrawn"


def test_an_error_in_sentry_is_a_one_off():
    error = one(
        {"data": {"event": {"title": "KeyError", "tags": [["server_name", "web1"]], "request": {"a": "hunter2"}}}}
    )
    assert (error.name, error.host, error.state) == ("KeyError", "web1", "once")
    assert "hunter2" not in error.model_dump_json()


def test_only_a_web_address_is_a_link_and_only_amazons_own_keeps_its_token():
    assert (
        one(FIRING | {"generatorURL": "https://a.example", "panelURL": "https://b.example"}).link == "https://b.example"
    )
    assert not one(FIRING | {"generatorURL": "tg://resolve?domain=x"}).link
    for site, kept in (("sns.eu-west-1.amazonaws.com", True), ("sns.example", False)):
        body = json.dumps({"Type": "SubscriptionConfirmation", "SubscribeURL": f"https://{site}/?Token=abc"})
        (alert,) = read(body, "text/plain", "en", lambda text: text.replace("abc", "***")).alerts
        assert alert.link.endswith("abc") == kept


def test_long_output_keeps_its_end():
    assert one("backup\n" + "copied\n" * 9000 + "no space left").text.endswith("no space left")


@pytest.mark.parametrize(
    "body", ["", "{}", "null", "[]", '{"alerts": [', '{"alerts": 5}', '{"alerts": [1]}', "[" * 99_999, '" "']
)
def test_bad_bodies(body):
    with pytest.raises(BadBody):
        read(body, JSON, "en", str)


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
    samples += [body(over) for body, *_ in SENDERS for over in (False, True)]
    accepted = 0
    for _ in range(2000):
        try:
            delivery = read(json.dumps(damaged(chance.choice(samples))), JSON, "en", str)
        except BadBody:
            continue
        accepted += 1
        assert all(Alert.model_validate_json(each.model_dump_json()).name == each.name for each in delivery.alerts)
        assert all(0 < len(each.name) <= MAX_NAME and len(each.text) < MAX_TEXT + 200 for each in delivery.alerts)
    assert 1000 < accepted < 2000
