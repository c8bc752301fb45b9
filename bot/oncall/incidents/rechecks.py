"""Did the fix work? After an action the sources look again, and the chat hears what they saw. No I/O."""

from bot.oncall.incidents.decisions import Announcement, Decisions, come_back_at
from bot.store.incidents import Happening, Incident, Recheck

LOOK_SECONDS = 8  # long enough for a unit that was restarted to die again
VERDICT_SECONDS = 12
PATIENCE_SECONDS = 60  # for a source that was asked to look
LAST_SECONDS = 300  # a webhook's sender cannot be asked, and may take minutes
RAN = "succeeded", "failed", "timed_out", "unknown"


def begin(incident: Incident, action: Happening) -> None:
    """An incident that was silenced from its start has no notice to answer under."""
    if action.verdict in RAN and incident.posted and not incident.is_one_off and not incident.forgotten:
        incident.recheck = Recheck(action=action.text, acted=action.at, due=action.at + LOOK_SECONDS)


def carry_on(incident: Incident, decisions: Decisions, now: float) -> None:
    recheck = incident.recheck
    if recheck and recheck.due <= now:
        if recheck.stage == "look":
            decisions.rechecks.update(filter(None, (member.source.recheck for member in incident.members.values())))
            recheck.stage = "verdict"
            recheck.due = now + VERDICT_SECONDS - LOOK_SECONDS
        elif _awaits_a_source(incident, recheck, now):
            recheck.due = now + 2
        else:
            _give_verdict(incident, recheck, decisions, now)
    if incident.recheck:
        come_back_at(incident, incident.recheck.due)


def _awaits_a_source(incident: Incident, recheck: Recheck, now: float) -> bool:
    asked = [member for member in incident.members.values() if member.is_open and member.source.recheck]
    if any(now < recheck.acted + member.source.settle_seconds for member in asked):
        return True
    if now >= recheck.acted + PATIENCE_SECONDS:
        return False
    return any(member.heard < recheck.acted + LOOK_SECONDS for member in asked)


def _give_verdict(incident: Incident, recheck: Recheck, decisions: Decisions, now: float) -> None:
    incident.recheck = None
    lasting = [member for member in incident.members.values() if member.status != "once"]
    still_open = [member for member in lasting if member.is_open]
    recovered = any(member.status == "resolved" for member in lasting)
    action = Happening(kind="acted", at=recheck.acted, text=recheck.action)
    if still_open:
        decisions.record(incident, Happening(kind="unfixed", at=now, text=recheck.action))
        decisions.announcements.append(Announcement("unfixed", incident, still_open, happening=action))
        if recheck.stage == "verdict" and any(member.heard < recheck.acted for member in still_open):
            incident.recheck = recheck.model_copy(update={"stage": "last", "due": recheck.acted + LAST_SECONDS})
    elif recovered:
        decisions.record(incident, Happening(kind="fixed", at=now, text=recheck.action))
        decisions.announcements.append(Announcement("fixed", incident, happening=action))
