"""All the hosts by name. Those that are added, updated or removed while the bot runs are noticed at the next use."""

import asyncio
import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bot import background
from bot.agent.tools import Context, Result, Standing, Tool, ToolError
from bot.agent.toolset import Finding, Toolset
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.host import Host, ask_one, require_approved_hosts
from bot.hosts.inventory import Inventory
from bot.hosts.several import ask_several, some
from bot.masking import Secrets
from bot.outpost.about import ACTIONS
from bot.outpost.protocol import Request
from bot.settings import Settings, SetupError

if TYPE_CHECKING:
    from bot.hosts.ssh import SshHost

log = logging.getLogger(__name__)

MAX_NAMED = 40  # hosts in the prompt
FEW_HOSTS = 6  # of so few, each is a peer of every other
MAX_KINDS = 8  # lines in the prompt on what hosts allow


class Fleet(Toolset):
    title = "Hosts"

    def __init__(self, settings: Settings, secrets: Secrets, home: Host) -> None:
        self.home = home
        self._settings = settings
        self._mask = secrets.mask
        self._inventory = Inventory(settings.pocketops_home)
        self._read_at = 0
        self._remote: dict[str, SshHost] = {}
        self._reload()

    def remote(self) -> "dict[str, SshHost]":
        try:
            self._reload()
        except SetupError as error:
            log.warning("%s", error)
        return self._remote

    def select(self, wanted: str | None) -> list[Host]:
        """From a name, a group, `all`, or several with commas. With none, the bot's own machine."""
        named: dict[str, Host] = {self.home.name.lower(): self.home, **self.remote()}
        groups = self._groups() | {"all": list(named)}
        names: list[str] = []
        for word in re.findall(r"[^\s,，、@＠]+", (wanted or "").lower()):
            if word in named:
                names.append(word)
            elif word in groups:
                names += groups[word]
            else:
                nearest = difflib.get_close_matches(word, [*named, *groups], 12, 0)
                raise ToolError(f"there is no host or group {clip(word, 80)}. The nearest: {', '.join(nearest)}.")
        return [named[name] for name in dict.fromkeys(names)] or [self.home]

    def name_of(self, label: str) -> str | None:
        """The one host that a label such as 10.0.0.5:9100, web1.internal or https://web1/health is about."""
        address = _address_in(label)
        words = [address]
        if not re.fullmatch(r"[\d.]+", address):
            words.append(address.partition(".")[0])
        remote = self.remote()
        for word in words:
            found = [name for name in (self.home.name, *remote) if name.lower() == word]
            if not found:
                found = [name for name, host in remote.items() if word in map(str.lower, host.entry.addresses)]
            if found:
                return found[0] if len(found) == 1 else None
        return None

    def peers_of(self, names: Sequence[str]) -> list[str]:
        """The others in their groups, the smallest group first. In a small fleet, all the others."""
        groups = [members for members in self._groups().values() if set(members) & set(names)]
        peers = [name for members in sorted(groups, key=len) for name in members]
        if len(self.remote()) < FEW_HOSTS:
            peers += [*self._remote, self.home.name]
        return [name for name in dict.fromkeys(peers) if name not in names]

    async def ask(self, wanted: str | None, request: Request, context: Context) -> Result:
        """For tools only. Everything else reaches a host through the toolbox."""
        if request.kind == "probe":
            request = replace(request, may_probe=self._may_probe(request.text.strip(), context))
        hosts = self.select(wanted)
        require_approved_hosts(hosts, request, context)
        if len(hosts) == 1:
            return await ask_one(hosts[0], request, context)
        return await ask_several(hosts, request, context, self._mask)

    def _may_probe(self, target: str, context: Context) -> bool:
        if target in self._settings.probe_targets or context.grant == Standing(target):
            return True
        if self._mask(target) != target:  # a card is masked, and must show the whole address
            raise ToolError("a probe sends no credentials. Leave out what looks like a password, token or key.")
        return context.approval is not None

    def listing(self, language: str) -> str:
        states = {
            "unused": say(language, "host_unused"),
            "connected": say(language, "host_connected"),
            "lost": say(language, "host_lost"),
        }
        lines = [f"{self.home.name} · {say(language, 'host_home')}"]
        for name, host in self.remote().items():
            lines.append(" · ".join([name, *host.entry.groups, states[host.state]]))
        hint = say(language, "hosts_hint") if self._remote else say(language, "hosts_none")
        return "\n".join([*lines, "", hint])

    def offer(self, tool: Tool) -> Tool:
        """With only one machine, `host` is not worth its tokens."""
        return tool if self._remote else tool.without("host")

    def example(self, context: Context) -> str:
        return "example_hosts" if context.person.operates and self.remote() else ""

    async def prompt(self, context: Context) -> str:
        if not context.person.operates or not self.remote():
            return ""
        lines = [
            f"Hosts: {some(list(self._remote), MAX_NAMED)}. `host` takes a name, a group, all, or several with commas; "
            f"ask several in one call, but send an action to one. Without it, {self.home.name} is used: the folders "
            "and actions in run_command's description are its own."
        ]
        groups = [f"{name} ({some(members, 4)})" for name, members in self._groups().items()]
        if groups:
            lines.append(f"Groups: {some(groups, MAX_NAMED // 2)}")
        lines += self._what_they_allow()
        if any(host.entry.actions for host in self._remote.values()):
            lines.append(ACTIONS)
        return "\n".join(lines)

    def _what_they_allow(self) -> list[str]:
        """Alike hosts share a line, and the commonest kinds come first."""
        kinds = defaultdict(list)
        for name, host in self._remote.items():
            kind = f"reads {clip(', '.join(host.entry.roots), 200)}"
            if host.entry.actions:
                kind += f"; actions: {clip('; '.join(host.entry.actions), 500)}"
            kinds[kind].append(name)
        commonest = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        lines = [f"{some(kinds[kind], 6)}: {kind}" for kind in commonest[:MAX_KINDS]]
        if len(kinds) > MAX_KINDS:
            lines.append("Other hosts differ; a refusal names what they allow.")
        return lines

    async def stop(self) -> None:
        await asyncio.gather(*(host.close() for host in self._remote.values()))

    async def check(self) -> list[Finding]:
        if not self._remote:
            return []
        from bot.hosts.trial import examine

        return await examine([host.entry for host in self._remote.values()], self._settings)

    def _groups(self) -> dict[str, Sequence[str]]:
        entries = [host.entry for host in self._remote.values()]
        names = sorted({group for entry in entries for group in entry.groups})
        return {group: [entry.name for entry in entries if group in entry.groups] for group in names}

    def _reload(self) -> None:
        changed = self._inventory.changed()
        if changed == self._read_at:
            return
        from bot.hosts.ssh import SshHost

        entries = self._inventory.read()
        self._read_at = changed
        kept = {name: host for name, host in self._remote.items() if host.entry == entries.get(name)}
        for name in self._remote.keys() - kept:
            background.spawn(self._remote[name].retire())
        self._remote = {name: kept.get(name) or SshHost(entry, self._settings) for name, entry in entries.items()}


def _address_in(label: str) -> str:
    """Without a scheme, a path, a port or the brackets of IPv6."""
    address = re.sub(r"^\w+://|/.*", "", label.strip().lower())
    address = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", address)
    return address.rstrip(".")
