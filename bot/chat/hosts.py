"""/hosts: what is known of each host. It contacts none, so a dead one cannot hold it up."""

from bot.chat.exchange import Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.hosts.fleet import Fleet


class HostList(Feature):
    for_operators = ("hosts",)

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.commands = {"hosts": self._show}

    async def _show(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        exchange.show(Text(self._fleet.listing(exchange.incoming.language)))
