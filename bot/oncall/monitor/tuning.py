"""/monitor PLACE CHECK off|on|LIMIT"""

import re
from collections.abc import Sequence

from bot.agent.tools import ToolError
from bot.chat.exchange import Declined, Exchange
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.incidents.grouping import bare_host
from bot.oncall.monitor.observations import Limit
from bot.oncall.monitor.places import Places
from bot.oncall.monitor.standard import BY_NAME, KIND_OF
from bot.store import monitoring
from bot.store.connection import Store
from bot.store.monitoring import EVERYWHERE, Tuning

MAX_NAMES = 6
_AMOUNT = re.compile(r"(\d{1,6}(?:\.\d{1,2})?) ?(\D*)")


async def tune(exchange: Exchange, store: Store, places: Places, words: Sequence[str]) -> None:
    where, name, *rest = words
    name = name.lower()
    setting = " ".join(rest).lower()
    if name not in BY_NAME:
        raise Declined(exchange.words("monitor_no_check", name=clip(name, 40), known=", ".join(BY_NAME)))
    tuning = Tuning(check=name, place="", off=setting == "off")
    if setting not in ("on", "off"):
        tuning.limit = _limit(exchange, name, setting)
    names = _places_named(exchange, places, name, where)
    has_general = any(each.check == name and each.place == EVERYWHERE for each in await monitoring.tunings(store))
    for place in names:
        if setting == "on" and (place == EVERYWHERE or not has_general):
            monitoring.untune(exchange.batch, name, place)
        else:
            monitoring.tune(exchange.batch, tuning.model_copy(update={"place": place}))
    exchange.audit("tuned", " ".join(words))
    exchange.tell("monitor_tuned", line=tuning_line(tuning, names, exchange.incoming.language))


def tuning_line(tuning: Tuning, places: Sequence[str], language: str) -> str:
    limit = BY_NAME[tuning.check].limit
    if tuning.off:
        setting = "off"
    elif limit:
        setting = amount(limit, limit.usual if tuning.limit is None else tuning.limit)
    else:
        setting = "on"
    names = [say(language, "monitor_everywhere") if place == EVERYWHERE else place for place in places]
    return f"{some(names, MAX_NAMES)} · {tuning.check} · {setting}"


def amount(limit: Limit, value: float) -> str:
    return f"{value:g}{limit.unit}"


def _limit(exchange: Exchange, name: str, setting: str) -> float:
    limit = BY_NAME[name].limit
    if not limit:
        raise Declined(exchange.words("monitor_no_limit", check=name))
    match = _AMOUNT.fullmatch(setting.replace("％", "%"))
    if not match or match[2] not in ("", limit.unit) or not limit.lowest <= float(match[1]) <= limit.highest:
        bounds = {"lowest": amount(limit, limit.lowest), "highest": amount(limit, limit.highest)}
        raise Declined(exchange.words("monitor_bad_limit", check=name, **bounds))
    return float(match[1])


def _places_named(exchange: Exchange, places: Places, check: str, word: str) -> list[str]:
    if word.lower().lstrip("@") == "all":
        return [EVERYWHERE]
    kind = KIND_OF[check]
    known = [place.name for place in places.of_kind(kind)]
    found = [name for name in known if word.lower() in (name.lower(), bare_host(name))]
    if kind == "host" and word.strip("@＠,，、"):
        try:
            found = [host.name for host in places.fleet.select(word)]
        except ToolError:
            found = []
    if not found:
        listed = some([*known, "all"], 20)
        raise Declined(exchange.words("monitor_no_place", name=clip(word, 80), check=check, known=listed))
    return found
