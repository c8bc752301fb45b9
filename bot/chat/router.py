"""The way from an admitted update to the command or button that it means, and /help, which lists the commands."""

from collections.abc import Sequence
from dataclasses import replace

from bot.agent.tools import Context, Person
from bot.assistant.toolbox import Toolbox
from bot.chat.exchange import Declined, Exchange, Incoming
from bot.chat.feature import Command, Feature, menu_text
from bot.display.blocks import Text

_TAKEN_IN_A_CROWD = ("ask", "sql", "run", "stop", "reset")


class Router:
    def __init__(self, features: Sequence[Feature], toolbox: Toolbox, is_demo: bool) -> None:
        self._features = features
        self._toolbox = toolbox
        self._is_demo = is_demo
        commands = {name: run for feature in features for name, run in feature.commands.items()}
        self.menu = [*commands, "help"]
        self._commands = commands | {"help": self._help, "start": self._help}
        self._taps = {verb: run for feature in features for verb, run in feature.taps.items()}

    async def dispatch(self, exchange: Exchange) -> None:
        self._continue_paste(exchange)
        try:
            await self._dispatch(exchange)
        except Declined as refusal:
            if exchange.incoming.tap:
                exchange.toast = str(refusal)
            else:
                exchange.show(Text(str(refusal)))

    def _continue_paste(self, exchange: Exchange) -> None:
        """A later part names no command, though it may begin with a path."""
        incoming = exchange.incoming
        paste = exchange.awaited_paste
        if not paste or incoming.tap or self._command(incoming):
            return
        text = f"/{incoming.command} {incoming.text}" if incoming.command else incoming.text
        if text and (not incoming.media or incoming.media.quoted):
            exchange.incoming = replace(incoming, command=paste.command, text=text)
            exchange.continues = paste

    async def _dispatch(self, exchange: Exchange) -> None:
        incoming = exchange.incoming
        command = self._command(incoming)
        ask = self._commands["ask"]
        if command and exchange.crowded and incoming.verb not in _TAKEN_IN_A_CROWD:
            exchange.turned_away = True
        elif command:
            await command(exchange)
        elif not incoming.addressed:
            if exchange.held_message and not incoming.command:  # only the first part of a paste names the bot
                await ask(exchange)
        elif not incoming.command and not incoming.tap:
            await ask(exchange)
        elif incoming.text and not incoming.tap:  # "/var is full, why?" is a question
            exchange.incoming = replace(incoming, text=f"/{incoming.command} {incoming.text}")
            await ask(exchange)
        else:
            raise Declined(exchange.words("unknown_command"))

    def _command(self, incoming: Incoming) -> Command | None:
        if incoming.tap:
            return self._taps.get(incoming.verb)
        return self._commands.get(incoming.verb)

    async def _help(self, exchange: Exchange) -> None:
        person = exchange.person
        language = exchange.incoming.language
        blocks = [Text(exchange.words("help" if person.operates else "help_analyst"))]
        if examples := self._toolbox.examples(Context(person, language=language)):
            blocks.append(Text(examples))
        lines = [f"/{name} – {menu_text(language, name)}" for name in self._commands_of(person)]
        blocks.append(Text("\n".join(lines)))
        if self._is_demo:
            blocks.append(Text(exchange.words("help_demo")))
        buttons = []
        if exchange.incoming.verb == "start":
            buttons = [[button] for feature in self._features for button in await feature.offers(exchange)]
        exchange.show(*blocks, buttons=buttons)

    def _commands_of(self, person: Person) -> list[str]:
        hidden: set[str] = set()
        for feature in self._features:
            if person.role != "owner":
                hidden.update(feature.for_owner)
            if not person.operates:
                hidden.update(feature.for_operators)
        return [name for feature in self._features for name in feature.commands if name not in hidden]
