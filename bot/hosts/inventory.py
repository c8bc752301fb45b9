"""The enrolled hosts. Each is NAME.json, beside a folder NAME with its key, pinned host keys and ssh configuration."""

import json
import shutil
from pathlib import Path

from pydantic import BaseModel

from bot.settings import SetupError

FORMAT = 1  # a new field needs a default; any other change needs a new format and a migration


class EnrolledHost(BaseModel):
    """Roots and actions are here to be shown and sent again. The host's own copy is the one that counts."""

    format: int = FORMAT
    name: str
    destination: str
    ssh_config: str = ""
    roots: list[str] = []
    actions: list[str] = []
    groups: list[str] = []
    addresses: list[str] = []  # what else it is called, as in an alert
    via: str = ""  # the first jump host
    release: str = ""  # a digest of the code and the settings that it was given
    installed: float = 0


class Inventory:
    def __init__(self, home: Path) -> None:
        self._folder = home / "hosts"

    def folder(self, name: str) -> Path:
        return self._folder / name

    def changed(self) -> int:
        """When a host was last added, updated or removed."""
        return self._folder.stat().st_mtime_ns if self._folder.exists() else 0

    def read(self) -> dict[str, EnrolledHost]:
        files = [file for file in sorted(self._folder.glob("*.json")) if not file.is_dir()]
        return {entry.name: entry for entry in map(_read, files)}

    def save(self, entry: EnrolledHost) -> None:
        draft = self._folder / f"{entry.name}.draft~"
        draft.write_text(entry.model_dump_json(indent=2), "utf-8")
        draft.replace(self._folder / f"{entry.name}.json")

    def forget(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder(name), ignore_errors=True)


def _read(file: Path) -> EnrolledHost:
    try:
        data = json.loads(file.read_bytes())
        if data["format"] > FORMAT:
            raise SetupError(f"{file} was written by a newer Pocketops. Upgrade this one.")
        return EnrolledHost.model_validate(data | {"name": file.stem})
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SetupError(f"Cannot read {file}. Delete it and run `pocketops hosts add` again: {error}") from None
