"""What /watches shows: a line for each watch, or one watch's card."""

from collections.abc import Callable, Sequence

from bot.assistant.answers import arguments_of
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.oncall.watches.conditions import Condition
from bot.store.outbox import Button, Post
from bot.store.watches import Watch

BUTTONS_IN_A_ROW = 6
MAX_CHECK_CHARS = 3000  # a card is edited, and an edit is one message


def listing(here: Sequence[Watch], language: str, mask: Callable[[str], str]) -> Post:
    if len(here) == 1:
        return card(here[0], language, mask, has_others=False)
    return numbered(here, language)


def numbered(here: Sequence[Watch], language: str) -> Post:
    if not here:
        return Post(blocks=[Text(say(language, "no_watches"))])
    lines = []
    numbers = []
    for number, watch in enumerate(here, 1):
        lines.append(f"{number}. {_marks(watch)} {watch.name} · {watch.schedule}")
        numbers.append(Button(str(number), f"open_watch:{watch.id}"))
    rows = [numbers[start : start + BUTTONS_IN_A_ROW] for start in range(0, len(numbers), BUTTONS_IN_A_ROW)]
    return Post(blocks=[Text("\n".join(lines)), Text(say(language, "watches_hint"), "italic")], buttons=rows)


def card(watch: Watch, language: str, mask: Callable[[str], str], has_others: bool) -> Post:
    lines = [f"{_marks(watch)} {watch.name}", terms(watch, language)]
    if watch.orphaned:
        lines.append(say(language, "watch_orphaned"))
    check = clip(mask(arguments_of(watch.check)), MAX_CHECK_CHARS)
    blocks: list[Block] = [Text("\n".join(lines)), Text(check, "code")]
    rows = [_actions(watch, language)]
    if has_others:
        rows.append([Button(say(language, "watches_all"), "list_watches:")])
    return Post(blocks=blocks, buttons=rows)


def terms(watch: Watch, language: str) -> str:
    """Like "every 5m · above 85 · critical"."""
    parts = [watch.schedule, Condition.parse(watch.when).worded(language)]
    if watch.critical:
        parts.append(say(language, "watch_is_critical"))
    if watch.investigate:
        parts.append(say(language, "watch_is_investigated"))
    return " · ".join(parts)


def _actions(watch: Watch, language: str) -> list[Button]:
    delete = Button(say(language, "watch_delete"), f"unwatch:{watch.id}")
    if watch.orphaned:
        return [Button(say(language, "watch_take_over"), f"take_watch:{watch.id}"), delete]
    run = Button(say(language, "watch_run"), f"run_watch:{watch.id}")
    if watch.paused:
        return [Button(say(language, "watch_resume"), f"resume:{watch.id}"), run, delete]
    return [Button(say(language, "watch_pause"), f"pause:{watch.id}"), run, delete]


def _marks(watch: Watch) -> str:
    if watch.asked_from:
        return "⏳"
    if watch.orphaned:
        return "⛔"
    if watch.paused:
        return "⏸"
    marks = ""
    if watch.breached:
        marks += "🔴"
    if watch.failing:
        marks += "⚠️"
    return marks or "🟢"
