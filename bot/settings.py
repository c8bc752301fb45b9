"""Settings, read once: from the environment, then from .env. Nothing is ever exported to the environment."""

import io
import json
import os
import re
import socket
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import platformdirs
import tzlocal
from dotenv.parser import parse_stream
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

DEEPSEEK_URL = "https://api.deepseek.com"
OPENAI_URL = "https://api.openai.com/v1"


class SetupError(Exception):
    """The bot cannot start. The message names the cause and the fix, and is printed without a traceback."""


def _split(separators: str) -> BeforeValidator:
    def split(value: Any) -> Any:
        parts = re.split(f"[{separators}]", value) if isinstance(value, str) else value
        return [part.strip() for part in map(str, parts) if part.strip()]

    return BeforeValidator(split)


def _url(*schemes: str, query: bool = True, exact: bool = False) -> AfterValidator:
    def check(value: str) -> str:
        try:
            parts = urlsplit(value)
            whole = (parts.hostname or parts.scheme == "unix") and parts.port != 0 and not parts.fragment
        except ValueError:  # whose message may quote a part of a password
            whole = False
        if not value.lower().startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"must be an address that starts with {' or '.join(f'{s}://' for s in schemes)}")
        if not whole:
            raise ValueError("has no clear host and port. In a password, write / as %2F, ? as %3F and # as %23")
        if parts.query and not query:
            raise ValueError("must have no ?query, since a path is added to it")
        if exact:
            return value
        return parts.scheme + value[len(parts.scheme) :].rstrip("/")

    return AfterValidator(check)


def _endpoint(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("must hold no user or password, which would take the place of the API key")
    base, mark, query = url.partition("?")
    return re.sub("/(chat/completions|responses|audio/transcriptions)$", "", base.rstrip("/")) + mark + query


def _unambiguous(number: Any) -> Any:
    if re.fullmatch(r"\+?[1-9]\d{0,2}([.,]\d{3})+", str(number)):
        raise ValueError("is ambiguous. Write it with no thousands separator, and not with three decimals")
    return number


def _shaped(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must be {expected}")
        return value

    return AfterValidator(check)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f'must be JSON, like {{"name": "value"}} ({error})') from None


@cache
def _zone_names() -> dict[str, str]:
    """By their lower case. Listing them opens every zone's file."""
    return {name.lower(): name for name in available_timezones()}


def _zone(name: Any) -> Any:
    if known := _zone_names().get(str(name).lower()):
        return ZoneInfo(known)
    raise ValueError("must be a time zone name such as Asia/Shanghai")


def _local_zone() -> ZoneInfo:
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError):
        raise SetupError("This machine's time zone has no name. Set TIMEZONE, for example to Asia/Shanghai.") from None


def _address(value: str) -> tuple[str, str]:
    host, _, port = value.rpartition(":")
    return host.strip("[]") or "127.0.0.1", port


Url = Annotated[str, _url("https", "http")]
ExactUrl = Annotated[str, _url("https", "http", exact=True)]  # a slash at its end may matter
BaseUrl = Annotated[str, _url("https", "http", query=False)]
Endpoint = Annotated[Url, AfterValidator(_endpoint)]
Proxy = Annotated[str, _url("http", "https", "socks5", "socks5h")]
Key = Annotated[str, _shaped(r"[!-~]+", "the key alone, with no spaces or curly quotes")]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_json)]
HeaderName = Annotated[str, _shaped(r"[\w.-]+", "a JSON object whose names are headers, such as X-Scope-OrgID")]
HeaderValue = Annotated[str, BeforeValidator(str), _shaped(r"[ -~]+", "a JSON object whose values are ASCII lines")]
Headers = Annotated[dict[HeaderName, HeaderValue], BeforeValidator(_json)]
Listen = Annotated[tuple[str, Annotated[int, Field(gt=0, lt=65536)]], BeforeValidator(_address)]
Place = Annotated[Path, AfterValidator(lambda path: Path(os.path.abspath(os.path.expanduser(path))))]
Plain = BeforeValidator(_unambiguous)
Seconds = Annotated[float, Field(gt=0, le=86400), Plain]
Count = Annotated[int, Field(gt=0), Plain]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Lower = BeforeValidator(str.lower)


class Settings(BaseModel):
    """A field's name in capitals is its setting. docs/settings.md says what each one means."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    telegram_bot_token: Annotated[str, _shaped(r"\d+:[\w-]+", "the token from @BotFather, like 123456:ABC…")] = ""
    telegram_allowed_users: Annotated[tuple[Count, ...], _split(r",;\s，；、\[\]")] = ()
    telegram_api_url: BaseUrl = "https://api.telegram.org"
    telegram_proxy: Proxy | None = None
    telegram_drafts: bool = True
    telegram_webhook_url: Url | None = None
    telegram_webhook_secret: Annotated[str, _shaped(r"[\w-]{16,256}", "16 to 256 letters, digits, _ or -")] = ""
    telegram_webhook_listen: Listen = ("127.0.0.1", 8080)

    llm_api_key: Key = ""
    llm_base_url: Endpoint = DEEPSEEK_URL
    llm_model: str = "deepseek-flash"
    llm_extra_body: JsonObject = {}
    llm_proxy: Proxy | None = None
    llm_timeout: Seconds = 150
    llm_context_tokens: Annotated[int, Field(ge=1000), Plain] = 48000
    llm_vision: bool = True
    llm_prices: Annotated[tuple[Price, Price, Price], _split(r",;\s，")] | None = None
    llm_fallback_api_key: Key = ""
    llm_fallback_base_url: Endpoint | None = None
    llm_fallback_model: str = ""
    llm_fallback_extra_body: JsonObject = {}
    transcribe_api_key: Key = ""
    transcribe_base_url: Endpoint | None = None
    transcribe_model: str = "whisper-1"

    redis_url: Annotated[str, _url("redis", "rediss", "unix")] | None = None
    pocketops_home: Place = Field(default_factory=lambda: platformdirs.user_data_path("pocketops"))
    history_days: Count = 30

    database_urls: dict[str, str] = {}  # DATABASE_URL is "main", DATABASE_URL_<NAME> is "<name>"
    database_allow_admin: bool = False
    database_hide: Annotated[tuple[str, ...], _split(r",;\n，；、")] = ()
    database_show: Annotated[tuple[str, ...], _split(r",;\n，；、")] = ()
    database_functions: Annotated[tuple[str, ...], _split(r",;\s，；、")] = ()
    database_samples: bool = True

    command_roots: Annotated[tuple[Place, ...], _split(",;\n，；、"), Field(min_length=1)] = (Path("/var/log"),)
    command_actions: Annotated[tuple[str, ...], _split(";；")] = ()
    command_policy: Place | None = None
    command_presets: Annotated[tuple[Annotated[Literal["docker", "podman"], Lower], ...], _split(r",;\s")] = ()
    command_host: str = ""
    host_name: str = Field(default_factory=socket.gethostname)
    probe_targets: Annotated[tuple[str, ...], _split(r",\s，；、")] = ()

    alert_listen: Listen | None = None
    alert_url: BaseUrl | None = None
    investigations_per_hour: Annotated[int, Field(ge=0), Plain] = 6
    escalate_seconds: Annotated[int, Field(ge=1), Plain] = 600
    metrics_url: Url | None = None
    metrics_headers: Headers = {}

    knowledge_dir: Place | None = None
    mcp_config: Place | None = None
    powershell: str = ""
    powershell_cmdlets: Annotated[tuple[str, ...], _split(r",;\s，；、")] = ()

    max_rounds: Count = 10
    tool_timeout: Seconds = 20
    action_timeout: Seconds = 120
    turn_timeout: Seconds = 600
    record_seconds: Annotated[float, Field(ge=0, le=3600), Plain] = 60
    watch_min_seconds: Seconds = 60
    daily_token_budget: Count | None = None
    timezone: Annotated[ZoneInfo, BeforeValidator(_zone)] = Field(default_factory=_local_zone)
    heartbeat_url: ExactUrl | None = None
    heartbeat_seconds: Seconds = 60
    health_listen: Listen | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error", "critical"], Lower] = "info"

    unused_keys: tuple[str, ...] = ()  # other providers' keys, known only so that they can be masked

    def key_for(self, url: str, key: str) -> str:
        """A second service at the model's own address may share its key."""
        return key or (self.llm_api_key if url == self.llm_base_url else "none")

    def as_fallback(self) -> "Settings":
        url = self.llm_fallback_base_url or self.llm_base_url
        changes = {
            "llm_base_url": url,
            "llm_api_key": self.key_for(url, self.llm_fallback_api_key),
            "llm_model": self.llm_fallback_model,
            "llm_extra_body": self.llm_fallback_extra_body,
        }
        return self.model_copy(update=changes)


NAMES = [name.upper() for name in Settings.model_fields if name not in ("database_urls", "unused_keys")]
DATABASE = re.compile(r"DATABASE_URL(?:_(\w+))?")
PROVIDERS = {"DEEPSEEK": DEEPSEEK_URL, "OPENAI": OPENAI_URL}
_NEEDS = {
    "TELEGRAM_WEBHOOK_URL": "TELEGRAM_WEBHOOK_SECRET",
    "LLM_FALLBACK_BASE_URL": "LLM_FALLBACK_MODEL",
    "LLM_FALLBACK_API_KEY": "LLM_FALLBACK_BASE_URL",
    "TRANSCRIBE_API_KEY": "TRANSCRIBE_BASE_URL",
}


def load(environment: Mapping[str, str] = os.environ, file: Path = Path(".env")) -> Settings:
    return parse(gather(environment, file))


def gather(environment: Mapping[str, str], file: Path) -> dict[str, str]:
    values = dict(read_env_file(file)) | {name: value.strip() for name, value in environment.items() if value.strip()}
    return {name: value for name, value in values.items() if value}


def parse(values: Mapping[str, str]) -> Settings:
    values = {**values, **_provider(values)}
    faults = [f"{name} needs {other} too." for name, other in _NEEDS.items() if name in values and other not in values]
    fields: dict[str, Any] = {name.lower(): values[name] for name in NAMES if name in values}
    fields["unused_keys"] = [values[f"{name}_API_KEY"] for name in PROVIDERS if f"{name}_API_KEY" in values]
    databases = {name: (match[1] or "main").lower() for name in sorted(values) if (match := DATABASE.fullmatch(name))}
    fields["database_urls"] = urls = {database: values[name] for name, database in databases.items()}
    faults += [
        f"{name} and another setting both name the database {each}."
        for name, each in databases.items()
        if urls[each] != values[name]
    ]
    try:
        settings = Settings(**fields)
    except ValidationError as error:  # never quotes the value, which may be a secret
        faults += [f"{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}." for e in error.errors()]
    if faults:
        raise SetupError("\n".join(dict.fromkeys(faults)))
    return settings


def read_env_file(file: Path) -> list[tuple[str, str]]:
    try:
        text = file.read_text("utf-8-sig") if file.is_file() else ""
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Cannot read {file}: {error}. It must be a readable file, saved as UTF-8.") from None
    lines = []
    for binding in parse_stream(io.StringIO(text)):
        line = binding.original.string
        if binding.error or (binding.key and (binding.value is None or not re.fullmatch(r"[\w.-]+", binding.key))):
            number = binding.original.line + line[: len(line) - len(line.lstrip())].count("\n")
            raise SetupError(f"{file}, line {number}: expected NAME=value, with any quotes in pairs.")
        if binding.key and not re.match(r"[^=]*=(\s+#|#\s)", line):
            lines.append((binding.key.upper(), (binding.value or "").strip().strip("“”‘’")))
    return lines


def _provider(values: Mapping[str, str]) -> dict[str, str]:
    """Fills in the LLM_ settings from their other names, so that a key only ever meets its own address."""
    found = {"LLM_MODEL": model} if (model := values.get("LLM_MODEL") or values.get("DEFAULT_MODEL")) else {}
    url = values.get("LLM_BASE_URL")
    if "LLM_API_KEY" in values:
        lone = [p for p in PROVIDERS if f"{p}_BASE_URL" in values and f"{p}_API_KEY" not in values]
        if lone and not url:
            raise SetupError(f"It is unclear whether LLM_API_KEY belongs to {lone[0]}_BASE_URL. Set LLM_BASE_URL.")
        return found
    for name, default in PROVIDERS.items():
        own = values.get(f"{name}_BASE_URL", default)
        if (key := values.get(f"{name}_API_KEY")) and urlsplit(url or own).netloc == urlsplit(own).netloc:
            return found | {"LLM_API_KEY": key, "LLM_BASE_URL": url or own}
    return found
