"""Sent to a host as source, and run once there by the administrator's login. A jump host may have Python 3.6."""

import base64
import contextlib
import fcntl
import os
import shutil
from pathlib import Path


def install(tag: str, line: str, files: "dict[str, str]") -> None:
    """Makes the tagged line of authorized_keys and the tagged folder what is given. With nothing, removes both."""
    os.umask(0o077)
    folder = Path.home() / ".pocketops" / tag
    for name, content in files.items():
        _replace(folder / name, base64.b64decode(content))
    keys = (Path.home() / ".ssh/authorized_keys").resolve()
    keys.parent.mkdir(exist_ok=True)
    with contextlib.suppress(OSError):  # hosts behind one jump host may be added at once; NFS has no such lock
        fcntl.flock(os.open(keys.parent, os.O_RDONLY), fcntl.LOCK_EX)
    old = keys.read_bytes().splitlines() if keys.exists() else []
    new = [each for each in old if each.split()[-1:] != [tag.encode()]] + ([line.encode()] if line else [])
    if set(new) != set(old):
        _replace(keys, b"".join(each + b"\n" for each in new))
    if not line and folder.exists():
        shutil.rmtree(folder)


def _replace(file: Path, content: bytes) -> None:
    """Whole or not at all: half an authorized_keys on a full disk would lock the administrator out."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        if draft.exists():
            draft.unlink()
