"""A heartbeat's secret token, and what a ping does."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass

from bot.display.blocks import Text
from bot.display.texts import say
from bot.store import heartbeats
from bot.store.alerts import Alert, raise_alerts
from bot.store.connection import Batch, Store
from bot.store.heartbeats import Heartbeat

ID_CHARS = 8


@dataclass(frozen=True)
class JobFailure:
    exit_code: int | None  # None for /fail
    output: str  # its last lines, masked


def new_id() -> str:
    return secrets.token_hex(ID_CHARS // 2)


def new_token(heartbeat: Heartbeat) -> str:
    """The capital makes sure that masking takes it for a token, whatever the rest is."""
    return f"{heartbeat.id}P{secrets.token_hex(16)}"


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


async def heartbeat_of(store: Store, token: str) -> Heartbeat | None:
    if not token.isascii():
        return None
    heartbeat = await heartbeats.find(store, token[:ID_CHARS])
    if heartbeat and hmac.compare_digest(heartbeat.digest, digest_of(token)):
        return heartbeat
    return None


async def take_ping(store: Store, token: str, failure: JobFailure | None) -> bool:
    """False if there is no such heartbeat."""
    while heartbeat := await heartbeat_of(store, token):
        batch = Batch()
        heartbeat.since = time.time()
        if failure:
            raise_alerts(batch, heartbeat.source, [_failed(heartbeat, failure)])
        else:
            if heartbeat.missed or heartbeat.failed:
                text = say(heartbeat.language, "heartbeat_back")
                raise_alerts(batch, heartbeat.source, [Alert(key="", name=heartbeat.name, state="over", text=text)])
            heartbeat.succeeded = heartbeat.since
            batch.drains = True  # or a full Redis would make a sound job look missed
        heartbeat.missed = False
        heartbeat.failed = failure is not None
        heartbeats.replace(batch, heartbeat)
        if await store.commit(batch, keep=300):
            return True
    return False


def _failed(heartbeat: Heartbeat, failure: JobFailure) -> Alert:
    if failure.exit_code is None:
        text = say(heartbeat.language, "heartbeat_failed")
    else:
        text = say(heartbeat.language, "heartbeat_exit_code", code=failure.exit_code)
    evidence = [Text(failure.output, "code")] if failure.output else []
    return Alert(key="", name=heartbeat.name, text=text, evidence=evidence, revision=f"failed {failure.exit_code}")
