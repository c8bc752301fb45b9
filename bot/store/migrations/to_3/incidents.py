"""Alerts, their notices and mutes, breached watches, and what investigations found.

A notice becomes an incident with the same id, and so does a watch that is in trouble, so their buttons go on working.
What was told already is not told again, and does not escalate.
"""

import hashlib
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from bot.store.connection import DAY, Batch, Store, pairs

Json = dict[str, Any]
_GRAVITY = {"info": 1, "warning": 2, "critical": 3}
_SEVERITIES = dict.fromkeys(["warning", "warn", "minor", "average", "medium", "moderate", "low"], "warning")
_SEVERITIES |= dict.fromkeys(["info", "information", "informational", "notice", "none", "debug"], "info")


@dataclass
class _Draft:
    """An incident, as JSON."""

    id: str
    source: Json
    members: list[Json] = field(default_factory=list)
    findings: list[Json] = field(default_factory=list)
    posted: bool = True
    silenced_until: float = 0


async def upgrade(store: Store, batch: Batch) -> None:
    notices = [json.loads(await store.get("GET", key) or "{}") for key in await store.keys("notice:*")]
    notices = [notice for notice in notices if notice]
    drafts: list[_Draft] = []
    for raw in await store.get("HVALS", "alert-addresses"):
        address = json.loads(raw)
        drafts += await _of_address(store, batch, address, notices)
    drafts += await _of_watches(store)
    await _add_findings(store, batch, drafts)
    for notice in notices:
        batch.add("DEL", f"notice:{notice['id']}")
        _end_job(batch, f"unmute:{notice['id']}")
    drafts.sort(key=_opened)
    for number, draft in enumerate(drafts, 1):
        _save(batch, draft, number)
    if drafts:
        batch.add("SET", "incidents:count", len(drafts))


async def _of_address(store: Store, batch: Batch, address: Json, notices: list[Json]) -> list[_Draft]:
    feed = f"alerts:{address['id']}"
    source = {name: address[name] for name in ("chat", "creator", "language")}
    source |= {"id": f"address:{address['id']}", "investigates": address.get("investigates", True), "resolves": False}
    records = {key: json.loads(raw) for key, raw in pairs(await store.get("HGETALL", f"{feed}:records")).items()}
    muted = pairs(await store.get("ZRANGEBYSCORE", f"{feed}:muted", time.time(), "+inf", "WITHSCORES"))
    drafts: dict[str, _Draft] = {}
    for key, record in records.items():
        member = _member_of_record(source, record)
        if member["status"] == "resolved":
            batch.add("ZADD", f"incidents:ends:{source['chat']}", record["heard"], member["key"])
            if not record.get("notice"):
                continue
        id_ = record.get("notice") or key
        draft = drafts.setdefault(id_, _Draft(id_, source, posted=bool(record.get("notice"))))
        if key in muted:
            member["silenced_until"] = draft.silenced_until = float(muted[key])
        draft.members.append(member)
    for notice in notices:  # those whose alerts have all been told of again since
        if notice["address"] == address["id"] and notice["id"] not in drafts:
            members = [_member_of_record(source, records[key]) for key in notice["keys"] if key in records]
            for member in members:
                member |= {"status": "replaced", "ended": member["since"], "changed": member["since"], "told": True}
            if members:
                drafts[notice["id"]] = _Draft(notice["id"], source, members)

    for raw in await store.get("LRANGE", f"{feed}:arrivals", 0, -1):
        delivery = json.loads(raw)
        delivery |= {"kind": "delivery", "source": source, "alerts": [_alert(each) for each in delivery["alerts"]]}
        batch.add("RPUSH", f"events:{source['chat']}", json.dumps(delivery))
        batch.add("INCRBY", f"events:{source['chat']}:alerts", len(delivery["alerts"]))
        _wake_chat(batch, source["chat"])
    for part in ("arrivals", "waiting", "told", "records", "firing", "muted"):
        batch.add("DEL", f"{feed}:{part}")
    _end_job(batch, feed)
    return list(drafts.values())


def _alert(old: Json) -> Json:
    labels = dict(old.get("labels", {}))
    severity = _SEVERITIES.get(labels.pop("severity", "").lower(), "critical")
    return {
        "key": old["key"],
        "name": old["name"],
        "state": "firing" if old.get("firing", True) else "over",
        "severity": severity,
        "host": old.get("instance", ""),
        "text": old.get("text", ""),
        "labels": labels,
        "check": old.get("rule", ""),
        "started": old.get("started"),
        "ended": old.get("ended"),
    }


def _member_of_record(source: Json, record: Json) -> Json:
    alert = _alert(record["alert"])
    member = _member(source, alert, record["since"], record["changed"])
    member |= {name: record[name] for name in ("heard", "times", "investigated") if name in record}
    member["told"] = bool(record.get("notice"))
    if alert["state"] == "over":
        member |= {"status": "resolved", "ended": alert["ended"] or record["changed"]}
    return member


def _member(source: Json, alert: Json, since: float, changed: float) -> Json:
    host = re.sub(r"^\w+://|/.*|:\d+(?=/|$)", "", alert.get("host", "").lower())
    return {
        "key": f"{source['id']}/{alert['key']}",
        "source": source,
        "alert": alert,
        "hosts": [host] if host else [],
        "status": alert["state"],
        "since": min(since, changed),
        "changed": changed,
        "heard": changed,
        "told": True,
    }


async def _of_watches(store: Store) -> list[_Draft]:
    memories = pairs(await store.get("HGETALL", "watch_memories"))
    drafts = []
    for raw in await store.get("HVALS", "watches"):
        watch = json.loads(raw)
        if watch.get("paused"):
            continue
        source = {name: watch[name] for name in ("chat", "creator", "language")}
        source |= {"id": f"watch:{watch['id']}", "investigates": watch.get("investigate", False)}
        places = {"": {"breached": watch.get("breached"), "blind": watch.get("failing")}}  # all that format 1 kept
        if watch["id"] in memories:
            places = json.loads(memories[watch["id"]]).get("places", {})
        draft = _Draft(watch["id"], source)
        if watch.get("snoozed_until", 0) > time.time():
            draft.silenced_until = watch["snoozed_until"]
        for name, place in places.items():
            if place.get("breached") or place.get("blind"):
                alert = {"key": name, "name": watch["name"], "severity": "warning", "revision": None}
                alert["state"] = "unseen" if place.get("blind") else "firing"
                if "host" in json.loads(watch["check"]["arguments"]):
                    alert["host"] = name
                member = _member(source, alert, place.get("since") or time.time(), place.get("told") or time.time())
                draft.members.append(member | {"silenced_until": draft.silenced_until})
        if draft.members:
            drafts.append(draft)
    return drafts


async def _add_findings(store: Store, batch: Batch, drafts: list[_Draft]) -> None:
    """Each goes to the latest incident of its subject. If there is none, it gets one that is over."""
    by_subject: dict[tuple[str, str], _Draft] = {}
    for draft in sorted(drafts, key=_opened):
        for member in draft.members:
            by_subject[draft.source["chat"], member["alert"]["name"]] = draft
    for key in await store.keys("finding:*"):
        raw = await store.get("GET", key)
        batch.add("DEL", key)
        if not raw:
            continue
        finding = json.loads(raw)
        _, chat, subject = key.split(":", 2)
        name = subject.removeprefix("watch ")
        if (chat, name) not in by_subject:
            source = {"id": "finding", "chat": chat, "creator": 0, "language": "en"}
            member = _member(source, {"key": name, "name": name, "state": "once"}, finding["at"], finding["at"])
            by_subject[chat, name] = _Draft(hashlib.sha256(key.encode()).hexdigest()[:16], source, [member])
            drafts.append(by_subject[chat, name])
        found = {"kind": "found", "at": finding["at"], "text": finding["answer"], "output": finding["steps"]}
        by_subject[chat, name].findings.append(found)


def _opened(draft: _Draft) -> float:
    return float(min(member["since"] for member in draft.members))


def _save(batch: Batch, draft: _Draft, number: int) -> None:
    chat = draft.source["chat"]
    members = draft.members
    open_ones = [member for member in members if member["status"] in ("firing", "unseen")]
    severities = [member["alert"].get("severity", "critical") for member in members]
    ended = 0 if open_ones else max(member["changed"] for member in members)
    is_old = bool(ended) and ended < time.time() - 3600
    incident = {name: draft.source[name] for name in ("chat", "creator", "language")}
    incident |= {
        "id": draft.id,
        "number": number,
        "opened": _opened(draft),
        "ended": ended,
        "severity": max(severities, key=lambda severity: _GRAVITY[severity]),
        "members": {member["key"]: member for member in members},
        "investigation": "started" if any(member.get("investigated") for member in members) else "",
        "posted": draft.posted,
        "reminded": time.time(),
        "forgotten": is_old,
    }
    batch.add("SET", f"incident:{draft.id}", json.dumps(incident))
    for entry in _timeline(draft):
        batch.add("RPUSH", f"timeline:{draft.id}", json.dumps(entry))
    batch.add("ZADD", "incidents:numbers", number, draft.id)
    for index in ("incidents:ended", f"incidents:ended:{chat}"):
        batch.add("ZADD", index, ended or "+inf", draft.id)
    traits = defaultdict(set)
    for member in members:
        traits["rule"].add(member["alert"]["name"])
        traits["host"].update(member["hosts"])
    for key in (f"incidents:about:{chat}:{kind}:{name}" for kind, names in traits.items() for name in names):
        batch.add("ZADD", key, number, draft.id)
        batch.add("EXPIRE", key, 90 * DAY)
    if is_old:
        batch.add("EXPIRE", f"incident:{draft.id}", 90 * DAY)
        batch.add("EXPIRE", f"timeline:{draft.id}", 90 * DAY)
    else:
        batch.add("HSET", f"incidents:live:{chat}", draft.id, "{}")  # its first run fills this in
        _wake_chat(batch, chat)
    if draft.silenced_until:
        keys = [member["key"] for member in members if member.get("silenced_until")]
        silence = {"id": draft.id, "what": f"#{number}", "members": keys, "until": draft.silenced_until, "by": "?"}
        batch.add("HSET", "silences", draft.id, json.dumps(silence | {"scope": int(chat.partition("/")[0])}))


def _timeline(draft: _Draft) -> list[Json]:
    entries = list(draft.findings)
    for member in draft.members:
        began = "firing" if member.get("ended") else member["status"]
        entries.append({"kind": "alert", "at": member["since"], "status": began, "alert": member["alert"]})
        if member.get("ended"):
            entries.append(
                {"kind": "alert", "at": member["ended"], "status": member["status"], "alert": member["alert"]}
            )
    return sorted(entries, key=lambda entry: entry["at"])


def _wake_chat(batch: Batch, chat: str) -> None:
    batch.add("SADD", "alerted-chats", chat)
    batch.wake(f"incidents:{chat}")


def _end_job(batch: Batch, job: str) -> None:
    batch.add("ZREM", "alarms", job)
    batch.add("SREM", "again", job)
    batch.release(job)
