"""Sorts providers' errors by what can be done about them."""

import re

import openai

from bot.agent.model import Fault, ModelError
from bot.display.blocks import clip, well_formed

_OVERFLOW = re.compile(
    r"maximum context length|context[_ ](length|window|size)|input token count|range of input length"
    r"|model token limit|prompt (is too long|too long|exceeds max)"
)
_THROTTLE = re.compile(r"#token-limit|per[ _-]?min")  # Qwen words its throttle like an empty account
_PICTURE = re.compile(r"image|\bvision|multi-?modal|图片|图像")
_BALANCE = re.compile(r"insufficient[_ ](balance|quota|credits)|arrearage|credit balance|余额不足|欠费")
_KEY = re.compile(r"api[_ ]key (is )?(not valid|invalid)|(invalid|incorrect)[_ ]api[_ ]key")
_MODEL = re.compile(
    r"model.{0,80}(not[_ ](found|exist)|does not exist)|(unknown|invalid|not a valid) model"
    r"|supported (api )?model names|模型不存在"
)


def model_error(error: openai.APIError, pictured: bool = False) -> ModelError:
    if isinstance(error, openai.APIStatusError):
        wait = error.response.headers.get("retry-after", "")
        return _error(error.status_code, error.message, error.body, wait, pictured)
    cause: BaseException = error
    while cause.__cause__ and str(cause.__cause__):  # the SDK calls even a bad certificate a timeout
        cause = cause.__cause__
    return _error(500, str(cause), error.body)


def stream_error(body: object, pictured: bool = False) -> ModelError:
    """An error inside a stream has no HTTP status of its own."""
    code = body.get("code") if isinstance(body, dict) else None
    return _error(code if isinstance(code, int) else 500, str(body), body, pictured=pictured)


def _error(status: int, message: str, body: object, wait: str = "", pictured: bool = False) -> ModelError:
    said = body.get("message") if isinstance(body, dict) else None
    detail = clip(well_formed(" ".join(str(said or message)[:8000].split())), 400)
    kind = _kind(status, f"{message} {body}"[:8000].lower(), pictured)
    return ModelError(kind, detail, float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0)


def _kind(status: int, text: str, pictured: bool) -> Fault:
    if "request too large" in text:  # more than the account's rate allows in a whole minute, so waiting is no use
        return "overflow"
    if status == 429 and _THROTTLE.search(text):
        return "unavailable"
    if status == 402 or _BALANCE.search(text):
        return "balance"
    if status == 401 or _KEY.search(text):
        return "key"
    if status == 413 or (status != 429 and _OVERFLOW.search(text)):
        return "overflow"
    if pictured and status != 429 and (status == 404 or _PICTURE.search(text)):
        return "rejected"  # a model that cannot see, whatever status it says that with
    if status in (408, 409, 429) or status >= 500:
        return "unavailable"
    return "model" if status == 404 or _MODEL.search(text) else "rejected"
