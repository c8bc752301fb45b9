"""Reads what senders post: Alertmanager and Grafana, Uptime Kuma, and any other JSON or text."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote_plus

from bot.display.blocks import both_ends, clip, well_formed
from bot.display.decoding import plain_lines
from bot.store.alerts import MAX_KEPT, Alert, Delivery

MAX_NAME, MAX_TEXT, MAX_LABELS = 120, 2000, 30
_NAMES = "title", "alertname", "name", "subject"
_TEXTS = "summary", "text", "message", "msg", "description", "body", "content"
_PLACES = "instance", "host", "hostname", "node"
_OVER = "resolved", "ok", "up", "recovered"
Fields = dict[str, Any]
Mask = Callable[[str], str]


class BadBody(Exception):
    """The message is for the sender."""


def read(text: str, is_json: bool, now: float, mask: Mask) -> Delivery:
    """Unless the sender called it JSON, what does not parse is text: a log line may well start with a bracket."""
    try:
        body = json.loads(text, strict=False)  # a shell script leaves line breaks in its strings
    except (ValueError, RecursionError) as error:
        if is_json:
            raise BadBody(f"The body is not valid JSON: {error}") from None
        body = text
    if not isinstance(body, dict | list):
        body = {"text": body}
    grouped = isinstance(body, dict) and "alerts" in body
    entries = body["alerts"] if grouped else body if isinstance(body, list) else [body]
    if not (isinstance(entries, list) and 0 < len(entries) <= MAX_KEPT and all(isinstance(e, dict) for e in entries)):
        raise BadBody(f"Expected a list of 1 to {MAX_KEPT} alerts, each a JSON object.")
    withheld = body.get("truncatedAlerts") if grouped else 0
    try:
        alerts = [_alert(entry, mask) for entry in entries]
    except RecursionError:
        raise BadBody("The JSON is nested too deeply.") from None
    return Delivery(alerts=alerts, at=now, withheld=min(abs(withheld), 10**6) if isinstance(withheld, int) else 0)


def _alert(entry: Fields, mask: Mask) -> Alert:
    if isinstance(entry.get("labels"), dict) and entry.keys() & {"annotations", "startsAt", "fingerprint"}:
        return _alertmanager(entry, mask)
    if isinstance(entry.get("heartbeat"), dict) and isinstance(entry.get("monitor"), dict):
        return _kuma(entry["heartbeat"], entry["monitor"], mask)
    return _plain({name.lower(): value for name, value in entry.items()}, mask)


def _alertmanager(entry: Fields, mask: Mask) -> Alert:
    labels, notes = dict(entry["labels"]), entry.get("annotations")
    notes = dict(notes) if isinstance(notes, dict) else {}
    lines = [_take(notes, name) for name in _TEXTS]
    lines += [f"{name}: {_words(value)}" for name, value in notes.items() if not name.startswith("__")]
    if entry.get("values"):  # Grafana's
        lines.append(_words(entry["values"]))
    firing, identity = entry.get("status") != "resolved", entry.get("fingerprint") or dict(labels)
    started, ended = _time(entry.get("startsAt")), None if firing else _time(entry.get("endsAt"))
    rule = re.search(r"g0\.expr=([!-%'-~]{1,1500})", _words(entry.get("generatorURL")))
    state = {"firing": firing, "started": started, "ended": ended, "rule": unquote_plus(rule[1]) if rule else ""}
    return _made(mask, identity, _take(labels, "alertname"), lines, labels, **state)


def _kuma(beat: Fields, monitor: Fields, mask: Mask) -> Alert:
    """The monitor's other fields hold its passwords."""
    url = _words(monitor.get("url"))
    labels = {"instance": monitor.get("hostname") or ("" if url.endswith("://") else url)}
    firing = beat.get("status") not in (1, 3)  # up, or in maintenance
    state = {"firing": firing, "started" if firing else "ended": _time(beat.get("time"))}
    identity, name = ["kuma", monitor.get("id", beat.get("monitorID"))], _words(monitor.get("name"))
    return _made(mask, identity, name, [_words(beat.get("msg"))], labels, **state)


def _plain(fields: Fields, mask: Mask) -> Alert:
    name, lines = _take(fields, *_NAMES), [_take(fields, each) for each in _TEXTS]
    if not name:
        first, _, rest = "\n".join(filter(None, lines)).partition("\n")
        name, lines = first.strip(), [rest] if len(first) <= MAX_NAME else lines
    firing = not any(_words(fields.get(each)).lower() in _OVER for each in ("status", "state"))
    lines += [f"{key}: {_words(value)}" for key, value in fields.items() if key not in _PLACES and _words(value)]
    places = {key: value for key, value in fields.items() if key in _PLACES}
    return _made(mask, [name or lines, places], name, lines, places, firing=firing)


def _made(mask: Mask, identity: object, name: str, lines: list[str], labels: Fields, **state: Any) -> Alert:
    """Masked before it is cut or stored, since a part of a secret would not be recognised."""
    key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
    text, instance = "\n".join(filter(None, lines)).strip(), _take(labels, *_PLACES)
    if not (name := name or text or instance or _words(labels or None)):
        raise BadBody("An alert is empty. Send some text, or JSON with a title and a text.")
    pairs = (mask(f"{label}={_words(value)}").partition("=") for label, value in list(labels.items())[:MAX_LABELS])
    kept, text = {_line(label): _line(value) for label, _, value in pairs}, well_formed(both_ends(mask(text), MAX_TEXT))
    return Alert(key=key, name=_line(mask(name)), text=text, instance=_line(mask(instance)), labels=kept, **state)


def _take(fields: Fields, *names: str) -> str:
    """Removes and returns the first of these that is there."""
    return next((_words(fields.pop(name)) for name in names if name in fields), "")


def _words(value: object) -> str:
    if isinstance(value, str):
        return plain_lines(value).strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _line(text: str) -> str:
    return well_formed(clip(" ".join(text.split()), MAX_NAME))


def _time(value: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if 2000 < moment.year < 3000 else None
