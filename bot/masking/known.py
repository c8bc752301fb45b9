"""The bot's own secrets, which are masked wherever they stand."""

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from bot.masking.shapes import Stretch
from bot.masking.text import find_credentials, masked

if TYPE_CHECKING:
    from bot.settings import Settings

SHORTEST_SECRET = 4
OVERHANG = 4000  # how far past a cut is read, to recognise a secret that the cut would halve
LONGEST_LOG_RECORD = 50_000


class Secrets:
    def __init__(self, settings: "Settings") -> None:
        self._patterns: dict[str, re.Pattern[str]] = {}
        keys = [settings.llm_api_key, settings.llm_fallback_api_key, settings.transcribe_api_key, *settings.unused_keys]
        self.add(key for key in keys if len(key) > 8)  # a shorter one is a placeholder, such as "none" or "ollama"
        token = settings.telegram_bot_token
        self.add([token, token.partition(":")[2], settings.telegram_webhook_secret])
        proxies = (settings.telegram_proxy, settings.llm_proxy, settings.telegram_api_url)
        for url in (*proxies, settings.redis_url, settings.metrics_url, settings.telegram_webhook_url):
            self.add_password_of(url or "")
        if settings.heartbeat_url:
            self._add_secret_address(settings.heartbeat_url)

    def _add_secret_address(self, url: str) -> None:
        """Whoever knows it can call it. Its token is any long word after the host."""
        parts = urlsplit(url)
        self.add([url, *re.findall(r"[\w-]{10,}", f"{parts.path}?{parts.query}")])
        self.add_password_of(url)

    def add_password_of(self, url: str) -> None:
        password = urlsplit(url).password or ""
        self.add([password, unquote(password)])

    def add(self, secrets: Iterable[str]) -> None:
        added = {secret: _pattern(secret) for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._patterns = self._patterns | added  # a new dict, since a thread may be reading the old one

    def mask_known(self, text: str) -> str:
        return masked(text, self._find_known(text))

    def mask(self, text: str) -> str:
        """Also masks whatever is written like a credential."""
        return masked(text, self._find_known(text) + find_credentials(text))

    def mask_start(self, text: str, limit: int) -> str:
        """The first `limit` characters, masked. The rest costs nothing, and no half of a secret shows at the cut."""
        longest = max(map(len, self._patterns), default=0)
        read = text[: limit + OVERHANG + longest]
        return masked(text[:limit], self._find_known(read) + find_credentials(read))

    def _find_known(self, text: str) -> list[Stretch]:
        stretches = []
        for secret, pattern in self._patterns.items():
            if secret in text:
                stretches += [Stretch(*match.span()) for match in pattern.finditer(text)]
        return stretches


def _pattern(secret: str) -> re.Pattern[str]:
    """A short or plain secret counts only as a whole word, or it would eat ordinary text."""
    if len(secret) < 8 or re.fullmatch("[a-z]{8,10}", secret):
        return re.compile(rf"(?<!\w){re.escape(secret)}(?!\w)", re.ASCII)
    return re.compile(re.escape(secret))


def start_logging(level: str, secrets: Secrets) -> None:
    class Masking(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            text = super().format(record)
            start = secrets.mask_start(text, LONGEST_LOG_RECORD)
            return f"{start} [truncated]" if len(text) > LONGEST_LOG_RECORD else start

    handler = logging.StreamHandler()
    handler.setFormatter(Masking("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)  # libraries log URLs and bodies below it
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(level.upper())
