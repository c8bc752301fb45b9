import contextlib
from types import SimpleNamespace

import pytest

from bot.masking import Secrets
from bot.oncall.recorder.past import Archive
from bot.oncall.recorder.scribe import Scribe
from bot.store.connection import Store
from bot.store.recordings import Recordings


@pytest.fixture
async def desk(stage):
    """The recorder's parts on a real Redis, with no bot. `rounds` are those that an observer was told of."""
    secrets = Secrets(stage.settings())
    rounds = []

    async def observe(batch, done):
        rounds.append(done)
        batch.add("INCR", "observed")

    async with contextlib.aclosing(Store(stage.values["REDIS_URL"], "7001")) as store:
        recordings = Recordings(store)
        scribe = Scribe(store, secrets, 60, [observe])
        archive = Archive(recordings, secrets, 60)
        yield SimpleNamespace(store=store, recordings=recordings, scribe=scribe, archive=archive, rounds=rounds)
