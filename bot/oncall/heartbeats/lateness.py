"""The job `heartbeat:<id>`: it sleeps until the deadline, and raises an alert if no ping has moved that."""

import time
from dataclasses import dataclass

from bot.chat.feature import Feature
from bot.display.texts import say
from bot.oncall.heartbeats.deadlines import deadline
from bot.oncall.incidents.wording import clock, duration
from bot.oncall.liveness.attendance import Attendance
from bot.oncall.watches.schedules import next_run
from bot.settings import Settings
from bot.store import absences, heartbeats
from bot.store.alerts import Alert, raise_alerts
from bot.store.connection import Batch
from bot.store.heartbeats import Heartbeat
from bot.store.work import Lease


@dataclass
class Lateness(Feature):
    settings: Settings
    attendance: Attendance

    def __post_init__(self) -> None:
        self.jobs = {"heartbeat": self._look}

    async def _look(self, lease: Lease) -> None:
        heartbeat = await heartbeats.find(lease.store, lease.subject)
        if not heartbeat:
            return
        zone = self.settings.timezone
        now = time.time()
        await self.attendance.mark()  # the bot may have come back this very moment
        away = await absences.recent(lease.store)
        due = deadline(heartbeat.schedule, heartbeat.since, zone, self.settings.watch_min_seconds, away)
        batch = Batch()
        if now < due.at:
            batch.wake_at(heartbeat.job, due.at)
        else:
            raise_alerts(batch, heartbeat.source, [self._missed(heartbeat, now, due.unheard)])
            heartbeat.missed = True
            heartbeats.save(batch, heartbeat)
            batch.wake_at(heartbeat.job, next_run(heartbeat.schedule, now, zone))
        await lease.write(batch, release=True)

    def _missed(self, heartbeat: Heartbeat, now: float, unheard: float) -> Alert:
        language = heartbeat.language
        lines = [say(language, "heartbeat_missed", schedule=heartbeat.schedule)]
        if heartbeat.succeeded:
            at = clock(heartbeat.succeeded, self.settings.timezone).words
            lines.append(say(language, "heartbeat_last", at=at, time=duration(now - heartbeat.succeeded, language)))
        else:
            lines.append(say(language, "heartbeat_never"))
        alert = Alert(key="", name=heartbeat.name, revision="missed")
        is_first_miss = not heartbeat.missed and not heartbeat.failed
        if unheard and is_first_miss:  # the job may be sound, so it wakes nobody until the next run is missed too
            lines.append(say(language, "heartbeat_unheard", time=duration(unheard, language)))
            alert.severity = "warning"
            alert.revision = "unheard"
        alert.text = "\n".join(lines)
        return alert
