"""/audit: the latest entries of the audit log."""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.store import ledger
from bot.store.chats import is_group
from bot.store.connection import Store
from bot.store.ledger import AuditEntry

USUAL_COUNT = 20


class AuditLog(Feature):
    for_owner = ("audit",)

    def __init__(self, store: Store, timezone: ZoneInfo) -> None:
        self._store = store
        self._timezone = timezone
        self.commands = {"audit": self._show}

    async def _show(self, exchange: Exchange) -> None:
        exchange.require_owner_in_private()
        count = exchange.incoming.text or str(USUAL_COUNT)
        if not count.isdecimal() or not 0 < int(count) <= ledger.KEPT_ENTRIES:
            raise Declined(exchange.words("usage_audit", limit=ledger.KEPT_ENTRIES))
        entries = await ledger.audit_entries(self._store, int(count))
        exchange.require(bool(entries), "audit_empty")
        exchange.show(Text("\n\n".join(self._worded(entry, exchange) for entry in entries)))

    def _worded(self, entry: AuditEntry, exchange: Exchange) -> str:
        at = datetime.fromtimestamp(entry.at, self._timezone)
        where = f" @ {entry.chat}" if is_group(entry.chat) else ""
        deed = exchange.words(f"did_{entry.verb}")
        what = " ".join(entry.what.split())  # on one line, so that it cannot pass for another entry
        return f"{at:%m-%d %H:%M:%S} {entry.name} ({entry.person}){where}\n{deed}: {what}"
