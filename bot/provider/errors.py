"""Sorts providers' errors by what can be done about them."""

import re
from collections.abc import Iterable

import aiohttp
import openai

from bot.agent.model import Fault, ModelError
from bot.display.blocks import clip, well_formed

MAX_READ = 8000  # characters of an error
MAX_DETAIL = 400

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
_BAD_REQUEST = re.compile(r"invalid_(prompt|request|(base64_)?image|encrypted)|policy")  # codes inside a stream
_CURES = {
    "LLM_EXTRA_BODY": re.compile(r"reasoning.effort|enable_thinking|max_(completion_|output_)?tokens|thinking\.type"),
    "LLM_MODEL": re.compile(
        r"not support (tool|function)|(tools?|tool use|function calling) (is |are )?not (supported|enabled)"
        r"|no endpoints found that support tool|must be verified|decommissioned|has been (deprecated|retired)"
    ),
    "LLM_PROXY": re.compile(r"unsupported_country|(location|territory) (is )?not supported|available in your region"),
}


class ProviderRefusal(ModelError):
    """An error in the provider's own words. `text` is all of them, in lower case, and is shown to nobody."""

    def __init__(self, status: int, detail: str, text: str, retry_after: float = 0) -> None:
        super().__init__(_kind(status, text), detail, retry_after)
        self.status = status
        self.text = text


def model_error(error: openai.APIError) -> ProviderRefusal:
    if isinstance(error, openai.APIStatusError):
        wait = error.response.headers.get("retry-after", "")
        seconds = float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0
        return _refusal(error.status_code, error.message, error.body, seconds)
    if not isinstance(error, openai.APIConnectionError):
        return stream_error(error.body or error.message)
    cause: BaseException = error
    while cause.__cause__ and str(cause.__cause__):  # the SDK calls even a bad certificate a timeout
        cause = cause.__cause__
    return _refusal(500, str(cause), None)


def broken_connection(error: Exception) -> ModelError:
    """For what the SDK lets through from its HTTP client."""
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else type(error).__name__
    one_line = " ".join(well_formed(cause).split())
    return ModelError("unavailable", f"the connection broke ({clip(one_line, MAX_DETAIL)})")


def stream_error(body: object) -> ProviderRefusal:
    """An error inside a stream has no HTTP status of its own."""
    code = body.get("code") if isinstance(body, dict) else None
    if isinstance(code, int):
        return _refusal(code, str(body), body)
    status = 400 if _BAD_REQUEST.search(str(code)) else 500
    return _refusal(status, str(body), body)


def explained(refusal: ProviderRefusal, pictured: bool, extra_fields: Iterable[str]) -> ModelError:
    """Names the setting that would cure it, if there is one."""
    if pictured and _cannot_see(refusal):
        return ModelError("rejected", refusal.detail)  # so the turn is dropped, and its picture with it
    if refusal.kind not in ("rejected", "model"):
        return refusal
    words = re.findall(r"\w+", refusal.detail.lower())
    if any(field in words for field in extra_fields):
        return ModelError(refusal.kind, refusal.detail, setting="LLM_EXTRA_BODY")
    for setting, sign in _CURES.items():
        if sign.search(refusal.text):
            return ModelError(refusal.kind, refusal.detail, setting=setting)
    return refusal


def _cannot_see(refusal: ProviderRefusal) -> bool:
    """Providers say this with almost any status."""
    if refusal.status == 429 or refusal.kind in ("key", "balance", "overflow"):
        return False
    return refusal.status == 404 or bool(_PICTURE.search(refusal.text))


def _refusal(status: int, message: str, body: object, retry_after: float = 0) -> ProviderRefusal:
    said = body.get("message") if isinstance(body, dict) else None
    one_line = " ".join(str(said or message)[:MAX_READ].split())
    text = f"{message} {body}"[:MAX_READ].lower()
    return ProviderRefusal(status, clip(well_formed(one_line), MAX_DETAIL), text, retry_after)


def _kind(status: int, text: str) -> Fault:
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
    if status in (408, 409, 429) or status >= 500:
        return "unavailable"
    if status == 404 or _MODEL.search(text):
        return "model"
    return "rejected"
