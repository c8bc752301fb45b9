"""Adds a file that a person sent to their chat's folder. The bot's own process never parses it."""

import asyncio
import logging
import tempfile
from pathlib import Path

from bot.data.uploads import names
from bot.data.uploads.names import MAX_MB
from bot.display.blocks import clip
from bot.display.texts import say
from bot.outpost.secret_files import is_secret
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox

MEMORY_MB = 2048
SECONDS = 120
DETAIL_CHARS = 200

log = logging.getLogger(__name__)


class UploadError(Exception):
    """The file was not taken and nothing changed. The message is for the person, in their language."""


class UnfitUpload(UploadError):
    """It was refused for what it is, so another try would end the same way."""


def accepts(name: str) -> bool:
    """Whether a file of this name is worth downloading."""
    return not names.BINARY.search(names.base_name(name))


async def load(
    launcher: Launcher,
    name: str,
    data: bytes,
    folder: Path,
    language: str,
    known_names: dict[str, list[str]] | None = None,
) -> str:
    """Returns a report of what was understood. `known_names` are the names to give to the columns of some tables."""
    name = names.base_name(name)
    _check(name, data, language)
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        await asyncio.to_thread(Path(scratch, "source").write_bytes, data)
        arguments = {"name": name, "scratch": scratch, "folder": str(folder), "language": language}
        try:
            answer: dict[str, str] = await launcher.call(
                "bot.data.uploads.ingest:ingest",
                {**arguments, "known_names": known_names or {}},
                sandbox=Sandbox(read=(str(folder),), write=(scratch,), memory_mb=MEMORY_MB),
                timeout=SECONDS,
            )
        except ChildTimeout:
            raise UploadError(say(language, "upload_slow", limit=SECONDS)) from None
        except ChildError as error:
            log.warning("An upload could not be read: %.200s", error)
            raise UploadError(await _cause_of_failure(launcher, language)) from None
        if "refusal" in answer:
            raise UnfitUpload(answer["refusal"])
        _move_in(Path(scratch), folder)
    return answer["report"]


def _check(name: str, data: bytes, language: str) -> None:
    if not accepts(name):
        raise UnfitUpload(say(language, "upload_not_text"))
    if is_secret(name):
        raise UnfitUpload(say(language, "upload_secret"))
    if not data:
        raise UnfitUpload(say(language, "upload_empty"))
    if len(data) > MAX_MB << 20:
        raise UnfitUpload(say(language, "upload_over_limit", limit=MAX_MB))


async def _cause_of_failure(launcher: Launcher, language: str) -> str:
    """The file is blamed only if the reader works without it."""
    tried = ["bot.data.uploads.libraries"]
    try:
        await launcher.call(
            "bot.data.uploads.libraries:try_each",
            {},
            sandbox=Sandbox(memory_mb=MEMORY_MB),
            timeout=SECONDS,
            on_note=tried.append,
        )
    except ChildError as error:
        return say(language, "upload_broken_module", module=tried[-1], detail=clip(str(error), DETAIL_CHARS))
    return say(language, "upload_unreadable")


def _move_in(scratch: Path, folder: Path) -> None:
    """The child has read a stranger's file, so no link that it left is followed."""
    for made in [scratch / names.DATABASE, *scratch.glob(f"{names.TEXTS}/*")]:
        if made.is_file() and not made.is_symlink() and not made.parent.is_symlink():
            place = folder / made.relative_to(scratch)
            place.parent.mkdir(exist_ok=True)
            made.replace(place)
