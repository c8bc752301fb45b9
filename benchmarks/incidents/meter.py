"""Notes what a bot in this process sends to its model, and what comes back. It changes neither."""

import contextlib
import json
from dataclasses import dataclass, field
from unittest import mock

from bot.agent.messages import Reply, evidence
from bot.provider import endpoint
from bot.provider.provider import Provider


@dataclass
class Meter:
    bodies: list[dict] = field(default_factory=list)  # of every request, refused ones too
    replies: list[Reply] = field(default_factory=list)
    messages: list = field(default_factory=list)  # the turn up to its latest reply

    @property
    def rounds(self):
        return len(self.bodies)

    @property
    def bytes_sent(self):
        return sum(len(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()) for body in self.bodies)

    @property
    def steps(self):
        """The briefing's, and then the model's."""
        return evidence(self.messages)

    @property
    def answer(self):
        """Empty if the model's last request failed."""
        if self.messages and isinstance(self.messages[-1], Reply):
            return self.messages[-1].text
        return ""


@contextlib.contextmanager
def metered():
    meter = Meter()
    real_receive = endpoint.receive
    real_reply = Provider.reply

    async def receive(client, path, body, *rest):
        meter.bodies.append(body)
        return await real_receive(client, path, body, *rest)

    async def reply(provider, request, emit):
        meter.messages = list(request.messages)
        given = await real_reply(provider, request, emit)
        meter.messages.append(given)
        meter.replies.append(given)
        return given

    with mock.patch.object(endpoint, "receive", receive), mock.patch.object(Provider, "reply", reply):
        yield meter
