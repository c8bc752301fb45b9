"""A Bot API server for tests and benchmarks, with the people who write to the bot."""

import asyncio
import contextlib
import itertools
import json
import time
from collections import defaultdict

from aiohttp import web

TOKEN = "7001:stand-in-token-0123456789abcdef"
BOT = {"id": 7001, "is_bot": True, "first_name": "Pocket", "username": "pocket_bot"}
_PLAIN_FIELDS = ("text", "caption", "action", "url", "secret_token", "file_id", "language_code", "callback_query_id")


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


class Telegram:
    def __init__(self):
        self.requests = []  # (method, parameters), whether taken or refused
        self.chats = defaultdict(list)  # what each chat shows: the parameters that sent each message
        self.unconfirmed = []
        self.files = {}
        self.before = None  # async (method, parameters); it may stall, or raise a Refusal
        self._numbers = itertools.count(1)
        self._news = asyncio.Event()
        self.routes = [web.post("/bot{token}/{method}", self._api), web.get("/file/bot{token}/{name}", self._file)]

    def message(self, user, text=None, chat=None, topic=None, language="en", **fields):
        chat = chat or user
        message = {
            "message_id": next(self._numbers),
            "date": int(time.time()),
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            "from": {"id": user, "is_bot": False, "first_name": f"User{user}", "language_code": language},
        }
        message |= {"text": text} if text else {}
        message |= {"message_thread_id": topic, "is_topic_message": True} if topic else {}
        return message | fields

    def write(self, user, text=None, **fields):
        return self.push(message=self.message(user, text, **fields))

    def attach(self, data, **fields):
        name = f"file{next(self._numbers)}"
        self.files[name] = data
        return {"file_id": name, "file_unique_id": name, "file_size": len(data), **fields}

    def tap(self, user, shown, label):
        (button,) = [button for button in buttons(shown) if label in button["text"]]
        message = self.message(user, "…", chat=shown["chat_id"], topic=shown.get("message_thread_id"))
        query = {"id": str(next(self._numbers)), "from": message["from"], "chat_instance": "0"}
        message |= {"message_id": shown["message_id"], "from": BOT}
        self.push(callback_query=query | {"message": message, "data": button["callback_data"]})
        return query["id"]

    def push(self, **update):
        update = {"update_id": next(self._numbers), **update}
        self.unconfirmed.append(update)
        self._news.set()
        return update

    def texts(self, chat):
        return [shown.get("text", "") for shown in self.chats[chat]]

    def calls(self, method):
        return [parameters for name, parameters in self.requests if name == method]

    async def _file(self, request):
        return web.Response(body=self.files[request.match_info["name"]])

    async def _api(self, request):
        method, parameters = request.match_info["method"], {"at": time.monotonic()}
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                parameters |= {"filename": value.filename, "data": value.file.read()}
            else:
                parameters[name] = value if name in _PLAIN_FIELDS else json.loads(value)
        self.requests.append((method, parameters))
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            if self.before:
                await self.before(method, parameters)
            result = await self._updates(parameters) if method == "getUpdates" else self._act(method, parameters)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        return web.json_response({"ok": True, "result": result})

    async def _updates(self, parameters):
        self.unconfirmed = [update for update in self.unconfirmed if update["update_id"] >= parameters.get("offset", 0)]
        if not self.unconfirmed:
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), parameters["timeout"])
        return self.unconfirmed[:100]

    def _act(self, method, parameters):
        chat = self.chats[parameters.get("chat_id")]
        if method == "getMe":
            return BOT
        if method == "getFile":
            return dict.fromkeys(["file_id", "file_unique_id", "file_path"], parameters["file_id"])
        if method == "sendMessage" and not 0 < len(parameters["text"].strip()) <= 4096:
            raise Refusal(400, "Bad Request: message is empty or too long")
        if method in ("sendMessage", "sendDocument", "sendPhoto"):
            sent = self.message(BOT["id"], chat=parameters["chat_id"])
            chat.append(parameters | {"message_id": sent["message_id"]})
            return sent
        for shown in [shown for shown in chat if shown["message_id"] == parameters.get("message_id")]:
            if method == "deleteMessage":
                chat.remove(shown)
            else:
                shown.update({"reply_markup": {}} | parameters)
        return True


def buttons(shown):
    return [button for row in shown.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
