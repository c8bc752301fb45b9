"""Undoes what Telegram's apps do to text: they turn paired marks into formatting, and hide a link's address."""

import re
from collections import defaultdict

from telegram import Message

from bot.display.blocks import well_formed

_MARKS = {"bold": "**", "italic": "__", "strikethrough": "~~", "spoiler": "||", "code": "`", "pre": "\n```\n"}


def as_typed(message: Message, start: int, command: bool) -> str:
    """The text from `start` on, with its marks, so that `__init__` and `a || b || c` mean what was typed."""
    whole = well_formed(message.text or message.caption or "")
    units = whole.encode("utf-16-le")  # entities count these
    first = len(whole[:start].rstrip().encode("utf-16-le"))
    marks: defaultdict[int, str] = defaultdict(str)
    for entity in sorted(message.entities or message.caption_entities, key=lambda each: (each.offset, -each.length)):
        left = 2 * entity.offset
        right = 2 * (entity.offset + entity.length)
        if entity.type not in _MARKS or left < first:
            continue
        around = (units[first:left] + units[right:]).decode("utf-16-le", "replace")
        wraps = re.fullmatch(r"\s*(@\S+\s*)?", around) or (command and entity.type == "pre")
        if not (wraps and entity.type in ("code", "pre")):  # code that only wraps the whole is how people paste it
            marks[left] += _MARKS[entity.type]
            marks[right] = _MARKS[entity.type] + marks[right]
    cuts = sorted({first, *marks})
    parts = (
        marks[at] + units[at:end].decode("utf-16-le", "replace")
        for at, end in zip(cuts, [*cuts[1:], None], strict=True)
    )
    return "".join(parts)


def with_links(text: str, message: Message | None) -> str:
    """Adds the addresses behind the message's buttons, and behind those of its links that are in the text."""
    if not message:
        return text
    linked = message.parse_entities(["text_link"]) | message.parse_caption_entities(["text_link"])
    links = [(label, entity.url) for entity, label in linked.items() if label.strip() in text]
    rows = message.reply_markup.inline_keyboard if message.reply_markup else ()
    links += [(button.text, button.url) for row in rows for button in row if button.url]
    return well_formed("\n".join([text, *(f"[{label}]({url})" for label, url in dict.fromkeys(links))]))
