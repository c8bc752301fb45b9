"""Reads a body of no known sender: any JSON, a form, text, or a message for Slack or a group's robot."""

import re
from xml.sax.saxutils import unescape

from bot.oncall.webhooks.claims import PLACES, TEXTS, Claim, Fields, objects, part, severity_of, take, words
from bot.store.alerts import AlertState

MAX_NAME = 120
_NAMES = "title", "alertname", "name", "subject"
_IDS = (
    "alert_uid",
    "alert_id",
    "alertid",
    "fingerprint",
    "dedup_key",
    "incident_key",
    "event_id",
    "eventid",
    "ruleid",
    "id",
)
_LINKS = "link", "url", "ruleurl", "link_to_upstream_details"
_STATES: dict[str, AlertState] = {
    "resolved": "over",
    "ok": "over",
    "up": "over",
    "recovered": "over",
    "recovery": "over",
    "clear": "over",
    "cleared": "over",
    "恢复": "over",
    "已恢复": "over",
    "no_data": "unseen",
    "paused": "withdrawn",
}
_FIRING_PREFIX = re.compile(
    r"[\[【](?:firing(?::\d+)?|alerting|告警|故障)[]】] *|problem: +|(?:告警|故障)[:：] *", re.IGNORECASE
)
_OVER_PREFIX = re.compile(
    r"[\[【](?:resolved|ok|已?恢复)[]】] *|(?:resolved(?: in [\w ]{1,30})?|recovered|ok): +|已?恢复[:：] *",
    re.IGNORECASE,
)
_SLACK_LINK = re.compile(r"<(https?://[^\s<>|]{1,2000})\|([^<>]{1,200})>")


def plain(entry: Fields) -> Claim:
    fields = {name.lower(): value for name, value in entry.items()}
    if _is_for_slack(fields):
        fields = _from_slack(fields)
    elif robots := _for_a_robot(fields):
        fields = robots
    name = take(fields, *_NAMES)
    lines = [take(fields, each) for each in TEXTS]
    if not name:
        first, _, rest = "\n".join(filter(None, lines)).partition("\n")
        name = first.strip()
        if len(first) <= MAX_NAME:
            lines = [rest]
    claim = Claim(identity=None, name=name, lines=lines, severity=severity_of(take(fields, "severity", "level")))
    _read_state(claim, fields)
    for each in _LINKS:
        if not claim.link and words(fields.get(each)).startswith(("http://", "https://")):
            claim.link = take(fields, each)
    id_ = next((words(fields[each]) for each in _IDS if words(fields.get(each))), "")
    lines += [f"{key}: {words(value)}" for key, value in fields.items() if key not in PLACES and words(value)]
    claim.labels = {key: value for key, value in fields.items() if key in PLACES}
    claim.identity = [id_ or claim.name or lines, dict(claim.labels)]
    claim.host = take(claim.labels, *PLACES)
    return claim


def _read_state(claim: Claim, fields: Fields) -> None:
    """From a field, or from how its title begins. The title is the same without that when it ends."""
    if prefix := _OVER_PREFIX.match(claim.name):
        claim.state = "over"
    else:
        prefix = _FIRING_PREFIX.match(claim.name)
    if prefix:
        claim.name = claim.name[prefix.end() :] or claim.name
    for name in ("status", "state"):
        if state := _STATES.get(words(fields.get(name)).lower()):
            claim.state = state
            del fields[name]


def _for_a_robot(message: Fields) -> Fields:
    """The title and text of a message for a group's robot in WeCom, DingTalk or Feishu. Empty for any other."""
    inner = part(message, words(message.get("msgtype")))
    if "msg_type" in message:
        inner = part(message, "content")
    return {name: inner[name] for name in ("title", "text", "content") if name in inner}


def _is_for_slack(fields: Fields) -> bool:
    if objects(fields.get("attachments")) or objects(fields.get("blocks")):
        return True
    return "text" in fields and bool(fields.keys() & {"icon_emoji", "icon_url"})


def _from_slack(message: Fields) -> Fields:
    """Its colour and its links count; its name and its icon do not."""
    fields: Fields = {}
    lines = [words(message.get("text"))]
    blocks = objects(message.get("blocks"))
    for attachment in objects(message.get("attachments")):
        title = words(attachment.get("title"))
        if title and "title" not in fields:
            fields["title"] = title
            fields["link"] = attachment.get("title_link")
        else:
            lines.append(title)
        lines += [words(attachment.get("pretext")), words(attachment.get("text") or attachment.get("fallback"))]
        lines += [
            f"{words(each.get('title'))}: {words(each.get('value'))}" for each in objects(attachment.get("fields"))
        ]
        blocks += objects(attachment.get("blocks"))
    colours = {words(attachment.get("color")).lower() for attachment in objects(message.get("attachments"))}
    if colours == {"good"}:
        fields["status"] = "ok"
    elif colours == {"warning"}:
        fields["severity"] = "warning"
    for block in blocks:
        texts = [part(block, "text"), *objects(block.get("fields")), *objects(block.get("elements"))]
        lines += [each["text"] for each in texts if isinstance(each.get("text"), str)]
    kept = [line for line in dict.fromkeys(lines) if line != fields.get("title")]
    fields["text"] = unescape(_SLACK_LINK.sub(r"\2 (\1)", "\n".join(filter(None, kept))))
    own = {name: message[name] for name in (*_NAMES, *PLACES, *_IDS, "status", "severity") if name in message}
    return fields | own
