"""`pocketops hosts`: adds, lists, updates and removes the hosts that are reached over SSH."""

import argparse
import asyncio
import os
import re
import time

from bot.agent.toolset import Finding
from bot.hosts import enrolment
from bot.hosts.enrolment import Enrolment
from bot.hosts.inventory import Entry, Inventory
from bot.hosts.login import Login, route
from bot.hosts.trial import examine
from bot.outpost.actions import read_action
from bot.settings import Settings, SetupError


def manage(arguments: argparse.Namespace, settings: Settings) -> int:
    inventory = Inventory(settings.pocketops_home)
    entries = inventory.read()
    if arguments.verb == "add":
        return _add(_entry(arguments, entries, settings), arguments.yes, inventory, settings)
    if arguments.verb in (None, "list"):
        if not entries:
            print("No hosts yet. Add one: pocketops hosts add web1 admin@web1 --root /var/log")
        return _show(asyncio.run(examine(list(entries.values()), settings)))
    name = arguments.name.lower()
    if name not in entries and (name, arguments.verb) != ("all", "update"):
        raise SetupError(f"There is no host {name}. Known: {', '.join(entries) or 'none'}.")
    if arguments.verb == "remove":
        return _remove(entries[name], inventory)
    failed = 0
    for entry in entries.values() if name == "all" else [entries[name]]:
        try:
            logins = route(entry.destination, entry.ssh_config)
            failed |= _install(entry, logins, logins[-1].survey(), inventory, settings)
        except SetupError as error:
            failed |= _show([("FAIL", f"{entry.name}: {error}")])
    return failed


def _entry(arguments: argparse.Namespace, entries: dict[str, Entry], settings: Settings) -> Entry:
    name = arguments.name.lower()
    groups, roots = _listed([each.lower() for each in arguments.group]), _listed(arguments.root or ["/var/log"])
    for word in (name, *groups):
        if word == "all" or not re.fullmatch(r"\w[\w.-]{0,62}", word):
            raise SetupError(
                f"{word!r} cannot name a host or a group. Use up to 63 letters, digits and _.-, not `all`."
            )
    if (home := (settings.command_host or settings.host_name).lower()) in (name, *groups):
        raise SetupError(f"{home} is the name of the bot's own machine. Choose another, or change HOST_NAME.")
    all_groups = {*groups, *(group for entry in entries.values() if entry.name != name for group in entry.groups)}
    if both := all_groups & {name, *entries}:
        raise SetupError(f"{min(both)} would name both a host and a group.")
    if relative := [root for root in roots if not os.path.isabs(root)]:
        raise SetupError(f"--root {relative[0]}: give the folder's absolute path on the host.")
    for action in arguments.action:
        try:
            read_action(action)
        except ValueError as error:
            raise SetupError(f"--action {error}") from None
    return Entry(
        name=name,
        destination=arguments.destination,
        ssh_config=arguments.ssh_config and os.path.abspath(os.path.expanduser(arguments.ssh_config)),
        roots=list(map(os.path.normpath, roots)),
        actions=arguments.action,
        groups=groups,
    )


def _listed(values: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (part.strip() for value in values for part in re.split("[,，]", value)))))


def _add(entry: Entry, agreed: bool, inventory: Inventory, settings: Settings) -> int:
    *jumps, login = logins = route(entry.destination, entry.ssh_config)
    facts = login.survey()
    python = enrolment.python_of(facts, entry.name)
    if found := [folder for folder in facts["folder"] if folder not in entry.roots]:
        print(f"{entry.name} has configuration in {', '.join(found)}. Each can be a --root.")
        if not agreed and _agrees("Let commands read these too? What they read goes to the model's provider."):
            entry.roots += found
    print(f"""On {login}, this will:
  copy the outpost and its settings into {facts["home"][0]}/.pocketops, to be run by {python}
  add a key to ~/.ssh/authorized_keys that can run the outpost and nothing else
  pin the host key {login.fingerprint}, and keep it and the private key here in {inventory.folder(entry.name)}
  let commands read: {", ".join(entry.roots)}
  allow these actions, each after a tap: {"; ".join(entry.actions) or "none"}""")
    for jump in jumps:
        print(f"On {jump}, it will add a key that can only pass on towards {entry.name}.")
    if proxy := logins[0].options.get("proxycommand"):
        print(f"The bot will run your ProxyCommand as its own user, with no agent: {proxy}")
    if (old := inventory.read().get(entry.name)) and old.destination != entry.destination:
        print(f"{entry.name} was {old.destination}. If that is another machine, `hosts remove` it first.")
    if not agreed and not _agrees("Go on?"):
        raise SetupError("Nothing was changed.")
    return _install(entry, logins, facts, inventory, settings)


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise SetupError("\nNothing was changed. With no terminal, pass --yes.") from None


def _install(
    entry: Entry, logins: list[Login], facts: dict[str, list[str]], inventory: Inventory, settings: Settings
) -> int:
    entry.addresses = list(dict.fromkeys([logins[-1].options["hostname"], *facts["address"][:20]]))
    entry.via = logins[0].options["hostname"] if logins[1:] else ""
    entry.release, entry.installed = enrolment.release(settings), time.time()
    enrolling = Enrolment(inventory.folder(entry.name), logins)
    enrolling.install(entry, facts, settings)
    try:
        enrolling.pin()
    except SetupError as error:
        raise SetupError(f"{error}\nTry again, or undo it with `pocketops hosts remove {entry.name}`.") from None
    finally:
        inventory.save(entry)
    return _show(asyncio.run(examine([entry], settings)))


def _remove(entry: Entry, inventory: Inventory) -> int:
    try:
        Enrolment(inventory.folder(entry.name), route(entry.destination, entry.ssh_config)).uninstall()
    except SetupError as error:
        left = f"Delete ~/.pocketops/pocketops-{entry.name}-* there, and that line of ~/.ssh/authorized_keys."
        finding: Finding = "FAIL", f"{error}\n      {left}"
    else:
        finding = "ok", f"the outpost and the bot's key are gone from {entry.name}."
    inventory.forget(entry.name)
    return _show([finding, ("ok", f"{entry.name} is forgotten here, and its private key is deleted.")])


def _show(findings: list[Finding]) -> int:
    for verdict, text in findings:
        print(f"{verdict:<4}  {text}", flush=True)
    return int(any(verdict == "FAIL" for verdict, _ in findings))
