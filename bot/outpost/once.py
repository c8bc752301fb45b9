"""An approval runs at most once, however often it arrives and whatever restarts in between."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

KEPT_SECONDS = 30 * 86400  # far longer than an approval is good for


def spend(folder: str | Path, approval: str) -> bool:
    """True only the first time. Raises OSError if that cannot be recorded, and then nothing may run."""
    os.makedirs(folder, 0o700, exist_ok=True)
    for old in Path(folder).glob("*.spent"):
        with contextlib.suppress(OSError):
            if old.stat().st_mtime < time.time() - KEPT_SECONDS:
                old.unlink()
    name = hashlib.sha256(ascii(approval).encode()).hexdigest()
    try:
        Path(folder, f"{name}.spent").touch(0o600, exist_ok=False)  # empty, so that a full disk still takes it
    except FileExistsError:
        return False
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)  # the action may be a reboot
    finally:
        os.close(directory)
    return True
