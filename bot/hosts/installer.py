"""Sent to a host as source, and run once there by the administrator's login. A jump host may have Python 3.6."""

import base64
import contextlib
import fcntl
import os
import shutil
from pathlib import Path


def install(tag: str, line: str, files: "dict[str, str]", read_by_sshd: str) -> None:
    """Makes the tagged line of authorized_keys and the tagged folder what is given. With nothing, removes both."""
    os.umask(0o077)
    home = Path.home()
    folder = home / ".pocketops" / tag
    for name, content in files.items():
        _replace(folder / name, base64.b64decode(content))
    usual = home / ".ssh/authorized_keys"
    # A file outside the home may serve other accounts too.
    keys = Path(read_by_sshd) if home in Path(read_by_sshd).parents else usual
    keys.parent.mkdir(exist_ok=True)
    with contextlib.suppress(OSError):  # hosts behind one jump host may be added at once; NFS has no such lock
        fcntl.flock(os.open(keys.parent, os.O_RDONLY), fcntl.LOCK_EX)
    _set_line(usual.resolve(), tag, line if keys == usual else "")
    if keys != usual:
        _set_line(keys.resolve(), tag, line)
    if not line and folder.exists():
        shutil.rmtree(folder)


def _set_line(keys: Path, tag: str, line: str) -> None:
    old = keys.read_bytes().splitlines() if keys.exists() else []
    new = [each for each in old if each.split()[-1:] != [tag.encode()]]
    if len(new) < len(old):
        print("\npocketops had", tag)
    if line:
        new.append(line.encode())
    if set(new) != set(old):
        _replace(keys, b"".join(each + b"\n" for each in new))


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
