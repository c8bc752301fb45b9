import pytest

from tests.alerting import Sender


@pytest.fixture
async def sender(stage, monkeypatch):
    """An address of the owner's, on a running bot."""
    monkeypatch.setattr("bot.oncall.incidents.thread.GATHER_SECONDS", 0.01)
    return await Sender.start(stage, COMMAND_ACTIONS="mkdir restarted")
