"""What a file's name says about it, and names that are safe to use."""

import re
import unicodedata
from collections.abc import Iterable

MAX_MB = 20  # of a file, and of all that an archive holds
DATABASE = "uploads.duckdb"  # in a chat's folder
TEXTS = "text"  # the folder beside it

ARCHIVE = re.compile(r"\.(zip|t?gz|tar)$", re.I)
TABLE = re.compile(r"\.(csv|tsv|xlsx|xlsm|xlsb|xls|ods)$", re.I)
BINARY = re.compile(
    r"\.(pdf|docx?|pptx?|od[tp]|rtf|epub|numbers|pages|wps|et|rar|7z|bz2|xz|zst|lz4|jar|war|apk|ipa|deb|rpm"
    r"|dmg|iso|img|exe|msi|dll|so|bin|class|pyc|db|sqlite3?|duckdb|rdb|parquet|pcap(ng)?|p12|pfx|jks|[ot]tf|woff2?"
    r"|png|jpe?g|gif|webp|bmp|tiff?|heic|ico|psd|mp[34]|m4a|wav|og[ag]|flac|mov|avi|mkv|webm)$",
    re.I,
)


def base_name(name: str) -> str:
    return re.split(r"[/\\]", unicodedata.normalize("NFKC", name))[-1].strip()


def file_name(name: str) -> str:
    """Needs no quoting in a command, and is neither hidden nor taken for an option."""
    return re.sub(r"[^\w.-]+", "_", base_name(name))[-60:].lstrip("._-") or "file"


def identifier(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("%", " pct ")
    return re.sub(r"[\W_]+", "_", text)[:60].strip("_")


def unique(names: Iterable[str]) -> list[str]:
    wanted = list(names)
    given: list[str] = []
    for name in wanted:
        candidate = name
        count = 1
        while candidate in given or (count > 1 and candidate in wanted):
            count += 1
            candidate = f"{name}_{count}"
        given.append(candidate)
    return given
