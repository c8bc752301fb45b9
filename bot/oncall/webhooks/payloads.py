"""Turns a body into alerts: finds its entries, has each read, and masks and cuts what they say."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from bot.display.blocks import both_ends, clip, well_formed
from bot.display.texts import say
from bot.oncall.incidents.brevity import condensed
from bot.oncall.webhooks.claims import TEXTS, Claim, Fields, words
from bot.oncall.webhooks.plain import MAX_NAME
from bot.oncall.webhooks.senders import claim_of
from bot.store.alerts import Alert

MAX_ALERTS = 5000
MAX_TEXT = 2000
MAX_LABELS = 30
MAX_LINK = 2000
_WRAPPERS = "payload", "data"  # a form's fields that hold the JSON
_FORM_FIELDS = {*_WRAPPERS, *TEXTS, "title", "subject", "name", "alertname"}
_FORM = re.compile(r"[\w.\[\]%-]+=[^&\n]*(?:&[\w.\[\]%-]+=[^&\n]*)*")
Mask = Callable[[str], str]


class BadBody(Exception):
    """The message is for the sender."""


@dataclass(frozen=True)
class Payload:
    alerts: list[Alert]
    withheld: int  # alerts that the sender says it left out


def read(text: str, content_type: str, language: str, mask: Mask) -> Payload:
    """Unless the sender called it JSON, what does not parse is text: a log line may well start with a bracket."""
    if content_type == "application/x-www-form-urlencoded" and _FORM.fullmatch(text):
        form = dict(parse_qsl(text))
        if _FORM_FIELDS & {name.lower() for name in form}:  # `curl -d` gives any text this type
            return read_form(form, language, mask)
    try:
        body = json.loads(text, strict=False)  # a shell script leaves line breaks in its strings
    except (ValueError, RecursionError) as error:
        if content_type.endswith("json"):
            raise BadBody(f"The body is not valid JSON: {error}") from None
        body = text
    return _read_body(body, language, mask)


def read_form(form: dict[str, str], language: str, mask: Mask) -> Payload:
    for name in _WRAPPERS:
        if form.get(name, "").lstrip().startswith(("{", "[")):
            return read(form[name], "application/json", language, mask)
    return _read_body(form, language, mask)


def _read_body(body: object, language: str, mask: Mask) -> Payload:
    withheld = 0
    if isinstance(body, dict) and "alerts" in body:
        entries = body["alerts"]
        withheld = body.get("truncatedAlerts", 0)
    elif isinstance(body, list):
        entries = body
    elif isinstance(body, dict):
        entries = [body]
    else:
        entries = [{"text": body}]
    is_list = isinstance(entries, list) and 0 < len(entries) <= MAX_ALERTS
    if not is_list or not all(isinstance(entry, dict) for entry in entries):
        raise BadBody(f"Expected a list of 1 to {MAX_ALERTS} alerts, each a JSON object.")
    try:
        alerts = [_alert(claim_of(entry), language, mask) for entry in entries]
    except RecursionError:
        raise BadBody("The JSON is nested too deeply.") from None
    return Payload(alerts, min(abs(withheld), 10**6) if isinstance(withheld, int) else 0)


def _alert(claim: Claim, language: str, mask: Mask) -> Alert:
    """Masked before it is cut or stored, since a part of a secret would not be recognised."""
    text = "\n".join(filter(None, claim.lines)).strip()
    name = claim.name or text or claim.host or words(claim.labels or None)
    if not name:
        raise BadBody("An alert is empty. Send some text, or JSON with a title and a text.")
    text = both_ends(condensed(mask(text)), MAX_TEXT)
    if claim.note:
        text = f"{say(language, claim.note)}\n{text}".strip()
    return Alert(
        key=hashlib.sha256(json.dumps(claim.identity, sort_keys=True).encode()).hexdigest()[:16],
        name=_line(condensed(mask(name))),
        state=claim.state,
        severity=claim.severity,
        host=_line(mask(claim.host)),
        text=well_formed(text),
        labels=_labels(claim.labels, mask),
        check=well_formed(clip(mask(claim.check), MAX_TEXT)),
        link=_link(claim.link if claim.link_is_meant else mask(claim.link)),
        reminder=claim.reminder,
        will_end=claim.will_end,
        started=claim.started,
        ended=claim.ended,
    )


def _labels(labels: Fields, mask: Mask) -> dict[str, str]:
    """A value is masked together with its name, which may be all that shows it to be a secret."""
    kept = {}
    for name, value in list(labels.items())[:MAX_LABELS]:
        masked_name, _, masked_value = mask(f"{name}={words(value)}").partition("=")
        kept[_line(masked_name)] = _line(masked_value)
    return kept


def _link(url: str) -> str:
    if len(url) > MAX_LINK or not url.isprintable() or " " in url:
        return ""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return url if parts.scheme in ("http", "https") and parts.hostname else ""


def _line(text: str) -> str:
    return well_formed(clip(" ".join(text.split()), MAX_NAME))
