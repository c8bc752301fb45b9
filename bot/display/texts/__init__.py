"""The bot's own words. Each key in the TOML files here has an `en` and a `zh` form."""

import tomllib
from functools import cache
from pathlib import Path


@cache
def catalogue() -> dict[str, dict[str, str]]:
    files = Path(__file__).parent.glob("*.toml")
    return {key: forms for file in files for key, forms in tomllib.loads(file.read_text("utf-8")).items()}


def say(language: str, key: str, /, **values: object) -> str:
    return catalogue()[key]["zh" if language.lower().startswith("zh") else "en"].format(**values)
