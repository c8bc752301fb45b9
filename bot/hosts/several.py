"""One request to several hosts side by side, and their answers as one result."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.display.texts import say
from bot.hosts.host import Host
from bot.hosts.output import describe
from bot.outpost.protocol import Request, Response

BUDGET_CHARS = 18_000
_LIKE_A_HEADING = re.compile(r"(?<![^\n\r\v\f\x1c-\x1e\x85\u2028\u2029])(?===)")
_ONE_HOST = "this is an action, so it goes to exactly one host. Nothing ran. Name one of: {}."


async def ask_several(hosts: Sequence[Host], request: Request, context: Context, mask: Callable[[str], str]) -> Result:
    names = [host.name for host in hosts]
    if context.approval and (request.kind != "probe" or context.approved_host != some(names)):
        raise ToolError(f"nothing ran: it was approved for {context.approved_host}, and would run on {some(names)}.")

    async def ask(host: Host) -> Response:
        try:
            return await host.ask(replace(request, approval=context.approval, asker=context.chat), context)
        except ToolError as error:
            return Response("refused", str(error))

    responses = dict(zip(names, await asyncio.gather(*map(ask, hosts)), strict=True))
    folded, asking = defaultdict(list), [name for name in names if responses[name].status == "needs_approval"]
    if asking and request.kind == "probe" and not context.approval:
        raise NeedsApproval(request.text.strip(), some(names))
    failed = [name for name in names if responses[name].status != "done"]
    if asking and failed == names:
        raise ToolError(_ONE_HOST.format(some(asking)))
    for name, response in responses.items():
        text = _ONE_HOST.format(name) if name in asking else describe(response)
        folded[f"Error: {text}" if name in failed else text].append(name)
    text, cut = fold([(members, mask(text)) for text, members in folded.items()])  # half a secret would not be masked
    if failed == names:
        raise ToolError(f"no host gave a result.\n{text}")
    blind = [name for name in names if responses[name].blind]
    notices = {"hosts_failed": failed, "hosts_blind": blind, "hosts_cut": cut}
    return Result(
        text,
        stdout=text,
        exit_code=int(bool(failed) or any(response.exit_code for response in responses.values())),
        truncated=bool(cut) or any(response.truncated for response in responses.values()),
        host=some(names),
        notice=" ".join(say(context.language, key, hosts=some(which)) for key, which in notices.items() if which),
    )


def fold(answers: Sequence[tuple[list[str], str]]) -> tuple[str, list[str]]:
    """The answers under their hosts' names, and the hosts that were cut. What a short one leaves goes to the rest."""
    headings = [f"== {', '.join(names)} ==" for names, _ in answers]
    texts = [_LIKE_A_HEADING.sub(" ", text) for _, text in answers]  # no host can write under another's name
    room, cut = BUDGET_CHARS - sum(len(heading) + 2 for heading in headings), []
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        if len(texts[index]) > (share := room // (len(texts) - done)):
            texts[index] = _ends(texts[index], share)
            cut += answers[index][0]
        room -= len(texts[index])
    lines = [line for pair in zip(headings, texts, strict=True) for line in pair]
    return "\n".join(lines + ["[Some are cut. Ask fewer hosts, or for less.]"] * bool(cut)), cut


def _ends(text: str, limit: int) -> str:
    """Whole lines where there is room for any, so that half a number is not taken for the number."""
    half = max(1, (limit - 10) // 2)
    head, tail = text[:half], text[-half:]
    head, tail = head[: head.rfind("\n") + 1] or head, tail[max(0, tail.find("\n")) :]
    return f"{head}[…cut…]{tail}"


def some(names: Sequence[str], limit: int = 10) -> str:
    return ", ".join(names[:limit]) + (f" (+{len(names) - limit})" if len(names) > limit else "")
