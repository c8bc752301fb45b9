"""A chat's uploads. Redis has the files; each process builds its own copy of the tables when it needs them."""

import asyncio
import contextlib
import hashlib
import logging
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from bot.agent.prompt import as_data
from bot.agent.tools import Context
from bot.agent.toolset import Recalled, Toolset
from bot.data.copies.toolset import load_copy
from bot.data.uploads.loader import UnfitUpload, UploadError, load
from bot.data.uploads.names import ARCHIVE
from bot.display.texts import say
from bot.sandbox.launcher import Launcher
from bot.store import uploads as stored
from bot.store.connection import Batch, NoRoom, Store
from bot.store.uploads import Upload

log = logging.getLogger(__name__)

QUOTA_MB = 60
QUOTA_FILES = 20
SWEEP_SECONDS = 60
LEFT_OUT = "left-out-"  # begins the name of a file that names an upload which its folder lacks


class Uploads:
    def __init__(self, store: Store, launcher: Launcher, home: Path) -> None:
        self._store = store
        self._launcher = launcher
        self._loading = asyncio.Semaphore(2)  # a large file takes half a gigabyte to parse
        self._copying = defaultdict[str, asyncio.Lock](asyncio.Lock)  # by chat: calls of one round run together
        self._unbuilt: dict[str, list[str]] = {}  # by chat, the files whose folder could not be built just now
        self._root = home / "uploads" / hashlib.sha256(store.prefix.encode()).hexdigest()[:8]

    async def add(self, batch: Batch, chat: str, name: str, data: bytes, language: str) -> str:
        """Returns what was understood, or raises UploadError. A file of the same name is replaced."""
        earlier = await stored.listing(self._store, chat)
        upload = Upload(name, len(data), hashlib.sha256(data).hexdigest())
        report = await self._extend(batch, chat, earlier, upload, data, language)
        replaced = say(language, "upload_text_replaced")
        is_unsaid = any(each.name == name for each in earlier) and replaced not in report
        return f"{report}\n\n{replaced}" if is_unsaid else report

    async def add_copy(self, chat: str, table: str, source: str, rows: bytes) -> str:
        """Returns the table's definition, or raises UploadError."""
        copy = Upload(f"copy:{table}", len(rows), hashlib.sha256(rows).hexdigest(), source)
        async with self._copying[chat]:
            batch = Batch()
            earlier = await stored.listing(self._store, chat, unchanged_for=batch)
            definition = await self._extend(batch, chat, earlier, copy, rows, "en")
            with contextlib.suppress(NoRoom):
                if await self._store.commit(batch):
                    return definition
        raise UploadError("the store is full, or the chat's uploads changed meanwhile. Try again, or copy less.")

    async def _extend(
        self, batch: Batch, chat: str, earlier: Sequence[Upload], upload: Upload, data: bytes, language: str
    ) -> str:
        others = [each for each in earlier if each.name != upload.name]
        uploads = [*others, upload]
        if len(uploads) > QUOTA_FILES or sum(each.size for each in uploads) > QUOTA_MB << 20:
            raise UploadError(say(language, "uploads_quota", files=QUOTA_FILES, mb=QUOTA_MB))
        # A file takes its earlier tables with it, but an archive may now lack files that it had.
        base = others if ARCHIVE.search(upload.name) else earlier
        async with self._draft(chat, base, uploads) as draft:
            report = await self._load(upload, data, draft, language)
            _left_out_mark(draft, upload).unlink(missing_ok=True)
        stored.save(batch, chat, uploads, data)
        return report

    async def folder(self, chat: str) -> Path | None:
        uploads = await stored.listing(self._store, chat)
        try:
            folder = await self._ensure(chat, uploads)
        except (UploadError, OSError) as error:  # the rest of the chat must go on working
            log.warning("The uploads of %s could not be rebuilt: %s", chat, error)
            self._unbuilt[chat] = [each.name for each in uploads]
            return None
        self._unbuilt.pop(chat, None)
        return folder

    def missing(self, chat: str, folder: Path | None) -> list[str]:
        """The names of the stored files that this folder lacks."""
        if not folder:
            return self._unbuilt.get(chat, [])
        return sorted(mark.read_text(encoding="utf-8") for mark in folder.glob(f"{LEFT_OUT}*"))

    async def forget(self, chat: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._chat_folder(chat), ignore_errors=True)

    async def sweep_forever(self) -> None:
        """Removes local copies of what has expired, was replaced, or was reset through another process."""
        while True:
            for path in list(self._root.glob("*/*")):
                chat = path.parent.name.removeprefix("chat").replace("_", "/")
                current = self._path(chat, await stored.listing(self._store, chat))
                with contextlib.suppress(OSError):
                    age = time.time() - path.stat().st_mtime
                    if path != current and age > (3600 if path.name.startswith("tmp") else SWEEP_SECONDS):
                        await asyncio.to_thread(shutil.rmtree, path)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _ensure(self, chat: str, uploads: Sequence[Upload]) -> Path | None:
        if not uploads:
            return None
        path = self._path(chat, uploads)
        if path.exists():
            return path
        newest = uploads[-1]
        data = await stored.content(self._store, chat, newest) or b""
        async with self._draft(chat, uploads[:-1], uploads) as draft:
            try:
                await self._load(newest, data, draft, "en")
            except UnfitUpload as refusal:  # the checks have grown stricter since it came, and the others must open
                log.warning("The upload %s of %s is left out: %s", newest.name, chat, refusal)
                _left_out_mark(draft, newest).write_text(newest.name, encoding="utf-8")
        return path

    @contextlib.asynccontextmanager
    async def _draft(self, chat: str, base: Sequence[Upload], uploads: Sequence[Upload]) -> AsyncIterator[Path]:
        """A copy of the folder of `base`, which becomes that of `uploads` if the block ends well.

        A finished folder never changes, so queries need no lock."""
        earlier = await self._ensure(chat, base)
        path = self._path(chat, uploads)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch, "draft")
            if earlier:
                await asyncio.to_thread(shutil.copytree, earlier, draft)
            draft.mkdir(exist_ok=True)
            yield draft
            draft.touch()
            with contextlib.suppress(OSError):  # another task has built the same
                draft.rename(path)

    async def _load(self, upload: Upload, data: bytes, folder: Path, language: str) -> str:
        async with self._loading:
            if upload.source:
                table = upload.name.removeprefix("copy:")
                return await load_copy(self._launcher, table, upload.source, data, folder)
            return await load(self._launcher, upload.name, data, folder, language, dict(upload.known_names))

    def _path(self, chat: str, uploads: Sequence[Upload]) -> Path:
        return self._chat_folder(chat) / hashlib.sha256(repr(list(uploads)).encode()).hexdigest()[:16]

    def _chat_folder(self, chat: str) -> Path:
        return self._root / f"chat{chat.replace('/', '_')}"


class MissingUploads(Toolset):
    """Tells the model and the person, at each question, which of the chat's uploads could not be opened."""

    def __init__(self, uploads: Uploads) -> None:
        self._uploads = uploads

    async def recall(self, context: Context, topics: Sequence[str]) -> Recalled:
        missing = self._uploads.missing(context.chat, context.uploads)
        if not missing:
            return Recalled()
        names = ", ".join(missing)
        text = as_data("Earlier uploads that cannot be opened", names)
        return Recalled(text, say(context.language, "uploads_missing", names=names))


def _left_out_mark(folder: Path, upload: Upload) -> Path:
    return folder / f"{LEFT_OUT}{hashlib.sha256(upload.name.encode()).hexdigest()[:16]}"
