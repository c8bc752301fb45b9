"""Readers for the senders that are known only by their words. Each gives None for another sender's."""

import re

from bot.oncall.webhooks.claims import Claim, severity_of

_BESZEL_STATUS = re.compile(r"Connection to (?P<host>.+) is (?P<way>up|down)\W*")
_BESZEL_LIMIT = re.compile(
    r"(?P<host>.+?) (?P<what>CPU|GPU|memory|disk usage|bandwidth|temperature|\d+m load|battery) "
    r"(?P<way>above|below) threshold\W*",
    re.IGNORECASE,
)


def beszel(general: Claim) -> Claim | None:
    title = general.name[:300]
    if title == "Test Alert" and "a notification from Beszel" in " ".join(general.lines):
        return general.only_informs()
    if status := _BESZEL_STATUS.fullmatch(title):
        claim = Claim(["beszel", status["host"]], "Connection down", host=status["host"])
        is_over = status["way"] == "up"
    elif limit := _BESZEL_LIMIT.fullmatch(title):
        bad_way = "below" if limit["what"].lower() == "battery" else "above"
        claim = Claim(["beszel", limit["host"], limit["what"]], f"{limit['what']} {bad_way} threshold")
        claim.host = limit["host"]
        is_over = limit["way"].lower() != bad_way
    else:
        return None
    claim.state = "over" if is_over else "firing"
    claim.severity = general.severity
    claim.will_end = True
    _take_lines(claim, "\n".join(general.lines).splitlines())
    return claim


_GATUS = re.compile(r"An alert for \**(?P<name>.{1,200}?)\** has been (?P<way>triggered|resolved) (?:due to|after)")


def gatus(general: Claim) -> Claim | None:
    """As it writes to Slack and the like. With its custom provider, the body is plain JSON."""
    said = _GATUS.search("\n".join([general.name, *general.lines])[:2000])
    if not said:
        return None
    lines = [line.replace(":white_check_mark:", "✓").replace(":x:", "✗") for line in general.lines]
    claim = Claim(["gatus", said["name"]], said["name"], lines, general.host)
    claim.state = "over" if said["way"] == "resolved" else "firing"
    return claim


def older_grafana(general: Claim) -> Claim | None:
    """Only its test needs a reader. Its alerts are plain JSON."""
    if "Someone is testing the alert notification within" in " ".join(general.lines):
        return general.only_informs()
    return None


_ZABBIX_LINE = re.compile(r"^(Problem name|Host|Severity|Original problem ID): *(.+)$", re.MULTILINE)


def zabbix(general: Claim) -> Claim | None:
    """With its usual templates, whose subject says whether it is over."""
    text = "\n".join(general.lines)
    if general.name.startswith("Updated problem"):  # somebody has acknowledged it, or left a comment
        return general.only_informs()
    found = dict(_ZABBIX_LINE.findall(text))
    if not {"Problem name", "Original problem ID"} & found.keys():
        return None
    claim = Claim(None, found.get("Problem name", general.name), host=found.get("Host", general.host))
    claim.identity = ["zabbix", found.get("Original problem ID") or [claim.name, claim.host]]
    claim.link = general.link
    claim.will_end = True
    _take_lines(claim, [line for line in text.splitlines() if line and not _ZABBIX_LINE.match(line)])
    claim.state = "over" if "Problem has been resolved" in text else general.state
    claim.severity = severity_of(found["Severity"]) if "Severity" in found else general.severity
    return claim


def _take_lines(claim: Claim, lines: list[str]) -> None:
    """An address on a line of its own is the link."""
    for line in lines:
        if line.startswith(("http://", "https://")):
            claim.link = line
        else:
            claim.lines.append(line)
