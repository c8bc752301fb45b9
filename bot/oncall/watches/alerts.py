"""A watch's verdicts as alerts. Who is told, when and how often is for incidents to decide."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from bot.display.texts import say
from bot.oncall.incidents.grouping import bare_host
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.evidence import evidence_of, report_of
from bot.oncall.watches.readings import ONLY_PLACE
from bot.oncall.watches.verdicts import Verdict
from bot.store.alerts import Alert, AlertState, Source
from bot.store.watches import Watch

_LOOPBACK = "localhost", "127.0.0.1", "::1"


def source_of(watch: Watch) -> Source:
    reports_each_run = Condition.parse(watch.when).kind == "always"
    return Source(
        id=watch.job,
        chat=watch.chat,
        creator=watch.creator,
        language=watch.language,
        investigates=watch.investigate,
        recheck="" if reports_each_run else watch.recheck_job,
    )


@dataclass(frozen=True)
class WatchAlerts:
    watch: Watch
    condition: Condition
    check: str  # masked, for a reader

    def lasting(self, place: str, verdict: Verdict) -> Alert | None:
        """How the place stands, unless it is as fine as it was."""
        if verdict.breached:
            alert = self._alert(place, "firing", self.standing(verdict), verdict)
            alert.revision = str(verdict.revision)
            return self._with_evidence(alert, verdict)
        if verdict.blind:
            alert = self._alert(place, "unseen", self.standing(verdict), verdict)
            if self.condition.column:  # the rest of a row tells why a value is missing
                return self._with_evidence(alert, verdict)
            return alert
        if verdict.ended:
            return self._alert(place, "over", self.standing(verdict), verdict)
        return None

    def one_off(self, place: str, verdict: Verdict) -> Alert:
        if self.condition.kind == "new_lines":
            text = say(self.watch.language, "watch_new_lines", count=verdict.reading.new_lines)
        else:
            text = say(self.watch.language, "watch_changed")
        return self._with_evidence(self._alert(place, "once", text, verdict), verdict)

    def report(self, verdicts: Sequence[Verdict]) -> Alert:
        """A report that is to be investigated: one alert, however many hosts it covers."""
        alert = self._alert(ONLY_PLACE, "once", self.condition.worded(self.watch.language), verdicts[0])
        if len(verdicts) > 1:
            alert.host = ""
        evidence = report_of(verdicts, self.watch)
        alert.evidence = evidence.blocks
        alert.files = evidence.files
        alert.alone = True
        return alert

    def withdrawn(self, place: str) -> Alert:
        return Alert(key=place, name=self.watch.name, state="withdrawn")

    def standing(self, verdict: Verdict) -> str:
        """Like "93 · above 85"."""
        reading = verdict.reading
        parts = [verdict.value]
        if verdict.breached:
            parts.append(self._breach(verdict))
        elif not verdict.blind:
            parts.append(reading.summary)
        parts += [verdict.blind, reading.series]
        return " · ".join(part for part in parts if part)

    def _breach(self, verdict: Verdict) -> str:
        language = self.watch.language
        if self.condition.kind == "failing":
            return verdict.reading.fault
        if self.condition.kind != "not_empty":
            return self.condition.worded(language)
        if verdict.reading.truncated:
            return say(language, "watch_found_many")
        return say(language, "watch_found", count=len(verdict.rows))

    def _alert(self, place: str, state: AlertState, text: str, verdict: Verdict) -> Alert:
        return Alert(
            key=place,
            name=self.watch.name,
            state=state,
            severity="critical" if self.watch.critical else "warning",
            host=self._host(place, verdict),
            text=text,
            labels=dict(verdict.reading.labels),
            check=self.check,
        )

    def _host(self, place: str, verdict: Verdict) -> str:
        """A site that is probed from the bot's machine is not that machine's trouble, nor under its silence."""
        if self.watch.check.name == "probe" and place == ONLY_PLACE:
            probed = bare_host(json.loads(self.watch.check.arguments)["target"].partition("?")[0])
            if probed not in _LOOPBACK:
                return probed
        return verdict.reading.host

    def _with_evidence(self, alert: Alert, verdict: Verdict) -> Alert:
        evidence = evidence_of(verdict, self.watch, self.condition)
        alert.evidence = evidence.blocks
        alert.files = evidence.files
        return alert
