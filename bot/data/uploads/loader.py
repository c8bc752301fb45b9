"""Adds a file that a person sent to their chat's folder. The bot's own process never parses it."""

import asyncio
import logging
import tempfile
from pathlib import Path

from bot.data.uploads import names
from bot.display.texts import say
from bot.outpost.secret_files import is_secret
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox

MAX_MB, MEMORY_MB, SECONDS = 20, 2048, 120
log = logging.getLogger(__name__)


class UploadError(Exception):
    """The file was refused and nothing changed. The message is for the person, in their language."""


def accepts(name: str) -> bool:
    """Whether a file of this name is worth downloading."""
    return not names.BINARY.search(names.base_name(name))


async def load(launcher: Launcher, name: str, data: bytes, folder: Path, language: str, legacy: bool = False) -> str:
    """Returns a report of what was understood. `legacy`: the first release took this file, so keep its names."""
    name = names.base_name(name)
    if not accepts(name):
        raise UploadError(say(language, "upload_not_text"))
    if not legacy and is_secret(name):
        raise UploadError(say(language, "upload_secret"))
    if not data:
        raise UploadError(say(language, "upload_empty"))
    if len(data) > MAX_MB << 20:
        raise UploadError(say(language, "upload_over_limit", limit=MAX_MB))
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    database = folder / "uploads.duckdb"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source, target = Path(scratch, "source"), Path(scratch, "target.duckdb")
        await asyncio.to_thread(source.write_bytes, data)
        paths = {"source": str(source), "target": str(target), "database": str(database)}
        try:
            answer: dict[str, str] = await launcher.call(
                "bot.data.uploads.ingest:ingest",
                {"name": name, "language": language, "legacy": legacy, **paths},
                sandbox=Sandbox(read=(str(folder),), write=(scratch,), memory_mb=MEMORY_MB),
                timeout=SECONDS,
            )
        except ChildTimeout:
            raise UploadError(say(language, "upload_slow", limit=SECONDS)) from None
        except ChildError as error:
            log.warning("An upload could not be read: %.200s", error)
            raise UploadError(say(language, "upload_unreadable")) from None
        if "refusal" in answer:
            raise UploadError(answer["refusal"])
        place = database if names.TABLE.search(name) else folder / "text" / names.file_name(name)
        replaced = place != database and place.exists()
        place.parent.mkdir(exist_ok=True)
        target.replace(place)
    return answer["report"] + ("\n• " + say(language, "upload_text_replaced") if replaced else "")
