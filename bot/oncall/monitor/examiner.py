"""Judges what the checks saw at one place, and raises it in every chat that listens."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.agent.tools import Context, Person, ToolError, Watching
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.oncall.monitor import judging
from bot.oncall.monitor.judging import Ruling
from bot.oncall.monitor.observations import Seen, StandardCheck, View
from bot.oncall.monitor.standard import BY_NAME
from bot.store import monitoring
from bot.store.alerts import Alert, raise_alerts
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.monitoring import CheckedMemory, CheckedPlace, CheckMemory, Subscription, Trouble
from bot.store.people import People

EVIDENCE_SECONDS = 5
MAX_COMMANDS = 4  # for evidence, in one round
OUTPUT_LINE_CHARS = 110
# The checks' calls are fixed in the code, and only read. A chat's name keeps them from crowding out people's calls.
CHECKER = Context(Person(0, "operator"), "monitor", watching=Watching())

Looks = dict[str, Seen]  # by a check's name. One that is left out keeps quiet


@dataclass(frozen=True)
class _Case:
    check: StandardCheck[Any]
    ruling: Ruling
    memory: CheckMemory

    @property
    def trouble(self) -> Trouble:
        return self.memory.troubles.get(self.ruling.subject) or Trouble()


def look(checks: Sequence[StandardCheck[View]], view: View) -> Looks:
    return {check.name: check.look(view) for check in checks}


@dataclass(frozen=True)
class Examiner:
    store: Store
    people: People
    toolbox: Toolbox

    async def listeners(self) -> list[Subscription]:
        """A group's checks pass to the owner when the person who turned them on is no operator any more."""
        found = []
        for subscription in await monitoring.subscriptions(self.store):
            creator = await self.people.find(subscription.creator)
            if creator and creator.operates:
                found.append(subscription)
            elif is_group(subscription.chat) and (owner := await self.people.owner()):
                found.append(subscription.model_copy(update={"creator": owner}))
        return found

    async def examine(
        self, batch: Batch, listeners: Sequence[Subscription], place: CheckedPlace, looks: Looks, host: str
    ) -> None:
        """`host` groups the alerts, and its silence covers them."""
        memory = await monitoring.memory_of(self.store, place)
        memory.at = time.time()
        tunings = await monitoring.tunings_at(self.store, place.name, list(looks))
        cases = []
        newly_blind = []
        for name, seen in looks.items():
            check = BY_NAME[name]
            known = memory.checks.pop(name, None) or CheckMemory()
            tuning = tunings.get(name)
            if tuning and tuning.off:
                cases += [_Case(check, ruling, known) for ruling in judging.withdrawals(known)]
                continue
            limit = tuning.limit if tuning else None
            cases += [_Case(check, ruling, known) for ruling in judging.judge(check, seen, known, memory.at, limit)]
            if known.troubles or known.blind_rounds:
                memory.checks[name] = known
            if known.blind_rounds == judging.BLIND_ROUNDS and known.why_blind:
                newly_blind.append(name)
        beginning = [case for case in cases if case.ruling.begins and _command_of(case)]
        await asyncio.gather(*(self._fetch_output(case, host) for case in beginning[:MAX_COMMANDS]))
        monitoring.remember(batch, place, memory)
        for listener in listeners:
            alerts = [_alert(place, host, case, listener.language) for case in cases]
            alerts += [_blindness(place, name, memory.checks[name], listener.language) for name in newly_blind]
            raise_alerts(batch, listener.source, alerts)

    async def _fetch_output(self, case: _Case, host: str) -> None:
        """The alert matters more than this part of its evidence, so it waits only a little."""
        call = direct_call("run_command", command=_command_of(case), host=host)
        try:
            async with asyncio.timeout(EVIDENCE_SECONDS):
                (place,) = (await self.toolbox.run(call, CHECKER)).places
        except (ToolError, TimeoutError):
            return
        case.trouble.output = "\n".join(clip(line, OUTPUT_LINE_CHARS) for line in place.stdout.splitlines()[-8:])


def retire(batch: Batch, listeners: Sequence[Subscription], key: str, memory: CheckedMemory) -> None:
    """Ends the alerts of a place that is no longer there to be checked."""
    monitoring.forget(batch, key)
    alerts = []
    for name, known in memory.checks.items():
        for ruling in judging.withdrawals(known):
            alerts.append(Alert(key=_alert_key(key, name, ruling.subject), name=name, state="withdrawn"))
    for listener in listeners:
        raise_alerts(batch, listener.source, alerts)


def _alert(place: CheckedPlace, host: str, case: _Case, language: str) -> Alert:
    ruling = case.ruling
    names = [ruling.subject] if place.kind == "host" else [place.name, ruling.subject]
    about = " ".join(name for name in names if name)
    title = case.check.title.worded(language)
    alert = Alert(
        key=_alert_key(place.key, case.check.name, ruling.subject),
        name=f"{title}: {about}" if about else title,
        state=ruling.state,
        severity=case.check.severity,
        host=host,
        rule=case.check.name,
        text=case.memory.why_blind,
        check=_command_of(case),
        revision=str(case.trouble.grade),
    )
    if not ruling.observation:
        return alert
    lines = [phrase.worded(language) for phrase in ruling.observation.text]
    lookup = ruling.observation.lookup
    if ruling.state == "firing" and lookup and not case.trouble.output:
        lines.append(lookup.if_empty.worded(language))
    if ruling.state == "over":
        lines = lines[:1]
    alert.text = "\n".join(lines)
    alert.labels = dict(ruling.observation.labels)
    if evidence := "\n".join([*ruling.observation.evidence, case.trouble.output]).strip():
        alert.evidence = [Text(evidence, "code")]
    return alert


def _blindness(place: CheckedPlace, name: str, memory: CheckMemory, language: str) -> Alert:
    """Said once, and without a sound. /monitor and the morning's message keep listing it."""
    return Alert(
        key=_alert_key(place.key, name, ""),
        name=say(language, "check_blind", check=name, place=place.name),
        state="once",
        severity="info",
        rule="blind",
        text=memory.why_blind,
    )


def _command_of(case: _Case) -> str:
    observation = case.ruling.observation
    return observation.lookup.command if observation and observation.lookup else ""


def _alert_key(place_key: str, check: str, subject: str) -> str:
    return f"{place_key} {check} {subject}"
