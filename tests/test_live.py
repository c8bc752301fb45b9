"""Opt-in, with the provider that the environment or .env names: scripts/test -m live"""

import os
from pathlib import Path

import pytest

from bot import settings
from bot.cli.checks import try_model
from tests.stage import OWNER, Stage, until
from tests.stand_ins.telegram import buttons

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]


@pytest.fixture
def provider():
    values = settings.gather(os.environ, Path(".env"))
    chosen = settings.parse(values)
    assert chosen.llm_api_key, "set LLM_API_KEY, and LLM_BASE_URL and LLM_MODEL unless it is DeepSeek's"
    own = {name: value for name, value in values.items() if name.startswith("LLM_")}
    return own | {"LLM_API_KEY": chosen.llm_api_key, "LLM_BASE_URL": chosen.llm_base_url, "LLM_MODEL": chosen.llm_model}


async def test_the_provider_runs_a_tool_and_accepts_the_history_on_the_next_turn(provider, tmp_path):
    assert await try_model(settings.parse(provider)), "the model made no tool call"
    async with Stage(tmp_path) as stage:
        await stage.start(**provider)
        shown = stage.telegram.chats[OWNER]
        stage.telegram.write(OWNER, "Use query_db to run this, and tell me the result: select sum(amount) from orders")
        await until(lambda: shown, 600)
        assert "630" in shown[0]["text"] and buttons(shown[0]), shown[0]["text"]
        stage.telegram.write(OWNER, "Repeat the number that you just told me.")
        await until(lambda: shown[1:], 600)
        assert "630" in shown[1]["text"]
