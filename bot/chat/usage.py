"""/usage: tokens, and what they cost."""

from datetime import datetime

from bot.agent.messages import Usage
from bot.chat.exchange import Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.settings import Settings
from bot.store import ledger
from bot.store.connection import Store

PRICED_TOKENS = 1_000_000


class UsageReport(Feature):
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self.commands = {"usage": self._show}

    async def _show(self, exchange: Exchange) -> None:
        today = datetime.now(self._settings.timezone).date()
        spent = await ledger.usage(self._store, exchange.chat.key, exchange.person.id, today)
        blocks = [
            self._worded(exchange, exchange.words("span_turn"), spent.turn),
            self._worded(exchange, exchange.words("span_today"), spent.today),
            self._worded(exchange, exchange.words("span_chat"), spent.chat),
        ]
        if budget := self._settings.daily_token_budget:
            blocks.append(Text(exchange.words("budget", budget=budget)))
        exchange.show(*blocks)

    def _worded(self, exchange: Exchange, span: str, used: Usage) -> Text:
        text = exchange.words("tokens", span=span, input=used.input, cached=used.cached, output=used.output)
        if self._settings.llm_prices:
            input_price, cached_price, output_price = self._settings.llm_prices
            cost = (used.input - used.cached) * input_price + used.cached * cached_price + used.output * output_price
            text += exchange.words("cost", cost=cost / PRICED_TOKENS)
        return Text(text)
