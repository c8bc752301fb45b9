"""/watches"""

import time

from bot.assistant.answers import arguments_of
from bot.display.blocks import Text, clip
from bot.service.visit import Refused, Visit
from bot.service.watch_rules import Condition, next_run
from bot.store import watches
from bot.store.outbox import Button


async def show(visit: Visit) -> None:
    here = await watches.of_chat(visit.services.store, visit.chat.key)
    visit.require(bool(here), "no_watches")
    entries, buttons = [], []
    for number, watch in enumerate(here, 1):
        mark = "⏸" if watch.paused else "⚠️" if watch.failing else "🔴" if watch.breached else "🟢"
        when = Condition.parse(watch.when).worded(visit.incoming.language)
        check = clip(arguments_of(watch.check), 120)
        entries.append(Text(f"{number}. {mark} {watch.name}\n{watch.schedule} · {when}\n{check}"))
        toggle = "resume" if watch.paused else "pause"
        buttons.append(
            [
                Button(visit.words(toggle, n=number), f"{toggle}:{watch.id}"),
                Button(visit.words("delete", n=number), f"unwatch:{watch.id}"),
            ]
        )
    visit.show(*entries, buttons=buttons)


async def change(visit: Visit) -> None:
    verb, watch = visit.incoming.verb, await watches.find(visit.services.store, visit.incoming.text)
    if not watch or watch.chat != visit.chat.key:
        raise Refused(visit.words("already_gone"))
    visit.require(visit.person.operates or visit.person.id == watch.creator, "needs_operator")
    if verb == "unwatch":
        watches.delete(visit.batch, watch)
    else:
        watch.paused = verb == "pause"
        watch.due = next_run(watch.schedule, time.time(), visit.services.assistant.settings.timezone)
        watches.save(visit.batch, watch)
    visit.audit(verb, watch.name)
    visit.show(Text(f"{visit.words(f'did_{verb}')}: {watch.name}"))
