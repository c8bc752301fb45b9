"""One request to several hosts side by side, and their answers as one result."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.agent.tools import Context, NeedsApproval, Place, Result, Scope, ToolError
from bot.display.texts import say
from bot.hosts.host import Host, place_of, send, unreachable
from bot.outpost.protocol import Request

BUDGET_CHARS = 18_000
_LIKE_A_HEADING = re.compile(r"(?<![^\n\r\v\f\x1c-\x1e\x85\u2028\u2029])(?===)")
_ONE_HOST = "this is an action, so it goes to exactly one host. Nothing ran. Name one of: {}."


@dataclass(frozen=True)
class Folded:
    text: str
    cut: list[str]  # the hosts whose text did not fit


async def ask_several(hosts: Sequence[Host], request: Request, context: Context, mask: Callable[[str], str]) -> Result:
    want_approval: set[str] = set()

    async def ask(host: Host) -> Place:
        try:
            response = await send(host, request, context)
        except ToolError as error:
            return unreachable(host.name, error)
        if response.status == "needs_approval":
            want_approval.add(host.name)
            return Place(host.name, error=_ONE_HOST.format(host.name))
        return place_of(host.name, response)

    places = await asyncio.gather(*map(ask, hosts))
    if want_approval and request.kind == "probe" and not context.approval:
        raise NeedsApproval(request.text.strip(), Scope(hosts=tuple(host.name for host in hosts)))
    none_answered = all(place.error for place in places)
    if want_approval and none_answered:
        raise ToolError(_ONE_HOST.format(some(sorted(want_approval))))

    folded = await asyncio.to_thread(fold, places, mask)
    if none_answered:
        error = ToolError(f"no host gave a result.\n{folded.text}")
        error.places = places
        raise error
    return Result(
        folded.text,
        places=places,
        exit_code=1 if any(place.error or place.exit_code for place in places) else 0,
        truncated=bool(folded.cut) or any(place.truncated for place in places),
        notice=_notice(places, folded.cut, context.language),
    )


def _notice(places: Sequence[Place], cut: Sequence[str], language: str) -> str:
    failed = [place.name for place in places if place.error]
    blind = [place.name for place in places if place.blind]
    sentences = []
    if failed:
        sentences.append(say(language, "hosts_failed", hosts=some(failed)))
    if blind:
        sentences.append(say(language, "hosts_blind", hosts=some(blind)))
    if cut:
        sentences.append(say(language, "hosts_cut", hosts=some(cut)))
    return " ".join(sentences)


def fold(places: Sequence[Place], mask: Callable[[str], str]) -> Folded:
    """Hosts with the same text share a heading. The room that a short text leaves goes to the longer ones."""
    names_by_text = defaultdict(list)
    for place in places:
        text = f"Error: {place.error}" if place.error else place.text
        names_by_text[text].append(place.name)
    headings = {text: f"== {', '.join(names)} ==" for text, names in names_by_text.items()}

    room = BUDGET_CHARS - sum(len(heading) + 2 for heading in headings.values())
    bodies: dict[str, str] = {}
    cut: list[str] = []
    for text in sorted(headings, key=len):
        body = mask(text)  # before it is cut, since half a secret would not be masked
        body = _LIKE_A_HEADING.sub(" ", body)  # no host can write under another's name
        share = room // (len(headings) - len(bodies))
        if len(body) > share:
            body = _ends(body, share)
            cut += names_by_text[text]
        bodies[text] = body
        room -= len(body)

    sections = [f"{heading}\n{bodies[text]}" for text, heading in headings.items()]
    if cut:
        sections.append("[Some are cut. Ask fewer hosts, or for less.]")
    return Folded("\n".join(sections), cut)


def _ends(text: str, limit: int) -> str:
    """Whole lines where there is room for any, so that half a number is not taken for the number."""
    half = max(1, (limit - 10) // 2)
    head = text[:half]
    if "\n" in head:
        head = head[: head.rindex("\n") + 1]
    tail = text[-half:]
    if "\n" in tail:
        tail = tail[tail.index("\n") :]
    return f"{head}[…cut…]{tail}"


def some(names: Sequence[str], limit: int = 10) -> str:
    shown = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{shown} (+{len(names) - limit})"
    return shown
