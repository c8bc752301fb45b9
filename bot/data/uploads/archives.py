"""The files inside a zip, gzip or tar archive. Sizes that it declares are not believed: reading stops at the limit."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from bot.data.uploads.names import MAX_MB
from bot.data.uploads.report import BadFile
from bot.display.decoding import decode

MAX_FILES = 20

_ENCRYPTED = 0x1
_NAME_IS_UTF8 = 0x800


class PackedFile(NamedTuple):
    path: str
    data: bytes


def unpack(name: str, data: bytes) -> list[PackedFile]:
    try:
        if name.lower().endswith(".zip"):
            return _within_limits(_zipped(data))
        if name.lower().endswith("gz"):
            with gzip.open(io.BytesIO(data)) as file:
                data = _read(file, MAX_MB << 20)
        if name.lower().endswith((".tar", ".tar.gz", ".tgz")):
            return _within_limits(_tarred(data))
        return [PackedFile(name.rpartition(".")[0], data)]
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError):
        raise BadFile("upload_bad_archive") from None


def _zipped(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    for part in archive.infolist():
        if part.is_dir():
            continue
        if part.flag_bits & _ENCRYPTED:
            raise BadFile("upload_archive_password")
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFile("upload_bad_archive")  # zipfile unpacks the other methods without a bound
        path = part.filename
        if not part.flag_bits & _NAME_IS_UTF8:  # Windows writes names in the machine's own encoding
            path = decode(part.orig_filename.encode("cp437")).text
        yield path, archive.open(part)


def _tarred(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", errors="replace") as archive:
        for part in archive:
            if part.isfile() and (file := archive.extractfile(part)):
                yield part.name, file


def _within_limits(files: Iterator[tuple[str, IO[bytes]]]) -> list[PackedFile]:
    members: list[PackedFile] = []
    room = MAX_MB << 20
    for path, file in files:
        if path.rpartition("/")[2].startswith(("._", ".DS_Store")):
            continue  # macOS adds these to every archive
        if len(members) == MAX_FILES:
            raise BadFile("upload_many_files", limit=MAX_FILES)
        data = _read(file, room)
        room -= len(data)
        members.append(PackedFile(path, data))
    return members


def _read(file: IO[bytes] | gzip.GzipFile, room: int) -> bytes:
    data = file.read(room + 1)
    if len(data) > room:
        raise BadFile("upload_archive_large", limit=MAX_MB)
    return data
