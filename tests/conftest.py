import ssl
from functools import cache

import pytest

from tests.stage import Stage

tls_context = cache(ssl.create_default_context)  # a bot makes three, and each parses every authority's certificate


@pytest.fixture
async def stage(tmp_path, monkeypatch):
    """Everything but the bot. A bot inside this process skips the waits that only slow a test down."""
    monkeypatch.setattr("bot.telegram.send.CHAT_WINDOW_MS", 1)
    monkeypatch.setattr("bot.provider.provider.BACKOFF", (0.01,) * 5)
    monkeypatch.setattr("bot.store.work.FINISH_SECONDS", 0.05)
    monkeypatch.setattr("bot.store.work.TICK_SECONDS", 0.1)
    monkeypatch.setattr("ssl.create_default_context", tls_context)
    async with Stage(tmp_path) as stage:
        yield stage
    assert not stage.model.invalid


@pytest.fixture
async def bot(stage):
    await stage.start()
    return stage
