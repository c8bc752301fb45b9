"""Which incident an alert joins. No I/O."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from bot.store.alerts import Alert, Severity
from bot.store.incidents import Incident, Member

JOIN_SECONDS = 600
MAX_MEMBERS = 1000
BURST = 8  # so many incidents of one gravity may open in that time; further alerts share one
HOST_LABELS = "host", "instance", "hostname", "node"
_SCHEME_OR_PATH = re.compile(r"^\w+://|/.*")
_PORT = re.compile(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$")


def bare_host(label: str) -> str:
    """web1 for web1:9100 or https://WEB1/health."""
    address = _SCHEME_OR_PATH.sub("", label.strip().lower())
    return _PORT.sub(r"\1\2", address).rstrip(".")


def host_labels(alert: Alert) -> list[str]:
    labels = [alert.host, *(alert.labels.get(name, "") for name in HOST_LABELS)]
    return [label for label in labels if label]


def hosts_of(alert: Alert, known_name: Callable[[str], str | None]) -> list[str]:
    hosts = [(known_name(label) or bare_host(label)).lower() for label in host_labels(alert)]
    return [host for host in dict.fromkeys(hosts) if host]


def storms_in(alerts: Sequence[Alert]) -> set[Severity]:
    """The severities of which these new alerts alone would open too many incidents."""
    rules: dict[Severity, set[str]] = defaultdict(set)
    places: dict[Severity, set[str]] = defaultdict(set)
    for alert in alerts:
        rules[alert.severity].add(alert.rule or alert.name)
        places[alert.severity].add(bare_host(alert.host) or alert.key)
    return {severity for severity in rules if min(len(rules[severity]), len(places[severity])) > BURST}


class Grouping:
    def __init__(self, incidents: Iterable[Incident], earliest: float) -> None:
        """No alert from before `earliest` will be asked about."""
        self._recent: dict[str, Incident] = {}
        self._traits: dict[str, set[str]] = defaultdict(set)  # by the incident's id
        for incident in incidents:
            if is_young(incident.opened, earliest):
                for member in incident.members.values():
                    self.add(incident, member)

    def add(self, incident: Incident, member: Member) -> None:
        if incident.kind != "alone":
            self._recent[incident.id] = incident
            self._traits[incident.id].update(member.traits)

    def related(self, member: Member, at: float) -> Incident | None:
        """The oldest that shares a host or a rule with it."""
        for incident in self._recent.values():
            if not self._traits[incident.id].isdisjoint(member.traits) and _takes(incident, member, at):
                return incident
        return None

    def storm(self, member: Member, at: float) -> Incident | None:
        for incident in self._recent.values():
            is_its_storm = incident.kind == "storm" and incident.severity == member.alert.severity
            if is_its_storm and _takes(incident, member, at):
                return incident
        return None

    def is_crowded(self, member: Member, at: float) -> bool:
        """Lesser incidents never push an alert into a storm, and neither do those that are over."""
        crowd = [each for each in self._recent.values() if each.is_joinable and is_young(each.opened, at)]
        return sum(incident.gravity >= member.alert.gravity for incident in crowd) >= BURST


def is_young(opened: float, at: float) -> bool:
    return at - opened < JOIN_SECONDS


def _takes(incident: Incident, member: Member, at: float) -> bool:
    if not is_young(incident.opened, at) or len(incident.members) >= MAX_MEMBERS:
        return False
    if not incident.ended:
        return True
    return member.status == "once" and incident.is_one_off
