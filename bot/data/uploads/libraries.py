"""Runs in a child after a reading has failed: tells a fault of the installation from one of the file."""

import importlib

from bot.display.decoding import decode
from bot.sandbox import note

_MODULES = ("duckdb", "python_calamine", "bot.data.uploads.ingest")


def try_each() -> None:
    """Each is announced first, since a broken one may raise anything, or end the child."""
    for module in _MODULES:
        note(module)
        importlib.import_module(module)
    note("chardet")
    decode("编号,金额\n".encode("gbk"), saved=True)  # it loads most of itself only when it is used
