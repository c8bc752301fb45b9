"""Keeps secrets out of logs, chats and model requests."""

import logging
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from bot.settings import Settings

MASK = "***"
_NAME = r"(?:passw(?:or)?d|passphrase|requirepass|masterauth|secret|token|(?:api|access|secret)[_-]?key)"
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"'&]+)"""
_CREDENTIALS = [  # the first group stays
    re.compile(pattern)
    for pattern in (
        r"""(://[^\s:/@"']{0,200}:)[^\s/"']{1,200}(?=@)""",
        rf"(?i)(-(?:{_NAME}|pass) +)(?!-){_VALUE}",
        rf"(?i)((?:{_NAME}|_pwd|[_-]pass|redis(?:cli)?_auth)=){_VALUE}",
        rf"(\b(?:mysql|mariadb)[\w-]* (?:[^\n]{{0,300}}? )?-p){_VALUE}",
        rf"(\b(?:(?:redis|valkey)-cli (?:[^\n]{{0,300}}? )?-a|(?:sshpass|mongo\w*) (?:[^\n]{{0,300}}? )?-p) ?){_VALUE}",
        r"""(\bcurl (?:[^\n]{0,300}? )?(?:-u|--user)[ =]?["']?[^\s:]{1,200}:)[^\s"']+""",
        r"(?i)(authorization: *(?:bearer|basic) +)[\w.+/=~-]+",
    )
]


class Secrets:
    def __init__(self, settings: Settings) -> None:
        self._patterns: dict[str, re.Pattern[str]] = {}
        keys = [settings.llm_api_key, settings.llm_fallback_api_key, settings.transcribe_api_key, *settings.unused_keys]
        self.add(key for key in keys if len(key) > 8)  # a shorter one is a placeholder, such as "none" or "ollama"
        token = settings.telegram_bot_token
        self.add([token, token.partition(":")[2], settings.telegram_webhook_secret])
        for url in (settings.redis_url, settings.telegram_proxy, settings.llm_proxy, settings.metrics_url):
            self.add_password_of(url or "")

    def add_password_of(self, url: str) -> None:
        password = urlsplit(url).password or ""
        self.add([password, unquote(password)])

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) >= 4:  # a short one counts only as a whole word, or it would eat ordinary text
                pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
                self._patterns[secret] = re.compile(pattern, re.ASCII)
        self._patterns = dict(sorted(self._patterns.items(), key=lambda item: -len(item[0])))

    def mask_known(self, text: str) -> str:
        for secret, pattern in self._patterns.items():
            if secret in text:
                text = pattern.sub(MASK, text)
        return text

    def mask(self, text: str) -> str:
        """Also masks what is written like a password in a URL or a command line."""
        text = self.mask_known(text)
        for pattern in _CREDENTIALS:
            text = pattern.sub(rf"\1{MASK}", text)
        return text


def start_logging(level: str, secrets: Secrets) -> None:
    class Masking(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return secrets.mask(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Masking("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)  # libraries log URLs and bodies below it
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(level.upper())
