"""A small reader for each sender. Each gives None for an entry that is not its sender's."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote_plus

from bot.oncall.webhooks.claims import (
    PLACES,
    TEXTS,
    Claim,
    Fields,
    objects,
    parsed,
    part,
    severity_of,
    take,
    time_of,
    words,
)
from bot.oncall.webhooks.phrases import beszel, gatus, older_grafana, zabbix
from bot.oncall.webhooks.plain import plain
from bot.store.alerts import AlertState, Severity


def alertmanager(entry: Fields) -> Claim | None:
    """Grafana sends the same, with more."""
    if not isinstance(entry.get("labels"), dict) or not entry.keys() & {"annotations", "startsAt", "fingerprint"}:
        return None
    labels = part(entry, "labels")
    notes = part(entry, "annotations")
    reason = take(notes, "grafana_state_reason")
    claim = Claim(identity=entry.get("fingerprint") or dict(labels), name=take(labels, "alertname"), labels=labels)
    claim.host = take(labels, *PLACES)
    claim.severity = severity_of(take(labels, "severity"))
    claim.lines = [take(notes, name) for name in TEXTS]
    claim.lines += [f"{name}: {words(value)}" for name, value in notes.items() if not name.startswith("__")]
    claim.lines.append(" ".join(f"{name}={_figure(value)}" for name, value in part(entry, "values").items()))
    claim.started = time_of(entry.get("startsAt"))
    if entry.get("status") == "resolved":
        claim.state = "over"
        claim.ended = time_of(entry.get("endsAt"))
    claim.link = words(entry.get("panelURL") or entry.get("dashboardURL") or entry.get("generatorURL"))
    if expression := re.search(r"g0\.expr=([!-%'-~]{1,1500})", words(entry.get("generatorURL"))):
        claim.check = unquote_plus(expression[1])
    claim.labels = {name: value for name, value in labels.items() if not name.startswith("__")}
    _read_as_grafana(claim, reason)
    return claim


def _figure(value: object) -> str:
    if isinstance(value, float) and abs(value) >= 1:
        value = round(value, 3)
    return words(value)


_GRAFANA_BLINDNESS = {"DatasourceNoData": "sender_no_data", "DatasourceError": "sender_query_failed"}
_GRAFANA_NO_RECOVERY: dict[str, tuple[AlertState, str]] = {
    "MissingSeries": ("unseen", "sender_series_missing"),
    "NoData": ("unseen", "sender_no_data"),
    "Error": ("unseen", "sender_query_failed"),
    "Paused": ("withdrawn", "sender_paused"),
    "Updated": ("withdrawn", "sender_rule_changed"),
    "RuleDeleted": ("withdrawn", "sender_rule_changed"),
}


def _read_as_grafana(claim: Claim, reason: str) -> None:
    if claim.name == "TestAlert" and claim.host == "Grafana":
        claim.only_informs()
    elif blindness := _GRAFANA_BLINDNESS.get(claim.name):
        claim.name = take(claim.labels, "rulename") or claim.name
        if claim.state == "firing":
            claim.state = "unseen"
            claim.note = blindness
        if reason not in ("Paused", "Updated", "RuleDeleted"):  # its own series goes missing when the data is back
            return
    if claim.state == "over":
        for word in re.findall(r"\w+", reason):
            if word in _GRAFANA_NO_RECOVERY:
                claim.state, claim.note = _GRAFANA_NO_RECOVERY[word]


def uptime_kuma(entry: Fields) -> Claim | None:
    """The monitor's other fields hold its passwords."""
    if not {"heartbeat", "monitor"} <= entry.keys():
        return None
    beat = part(entry, "heartbeat")
    monitor = part(entry, "monitor")
    if not beat or not monitor:  # its Test button, or a certificate that will expire
        claim = plain({"msg": entry.get("msg")})
        claim.state = "once"
        claim.severity = "info" if claim.name.endswith("Testing") else "warning"
        return claim
    claim = Claim(
        ["kuma", monitor.get("id", beat.get("monitorID"))], words(monitor.get("name")), [words(beat.get("msg"))]
    )
    url = words(monitor.get("url"))
    claim.host = words(monitor.get("hostname"))
    if not claim.host and not url.endswith("://"):
        claim.host = url
    claim.reminder = beat.get("important") in (False, 0)
    if beat.get("status") == 1:
        claim.state = "over"
        claim.ended = time_of(beat.get("time"))
    elif beat.get("status") == 3:
        claim.state = "withdrawn"
        claim.note = "sender_maintenance"
    else:
        claim.started = time_of(beat.get("time"))
    return claim


_NIGHTINGALE_SEVERITIES: dict[str, Severity] = {"2": "warning", "3": "info"}


def nightingale(entry: Fields) -> Claim | None:
    if not {"rule_name", "is_recovered"} <= entry.keys():
        return None
    tags = entry.get("tags")
    labels = part(entry, "tags_map")
    for tag in tags if isinstance(tags, list) else ():
        name, _, value = words(tag).partition("=")
        labels[name] = value
    take(labels, "rulename")
    ident = take(labels, "ident")
    host = words(entry.get("target_ident")) or ident or take(labels, *PLACES)
    name = words(entry["rule_name"])
    claim = Claim(entry.get("hash") or [name, host, dict(labels)], name, host=host, labels=labels)
    claim.lines = [words(entry.get("rule_note")), *map(words, part(entry, "annotations").values())]
    if value := words(entry.get("trigger_value")):
        claim.lines.append(f"value: {value}")
    claim.severity = _NIGHTINGALE_SEVERITIES.get(words(entry.get("severity")), "critical")
    claim.check = words(entry.get("prom_ql"))
    claim.started = time_of(entry.get("first_trigger_time"))
    if entry["is_recovered"] in (True, "true", "1"):
        claim.state = "over"
    return claim


# An alert has no field for its node.
_NETDATA_NODE = re.compile(r"^(\S+) (?:needs attention|recovered|is (?:critical|escalated|demoted))\b| on (\S+?)\.?$")


def netdata(entry: Fields) -> Claim | None:
    message = words(entry.get("message"))
    if entry.keys() == {"title", "message", "token"} and entry["title"] == "Test Notification":
        lines = [words(entry["token"])]  # bare, or it would be masked
        return Claim(["netdata", "test"], "Netdata", lines, note="sender_verify").only_informs()
    host = words(part(entry, "host").get("name") or entry.get("host"))
    if "reachable" in part(entry, "status"):
        claim = Claim(["netdata", host], "Node unreachable", [message], host, link=words(entry.get("url")))
        claim.state = "over" if entry["status"]["reachable"] else "firing"
        claim.will_end = True
        return claim
    if not {"alert", "chart", "severity"} <= entry.keys():
        return None
    if not host and (named := _NETDATA_NODE.search(message[:1000])):
        host = named[1] or named[2]
    name = words(entry["alert"])
    claim = Claim(["netdata", name, entry["chart"], host], name, [message, words(entry.get("info"))], host)
    claim.labels = {"chart": entry["chart"]}
    claim.link = words(entry.get("alert_url"))
    claim.will_end = True
    claim.severity = severity_of(entry["severity"])
    if words(entry["severity"]).lower() == "clear":
        claim.state = "over"
    return claim


def cloudwatch(entry: Fields) -> Claim | None:
    """Inside a notification of SNS, or bare."""
    alarm = parsed(entry.get("Message")) or entry
    if not {"AlarmName", "NewStateValue"} <= alarm.keys():
        return None
    name = words(alarm["AlarmName"])
    claim = Claim(["cloudwatch", alarm.get("AlarmArn") or name], name)
    claim.lines = [words(alarm.get("AlarmDescription")), words(alarm.get("NewStateReason"))]
    dimensions = objects(part(alarm, "Trigger").get("Dimensions"))
    claim.labels = {words(dimension.get("name")): dimension.get("value") for dimension in dimensions}
    claim.host = take(claim.labels, "InstanceId", "DBInstanceIdentifier", *PLACES)
    if arn := re.match(r"arn:aws:cloudwatch:([a-z\d-]+):", words(alarm.get("AlarmArn"))):
        console = f"https://{arn[1]}.console.aws.amazon.com/cloudwatch/home?region={arn[1]}"
        claim.link = f"{console}#alarmsV2:alarm/{quote(name, safe='', errors='replace')}"
    changed = time_of(alarm.get("StateChangeTime"))
    if alarm["NewStateValue"] == "OK":
        claim.state = "over"
        claim.ended = changed
        return claim
    claim.started = changed
    if alarm["NewStateValue"] == "INSUFFICIENT_DATA":
        claim.state = "unseen"
        claim.note = "sender_no_data"
        if alarm.get("OldStateValue") != "ALARM":
            claim.severity = "warning"
    return claim


def sns(entry: Fields) -> Claim | None:
    """It sends nothing until somebody has opened the link of its first message."""
    if entry.get("Type") == "Notification" and "Message" in entry:
        fields = parsed(entry["Message"]) or {"text": entry["Message"]}
        if entry.get("Subject"):
            fields = {"title": entry["Subject"], **fields}
        return plain(fields)
    if entry.get("Type") not in ("SubscriptionConfirmation", "UnsubscribeConfirmation"):
        return None
    claim = Claim(["sns", entry.get("MessageId")], "Amazon SNS", [words(entry.get("TopicArn"))]).only_informs()
    if entry["Type"] == "UnsubscribeConfirmation":
        claim.severity = "warning"
        claim.note = "sender_unsubscribed"
        return claim
    claim.note = "sender_confirm"
    claim.link = words(entry.get("SubscribeURL"))
    claim.link_is_meant = bool(re.match(r"https://sns\.[a-z\d-]+\.amazonaws\.com(\.cn)?/", claim.link))
    return claim


_SENTRY_ENDS: dict[str, AlertState] = {"resolved": "over", "ignored": "withdrawn", "archived": "withdrawn"}


def sentry(entry: Fields) -> Claim | None:
    """An error's alert has no end. A metric's alert has one, and so has an issue."""
    data = part(entry, "data")
    action = words(entry.get("action"))
    if metric := part(data, "metric_alert"):
        rule = part(metric, "alert_rule")
        name = words(rule.get("name") or metric.get("title") or data.get("description_title"))
        claim = Claim(["sentry", rule.get("id") or name], name, [words(data.get("description_text"))])
        claim.state = _SENTRY_ENDS.get(action, "firing")
        claim.severity = severity_of(action)
        claim.link = words(data.get("web_url"))
        claim.will_end = True
        return claim
    issue = part(data, "issue")
    event = issue or part(data, "event") or part(data, "error")
    if not event and "project_slug" in entry:  # its older plugin
        event = entry | part(entry, "event")
    if not event and {"action", "installation", "actor"} <= entry.keys():  # an installation's body holds a secret
        return Claim(["sentry", action], "Sentry", [f"{', '.join(data)}: {action}"]).only_informs()
    if not event.get("title"):
        return None
    name = words(event["title"])
    claim = Claim(["sentry", event.get("issue_id") or event.get("id") or name], name, [words(event.get("culprit"))])
    claim.state = _SENTRY_ENDS.get(action, "firing") if issue else "once"
    claim.will_end = True
    claim.severity = "warning" if event.get("level") == "error" else severity_of(event.get("level"))
    claim.link = words(event.get("web_url") or event.get("permalink") or event.get("url"))
    tags = event.get("tags")
    for tag in tags if isinstance(tags, list) else ():
        if isinstance(tag, list) and tag[:1] == ["server_name"]:
            claim.host = words(tag[-1])
    if action == "assigned":
        claim.lines.append(action)
        claim.only_informs()
    return claim


# The first know a sender by its fields. The others know it by its words, once those have been read as plain.
BY_FIELDS: list[Callable[[Fields], Claim | None]] = [
    alertmanager,
    uptime_kuma,
    nightingale,
    netdata,
    cloudwatch,
    sns,
    sentry,
]
BY_WORDS: list[Callable[[Claim], Claim | None]] = [beszel, gatus, older_grafana, zabbix]


def claim_of(entry: Fields) -> Claim:
    for read_fields in BY_FIELDS:
        if claim := read_fields(entry):
            return claim
    general = plain(entry)
    for read_words in BY_WORDS:
        if claim := read_words(general):
            return claim
    return general
