"""A scripted Chat Completions server for tests and benchmarks. It refuses a history that a real provider would."""

import asyncio
import contextlib
import itertools
import json
from dataclasses import dataclass, field

from aiohttp import web

from bot.agent.prompt import WRAP_UP

KEY = "sk-stand-in-key-0123456789"


@dataclass
class Step:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    status: int = 200
    finish: str | None = "stop"
    gate: asyncio.Event | None = None  # the text is streamed, then keep-alives until this is set
    chunks: list | None = None  # sent instead of all that, as they are


def use(tool, /, **arguments):
    return Step(calls=[(tool, arguments)])


def in_turn(*steps):
    """A step that differs each time it is asked for; the last one stays."""
    queue = list(steps)
    return lambda _: queue.pop(0) if len(queue) > 1 else queue[0]


class Model:
    def __init__(self):
        self.requests, self.keys, self.invalid = [], [], []
        self.window = None  # bytes
        self.default = Step()  # for a question with no script, or past its end
        self.heard = "what was said"
        self._scripts = {}
        self._ids = itertools.count()
        self.routes = [web.post("/v1/chat/completions", self._chat), web.post("/v1/audio/transcriptions", self._hear)]

    def script(self, question, *steps):
        """What to do in each round of the turn whose question ends so. A Step with no text says `re: question`."""
        self._scripts[question] = steps

    def outputs(self):
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def seen(self):
        return json.dumps(self.requests[-1], ensure_ascii=False)

    async def _hear(self, request):
        self.requests.append({"audio": (await request.post())["file"].file.read()})
        return web.json_response({"text": self.heard})

    def _step(self, body):
        messages = body["messages"]
        if messages[0]["content"].startswith("Summarise"):
            return Step("the summary")
        asked = max(n for n, m in enumerate(messages) if m["role"] == "user" and _text(m) != WRAP_UP)
        question = _text(messages[asked]).rpartition("\n")[2]
        rounds = sum(message["role"] == "assistant" for message in messages[asked:])
        step = next(iter(self._scripts.get(question, ())[rounds:]), self.default)
        step = step(body) if callable(step) else step
        if step.calls and "tools" not in body:
            return Step(f"so far: {question}")
        return step if step.text or step.calls else Step(**vars(step) | {"text": f"re: {question}"})

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        self.keys.append(request.headers["Authorization"].removeprefix("Bearer "))
        if fault := history_fault(body):
            self.invalid.append(fault)
            step = Step(fault, status=400)
        elif self.window and request.content_length > self.window:
            step = Step("This model's maximum context length is exceeded.", status=400)
        else:
            step = self._step(body)
        if step.status != 200:
            return web.json_response({"error": {"message": step.text}}, status=step.status)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for each in self._chunks(step) if step.chunks is None else step.chunks:
                await response.write(f"data: {json.dumps(each)}\n\n".encode())
            while step.gate and not step.gate.is_set():
                await response.write(b": keep-alive\n\n")
                await asyncio.sleep(0.02)
            if step.finish and step.chunks is None:
                usage = {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 600, "completion_tokens": 50}
                ending = chunk(finish=step.finish) | {"usage": usage}
                await response.write(f"data: {json.dumps(ending)}\n\ndata: [DONE]\n\n".encode())
        return response

    def _chunks(self, step):
        yield chunk(role="assistant", reasoning_content="hidden thoughts")
        size = max(8, len(step.text) // 50)
        yield from (chunk(content=step.text[start : start + size]) for start in range(0, len(step.text), size))
        for index, (name, arguments) in enumerate(step.calls):
            function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
            yield chunk(tool_calls=[{"index": index, "id": f"c{next(self._ids)}", "function": function}])


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def _text(message):
    content = message["content"]
    return content if isinstance(content, str) else content[0]["text"]


def history_fault(body):
    ids, owed = [], []
    for message in body["messages"]:
        if message["role"] == "tool":
            if owed[:1] != [message["tool_call_id"]]:
                return "a tool result has no call before it"
            owed.pop(0)
            continue
        if owed:
            return "a call has no result"
        for call in message.get("tool_calls", ()):
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                return "arguments must be an object"
            owed.append(call["id"])
        ids += owed
        if message["role"] == "assistant" and "deepseek" in body["model"] and "reasoning_content" not in message:
            return "reasoning_content must be passed back"
    return "a call has no result" if owed else "a call id is repeated" if len(set(ids)) < len(ids) else None
