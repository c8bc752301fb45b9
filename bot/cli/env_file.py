"""Writing settings into .env, and leaving its other lines as they are."""

from collections.abc import Mapping
from pathlib import Path

from dotenv import set_key

from bot.settings import SetupError


def write_settings(file: Path, values: Mapping[str, str]) -> None:
    try:
        file.touch(0o600)
        file.chmod(0o600)
        for name, value in values.items():
            set_key(file.resolve(), name, value, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {file.absolute()}: {error.strerror}.") from None
