"""Sorts providers' errors by what can be done about them."""

import re

import openai

from bot.agent.model import Fault, ModelError
from bot.content import clip, well_formed

_OVERFLOW = re.compile(
    r"maximum context length|context[_ ](length|window|size)|input token count|range of input length"
    r"|model token limit|prompt (is too long|too long|exceeds max)"
)
_BALANCE = re.compile(r"insufficient[_ ](balance|quota|credits)|arrearage|credit balance|余额不足|欠费")
_KEY = re.compile(r"api[_ ]key (is )?(not valid|invalid)|(invalid|incorrect)[_ ]api[_ ]key")
_MODEL = re.compile(
    r"model.{0,80}(not[_ ](found|exist)|does not exist)|(unknown|invalid|not a valid) model"
    r"|supported (api )?model names|模型不存在"
)


def model_error(error: openai.APIError) -> ModelError:
    body = error.body if isinstance(error.body, dict) else {}
    detail = clip(well_formed(" ".join(str(body.get("message") or error.message).split())), 400)
    status, wait = body.get("code"), ""  # an error inside a stream has no HTTP status of its own
    if isinstance(error, openai.APIStatusError):
        status, wait = error.status_code, error.response.headers.get("retry-after", "")
    kind = _kind(status if isinstance(status, int) else 500, f"{error.message} {error.body}".lower())
    return ModelError(kind, detail, float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0)


def _kind(status: int, text: str) -> Fault:
    if status == 402 or _BALANCE.search(text):
        return "balance"
    if status == 401 or _KEY.search(text):
        return "key"
    if status == 413 or (status != 429 and _OVERFLOW.search(text)):
        return "overflow"
    if status in (408, 409, 429) or status >= 500:
        return "unavailable"
    return "model" if status == 404 or _MODEL.search(text) else "rejected"
