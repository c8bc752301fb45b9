"""Posts alerts to the bot, for tests and benchmarks."""

import re
from dataclasses import dataclass

import aiohttp

from tests.databases import free_port
from tests.stage import OWNER, until


def alert(name, summary="", instance="web-1:9100", minute=0, lasted=None, **labels):
    """As Alertmanager writes it. It is resolved if it has `lasted` some minutes."""
    return {
        "status": "firing" if lasted is None else "resolved",
        "labels": {"alertname": name, "instance": instance, **labels},
        "annotations": {"summary": summary},
        "startsAt": f"2026-05-01T10:{minute:02}:00Z",
        "endsAt": "0001-01-01T00:00:00Z" if lasted is None else f"2026-05-01T10:{minute + lasted:02}:00Z",
    }


@dataclass
class Sender:
    url: str

    @classmethod
    async def start(cls, stage, **settings):
        stage.values["ALERT_LISTEN"] = free_port()
        await stage.start(**settings)
        return await cls.new(stage)

    @classmethod
    async def new(cls, stage, user=OWNER, **fields):
        skip = len(stage.telegram.chats[user])
        stage.telegram.write(user, "/alerts@pocket_bot new", **fields)
        return cls(re.search(r"http\S+", (await stage.shown("/alerts/", user, skip))["text"])[0])

    async def post(self, **request):
        async with aiohttp.request("POST", self.url, **request) as response:
            return response.status

    async def send(self, *alerts):
        assert await self.post(json={"version": "4", "alerts": alerts}) == 200


async def under(stage, notice, text=""):
    """Waits for a reply to the notice that holds the text."""

    def is_it(shown):
        return shown.get("reply_parameters", {}).get("message_id") == notice["message_id"] and text in shown["text"]

    return await until(lambda: next(filter(is_it, stage.telegram.chats[notice["chat_id"]]), None))
