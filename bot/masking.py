"""Keeps secrets out of logs, chats and model requests."""

import logging
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from bot.settings import Settings

MASK = "***"
_NAME = r"(?:passw(?:or)?d|passphrase|requirepass|masterauth|secret|token|(?:api|access|secret)[_-]?key)"
_QUOTED = r"""(?:"(?:(?! \| )[^"\t\n])*"|'(?:(?! \| )[^'\t\n])*')(?!\w)"""
_NO_SECRET = r"(?!(?:\*\*\*|(?i:true|false|null|none|yes|no|is|was|must|requires|and|or))(?![^\s,;|\"'&]))"
# In a command line, a value may hold a comma. Elsewhere, that starts the next column.
_WORD = rf"""{_NO_SECRET}(?:{_QUOTED}|["']?(?![,;|])[^\s"'&]*[^\s"'&,;|])"""
_FIELD = rf"""{_NO_SECRET}(?!["'][,;|])(?:{_QUOTED}|["']?[^\s"'&,;|]+)"""
_OPTION = r"(?<![\w/.-])--?+(?!(?:no|ask|skip)-)(?:[\w.-]{1,40}[_.-])?"
_LATER = r"(?:(?:(?! \| )[^\t\n]){0,300}? )?"  # in the same command
_HINTS = ("://", "pass", "secret", "token", "key", "auth", "_pwd", "mysql", "maria", "-cli", "mongo", "curl", "/alerts")
_CREDENTIALS = [  # the first group stays
    re.compile(pattern)
    for pattern in (
        r"""(://[^\s:/@"',|]{0,200}:)(?!\d{1,5}[,;|])[^\s/"']{1,200}(?=@)""",
        rf"(?i)({_OPTION}(?:{_NAME}|pass)(?: +(?!-)|=)){_WORD}",
        rf"((?<![^ \"'])[A-Z_]{{0,40}}(?:PASSWORD|_PWD|_PASS|CLI_AUTH)=)(?=\S{{1,200}} ){_WORD}",
        rf"(?i)((?:{_NAME}|_pwd|[_-]pass|redis(?:cli)?_auth)=){_FIELD}",
        rf"(\b(?:mysql|mariadb)[\w-]{{0,20}} {_LATER}-p)(?!\d+:\d){_WORD}",
        rf"(\b(?:(?:redis|valkey)-cli {_LATER}-a|(?:sshpass|mongo\w{{0,20}}) {_LATER}-p) ?+)(?!\d+:\d){_WORD}",
        rf"(\bcurl {_LATER}(?:-u|--user)[ =]?[\"']?[^\s:]{{1,200}}:){_WORD}",
        r"(?i)(authorization: *(?:bearer|basic) +)[\w.+/=~-]+",
        r"(/alerts/[0-9a-f]{8})[0-9a-f]{32}",
    )
]


class Secrets:
    def __init__(self, settings: Settings) -> None:
        self._patterns: dict[str, re.Pattern[str]] = {}
        keys = [settings.llm_api_key, settings.llm_fallback_api_key, settings.transcribe_api_key, *settings.unused_keys]
        self.add(key for key in keys if len(key) > 8)  # a shorter one is a placeholder, such as "none" or "ollama"
        token = settings.telegram_bot_token
        self.add([token, token.partition(":")[2], settings.telegram_webhook_secret])
        proxies = (settings.telegram_proxy, settings.llm_proxy, settings.telegram_api_url)
        for url in (*proxies, settings.redis_url, settings.metrics_url, settings.telegram_webhook_url):
            self.add_password_of(url or "")

    def add_password_of(self, url: str) -> None:
        password = urlsplit(url).password or ""
        self.add([password, unquote(password)])

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) >= 4:  # a short or plain one counts only as a whole word, or it would eat ordinary text
                plain = len(secret) < 8 or re.fullmatch("[a-z]{8,10}", secret)
                pattern = rf"(?<!\w){re.escape(secret)}(?!\w)" if plain else re.escape(secret)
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
        if not any(map(text.lower().__contains__, _HINTS)):  # most text, and far cheaper than the patterns
            return text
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
