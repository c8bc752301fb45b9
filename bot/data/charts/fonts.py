"""Finds fonts by their glyphs. It looks at the files themselves, since matplotlib's cache misses newer fonts."""

from pathlib import Path

import matplotlib
from matplotlib.font_manager import fontManager, ttfFontProperty
from matplotlib.ft2font import FT2Font


def families_for(text: str, folders: list[str]) -> list[str]:
    """Registers fonts that between them have every character of `text`, and returns their names."""
    installed = [path for folder in folders for path in Path(folder).rglob("*.[otOT][tT][fcFC]")]
    installed.sort(key=lambda path: ("Sans" not in path.name, "Regular" not in path.name, len(path.name), path))
    missing = set(text) | {"0"}
    fontManager.ttflist = []
    for path in [Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), *installed]:
        try:
            font = FT2Font(str(path))
            found = {char for char in missing if font.get_char_index(ord(char))}
            # A colour emoji font has the characters, but no outlines that could be drawn.
            if found and font.load_char(ord(max(found))) and len(font.get_path()[0]):
                fontManager.ttflist.append(ttfFontProperty(font))
                missing -= found
        except (OSError, RuntimeError, NotImplementedError):
            continue
        if not missing:
            return [font.name for font in fontManager.ttflist]
    raise ValueError(
        f"no font on the bot's machine can draw {' '.join(sorted(missing)[:10])}. The owner can install one, with no "
        "restart: `apt install fonts-wqy-microhei` or `dnf install google-noto-sans-cjk-fonts` for Chinese, "
        "`apt install fonts-symbola` for emoji. Until then, use a title and labels without these characters."
    )
