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
from bot.agent.tools import Context, Result, Tool, ToolError
from bot.agent.toolset import Finding, Toolset
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.host import Host, result_from
from bot.hosts.inventory import Inventory
from bot.hosts.several import ask_several, some
from bot.masking import Secrets
from bot.outpost.protocol import Request
from bot.settings import Settings, SetupError

if TYPE_CHECKING:
    from bot.hosts.ssh import SshHost

log = logging.getLogger(__name__)

MAX_NAMED, MAX_KINDS = 40, 8  # in the prompt


class Fleet(Toolset):
    title = "Hosts"

    def __init__(self, settings: Settings, secrets: Secrets, home: Host) -> None:
        self.home, self._settings, self._mask = home, settings, secrets.mask
        self._inventory, self._read_at = Inventory(settings.pocketops_home), 0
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
        remote = self.remote()
        named: dict[str, Host] = {self.home.name.lower(): self.home, **remote}
        groups = self._groups() | {"all": list(named)}
        names: list[str] = []
        for word in re.findall(r"[^\s,，、@＠]+", (wanted or "").lower()):
            if word not in named and word not in groups:
                nearest = difflib.get_close_matches(word, [*named, *groups], 12, 0)
                raise ToolError(f"there is no host or group {clip(word, 80)}. The nearest: {', '.join(nearest)}.")
            names += [word] if word in named else groups[word]
        return [named[name] for name in dict.fromkeys(names)] or [self.home]

    def name_of(self, label: str) -> str | None:
        """The one host that a label such as 10.0.0.5:9100, web1.internal or https://web1/health is about."""
        address = re.sub(r"^\w+://|/.*", "", label.strip().lower())
        address = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", address).rstrip(".")
        known = {self.home.name: [self.home.name]} | {name: [name] for name in self.remote()}
        aliases = {name: host.entry.addresses for name, host in self._remote.items()}
        short = address if re.fullmatch(r"[\d.]+", address) else address.partition(".")[0]
        for word, table in ((address, known), (address, aliases), (short, known), (short, aliases)):
            if found := [name for name, words in table.items() if word in map(str.lower, words)]:
                return found[0] if len(found) == 1 else None
        return None

    async def ask(self, wanted: str | None, request: Request, context: Context) -> Result:
        if request.kind == "probe":
            self.require_showable(request.text)
        if len(hosts := self.select(wanted)) == 1:
            return await result_from(hosts[0], request, context)
        return await ask_several(hosts, request, context, self._mask)

    def require_showable(self, target: str) -> None:
        """An approval is masked, and must show the whole address."""
        if target.strip() not in self._settings.probe_targets and self._mask(target) != target:
            raise ToolError("a probe sends no credentials. Leave out what looks like a password, token or key.")

    def listing(self, language: str) -> str:
        lines = [f"{self.home.name} · {say(language, 'host_home')}"]
        for name, host in self.remote().items():
            lines.append(" · ".join([name, *host.entry.groups, say(language, f"host_{host.state}")]))
        return "\n".join([*lines, "", say(language, "hosts_hint" if self._remote else "hosts_none")])

    def offer(self, tool: Tool) -> Tool:
        """With only one machine, `host` is not worth its tokens."""
        if self._remote:
            return tool
        properties = {name: value for name, value in tool.parameters["properties"].items() if name != "host"}
        return replace(tool, parameters=tool.parameters | {"properties": properties})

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
        if groups := [f"{name} ({some(members, 4)})" for name, members in self._groups().items()]:
            lines.append(f"Groups: {some(groups, MAX_NAMED // 2)}")
        kinds = defaultdict(list)
        for name, host in self._remote.items():
            actions = f"; actions: {clip('; '.join(host.entry.actions), 500)}" if host.entry.actions else ""
            kinds[f"reads {clip(', '.join(host.entry.roots), 200)}{actions}"].append(name)
        commonest = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        lines += [f"{some(kinds[kind], 6)}: {kind}" for kind in commonest[:MAX_KINDS]]
        return "\n".join(lines + ["Other hosts differ; a refusal names what they allow."] * (len(kinds) > MAX_KINDS))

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
        if (changed := self._inventory.changed()) == self._read_at:
            return
        from bot.hosts.ssh import SshHost

        self._read_at, entries = changed, self._inventory.read()
        kept = {name: host for name, host in self._remote.items() if host.entry == entries.get(name)}
        for name in self._remote.keys() - kept:
            background.spawn(self._remote[name].close())
        self._remote = {name: kept.get(name) or SshHost(entry, self._settings) for name, entry in entries.items()}
