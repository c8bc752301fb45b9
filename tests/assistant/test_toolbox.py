import pytest

from bot.agent.tools import Context, Person, Place, Result, ToolError
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import MAX_RESULT_CHARS, Toolbox
from bot.masking import Secrets
from bot.settings import parse
from bot.tools.added import Added

SECRET = "password=hunter22"
OWNER = Context(Person(1, "owner"))


async def run(function):
    settings = parse({})
    toolbox = Toolbox(settings, Secrets(settings), [Added([function])])
    return await toolbox.run(direct_call(function.__name__), OWNER)


async def test_every_place_is_masked_in_a_result_and_in_an_error():
    words = dict.fromkeys(["text", "error", "stdout", "stderr", "blind", "failing", "summary"], SECRET)
    place = Place(SECRET, **words, labels={"job": SECRET}, data={"top": [{"line": SECRET, "cpu": 3}]}, cursor="token=1")

    def succeeds():
        return Result("", places=[place])

    def fails():
        raise ToolError().reworded(SECRET, [place])

    (masked,) = (await run(succeeds)).places
    assert "hunter22" not in repr(masked) and masked.data["top"][0]["cpu"] == 3 and masked.cursor == "token=1"
    with pytest.raises(ToolError) as caught:
        await run(fails)
    assert caught.value.places == [masked] and "hunter22" not in str(caught.value)


async def test_only_the_start_of_a_huge_result_is_read_for_secrets(monkeypatch):
    sizes = []
    monkeypatch.setattr("bot.masking.known.find_credentials", lambda text: sizes.append(len(text)) or [])

    def huge():
        return "token " * 2_000_000

    result = await run(huge)
    assert result.truncated and result.text.endswith("[truncated]") and max(sizes) < 3 * MAX_RESULT_CHARS
