"""What both front ends share: the model, the tools, and how a question or a typed command is put to them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bot.agent.events import Emit
from bot.agent.loop import History, Limits, Loop, Tools
from bot.agent.messages import Call, Question
from bot.agent.model import Model
from bot.agent.prompt import dated, system_prompt
from bot.agent.tools import Context
from bot.assistant.toolbox import Toolbox
from bot.masking import Secrets
from bot.outpost.parser import untype as untype_command
from bot.provider.provider import Provider
from bot.settings import Settings
from bot.tools.sql.databases import Databases
from bot.tools.sql.gate import untype as untype_sql


@dataclass(frozen=True)
class Assistant:
    settings: Settings
    secrets: Secrets
    provider: Provider
    toolbox: Toolbox
    databases: Databases

    def now(self) -> datetime:
        return datetime.now(self.settings.timezone)

    def question(self, text: str, speaker: str = "", images: Sequence[str] = ()) -> Question:
        return Question(dated(self.secrets.mask_known(text), self.now(), speaker), tuple(images))

    def specs(self, context: Context) -> list[dict[str, Any]]:
        """The person's tools. The SQL ones list their databases, since small models otherwise invent names."""
        names = list(self.databases.names(context))
        tools = self.toolbox.offered(context.person).values()
        return [tool.spec_with("database", names) if tool.for_analysts and names else tool.spec for tool in tools]

    def loop(
        self, history: History, model: Model, tools: Tools, context: Context, emit: Emit, notes: Sequence[str] = ()
    ) -> Loop:
        files = sorted(path.name for path in context.uploads.glob("text/*")) if context.uploads else []
        system = system_prompt(self.databases.names(context), files, notes)
        limits = Limits(self.settings.max_rounds, self.settings.turn_timeout, self.settings.llm_context_tokens)
        return Loop(history, model, tools, system, limits, emit)

    def typed_call(self, command: str, text: str) -> Call:
        """The call that /sql or /run stands for. `/sql @name …` picks a database."""
        if command == "run":
            return direct_call("run_command", command=untype_command(text))
        first, *rest = text.split(maxsplit=1)
        if first.startswith("@") and rest:
            return direct_call("query_db", sql=untype_sql(rest[0]), database=first[1:])
        return direct_call("query_db", sql=untype_sql(text))


def direct_call(tool: str, **arguments: str | None) -> Call:
    given = {name: value for name, value in arguments.items() if value is not None}
    return Call("direct", tool, json.dumps(given, ensure_ascii=False))
