"""The standard checks of one of PROBE_TARGETS. No I/O."""

import math
from dataclasses import dataclass

from bot.agent.tools import Place
from bot.oncall.monitor.observations import Blind, Lapse, Observation, Phrase, Seen
from bot.store.connection import DAY

ASKS_FOR_A_LOGIN = 401, 403  # a probe brings no credentials, so these show a site that is up
EVIDENCE_LINES = 8
RENEWAL_SHARE = 0.25  # some certificates are issued for a few days, and renewed only late in their life


@dataclass(frozen=True)
class Probed:
    place: Place
    now: float


def down(probed: Probed) -> Seen:
    place = probed.place
    if place.error:  # the probe itself did not run
        return Blind(place.error)
    status = place.data.get("status", 0)
    if place.exit_code or (status >= 400 and status not in ASKS_FOR_A_LOGIN):
        evidence = [line for line in place.stdout.splitlines() if line][:EVIDENCE_LINES]
        return [Observation([Phrase("saw_fault", why=place.summary)], evidence=evidence)]
    if place.blind:
        return Blind(place.blind)
    return []


def certificate(probed: Probed) -> Seen:
    """In days left."""
    found = probed.place.data.get("certificate")
    if not found:
        return [Observation([], None)] if probed.place.error or probed.place.exit_code else []
    evidence = [found["about"]]
    if found["fault"]:
        return [Observation([Phrase("saw_bad_certificate", why=found["fault"])], 0, evidence=evidence, grade=1)]
    left = found["end"] - probed.now
    life = found["end"] - found["start"]
    is_renewed_later = life < 60 * DAY and left > life * RENEWAL_SHARE
    days = math.inf if is_renewed_later else left / DAY
    return [Observation([Phrase("saw_expiry", time=Lapse(left))], days, evidence=evidence)]
