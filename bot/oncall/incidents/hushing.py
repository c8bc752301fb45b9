"""Which alerts a silence covers. No I/O."""

import re
from collections.abc import Sequence

from bot.oncall.incidents.grouping import bare_host, host_labels
from bot.store import duty
from bot.store.chats import address
from bot.store.duty import Silence
from bot.store.incidents import Member

_NUMERIC = re.compile(r"[\d.]+")


class Hush:
    """The silences that hold in one chat now."""

    def __init__(self, silences: Sequence[Silence], chat: str, now: float) -> None:
        self.checksum = duty.checksum(silences)
        self._by_member: dict[str, float] = {}
        self._by_name: dict[str, float] = {}
        self._by_host: dict[str, float] = {}
        chat_id, _ = address(chat)
        for silence in sorted(silences, key=lambda silence: silence.until):  # so that the longest wins
            if silence.until <= now or silence.scope not in (0, chat_id):
                continue
            if silence.members:
                self._by_member.update(dict.fromkeys(silence.members, silence.until))
            else:
                self._by_name[silence.what.casefold()] = silence.until
                self._by_host.update(dict.fromkeys([silence.what.lower(), *silence.hosts], silence.until))

    def until(self, member: Member) -> float:
        """When the last silence that covers it ends; 0 if none does."""
        ends = [self._by_member.get(member.key, 0)]
        if self._by_name:
            ends += [self._by_name.get(name.casefold(), 0) for name in (member.alert.name, member.alert.rule)]
            ends += [self._by_host.get(host, 0) for host in _names_of_hosts(member)]
        return max(ends)


def _names_of_hosts(member: Member) -> list[str]:
    """web1.internal is also web1, but 10.0.0.5 is not 10."""
    names = [*member.hosts, *map(bare_host, host_labels(member.alert))]
    short = [name.partition(".")[0] for name in names if not _NUMERIC.fullmatch(name)]
    return [name for name in [*names, *short] if name]
