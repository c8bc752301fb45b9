"""What both front ends share: the model, the tools, and how a question or a typed command is put to them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.agent.events import Emit
from bot.agent.loop import History, Limits, Loop, Run
from bot.agent.messages import Call, Question
from bot.agent.model import Model
from bot.agent.prompt import dated, system_prompt
from bot.agent.tools import Context
from bot.assistant.toolbox import Toolbox
from bot.data.sql.gate import untype as untype_sql
from bot.masking import Secrets
from bot.outpost.keyboard import untype as untype_command
from bot.provider.provider import Provider
from bot.settings import Settings

_HOSTS = re.compile(r"[@＠]((?:[^\s,，、]+(?:[,，、]\s*|\s+(?=[@＠])))*\S+)\s*")  # @a,b or @a @b


@dataclass(frozen=True)
class Assistant:
    settings: Settings
    secrets: Secrets
    provider: Provider
    toolbox: Toolbox

    @property
    def is_demo(self) -> bool:
        return not self.settings.database_urls

    async def question(
        self, context: Context, text: str, speaker: str = "", images: Sequence[str] = (), topics: tuple[str, ...] = ()
    ) -> Question:
        """`topics` are what to recall by, if not the whole text."""
        recalled = await self.toolbox.recall(context, topics or (text,))
        whole = "\n\n".join(filter(None, [*(each.text for each in recalled), text]))
        notice = "\n".join(each.notice for each in recalled if each.notice)
        now = datetime.now(self.settings.timezone)
        return Question(dated(self.secrets.mask_known(whole), now, speaker), tuple(images), notice)

    async def loop(
        self, context: Context, history: History, model: Model, run: Run, emit: Emit, needless: Sequence[str] = ()
    ) -> Loop:
        system = system_prompt(await self.toolbox.prompt(context))
        tools = self.toolbox.offered(context).values()
        specs = [tool.spec for tool in tools if tool.listed and tool.name not in needless]
        limits = Limits(self.settings.max_rounds, self.settings.turn_timeout, self.settings.llm_context_tokens)
        first_tools = [tool.name for tool in tools if tool.runs_first]
        return Loop(history, model, specs, run, system, limits, emit, first_tools)


def typed_call(command: str, text: str) -> Call:
    """The call that /sql or /run stands for. `/sql @name …` picks a database, and `/run @name …` hosts."""
    if command == "run":
        named = _HOSTS.match(text)
        line = text[named.end() :] if named else text
        return direct_call("run_command", command=untype_command(line), host=named and named[1])
    first, *rest = text.split(maxsplit=1)
    if first.startswith("@") and rest:
        return direct_call("query_db", sql=untype_sql(rest[0]), database=first[1:])
    return direct_call("query_db", sql=untype_sql(text))


def direct_call(tool: str, **arguments: str | None) -> Call:
    given = {name: value for name, value in arguments.items() if value is not None}
    return Call("direct", tool, json.dumps(given, ensure_ascii=False))
