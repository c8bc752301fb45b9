"""`pocketops hosts`: adds, lists, updates and removes the hosts that are reached over SSH."""

import argparse
import asyncio
import os
import re
import time
from collections.abc import Iterable, Sequence

from bot.agent.toolset import Finding
from bot.cli.asking import agrees, show
from bot.hosts.enrolment import Enrolment, python_of, release
from bot.hosts.inventory import EnrolledHost, Inventory
from bot.hosts.login import HostSurvey, Login, route
from bot.hosts.trial import examine, try_host
from bot.outpost.actions import read_action
from bot.settings import Settings, SetupError

MAX_ADDRESSES = 20


def manage(arguments: argparse.Namespace, settings: Settings) -> int:
    entries = Inventory(settings.pocketops_home).read()
    if arguments.verb == "add":
        return _add(_described(arguments, entries, settings), arguments.yes, settings)
    if arguments.verb in (None, "list"):
        if not entries:
            print("No hosts yet. Add one: pocketops hosts add web1 admin@web1 --root /var/log")
        return show(asyncio.run(examine(list(entries.values()), settings)))
    name = arguments.name.lower()
    if arguments.verb == "update" and name == "all":
        return int(bool(update(entries.values(), settings)))
    if name not in entries:
        raise SetupError(f"There is no host {name}. Known: {', '.join(entries) or 'none'}.")
    if arguments.verb == "remove":
        return _remove(entries[name], settings)
    return int(bool(update([entries[name]], settings)))


def update(entries: Iterable[EnrolledHost], settings: Settings) -> list[str]:
    """Returns the names of those that failed."""
    failed = []
    for entry in entries:
        try:
            logins = route(entry.destination, entry.ssh_config)
            _install(entry, logins, _surveys(logins), settings)
        except SetupError as error:
            show([("FAIL", f"{entry.name}: {error}")])
            failed.append(entry.name)
    return failed


def _described(arguments: argparse.Namespace, entries: dict[str, EnrolledHost], settings: Settings) -> EnrolledHost:
    name = arguments.name.lower()
    groups = _listed([each.lower() for each in arguments.group])
    _check_names(name, groups, entries, settings)
    roots = _listed(arguments.root or ["/var/log"])
    for root in roots:
        if not os.path.isabs(root):
            raise SetupError(f"--root {root}: give the folder's absolute path on the host.")
    for action in arguments.action:
        try:
            read_action(action)
        except ValueError as error:
            raise SetupError(f"--action {error}") from None
    entry = EnrolledHost(
        name=name,
        destination=arguments.destination,
        roots=list(map(os.path.normpath, roots)),
        actions=arguments.action,
        groups=groups,
    )
    if arguments.ssh_config:
        entry.ssh_config = os.path.abspath(os.path.expanduser(arguments.ssh_config))
    return entry


def _check_names(name: str, groups: list[str], entries: dict[str, EnrolledHost], settings: Settings) -> None:
    for word in (name, *groups):
        if word == "all" or not re.fullmatch(r"\w[\w.-]{0,62}", word):
            raise SetupError(
                f"{word!r} cannot name a host or a group. Use up to 63 letters, digits and _.-, not `all`."
            )
    home = (settings.command_host or settings.host_name).lower()
    if home in (name, *groups):
        raise SetupError(f"{home} is the name of the bot's own machine. Choose another, or change HOST_NAME.")
    other_groups = {group for entry in entries.values() if entry.name != name for group in entry.groups}
    if both := {*groups, *other_groups} & {name, *entries}:
        raise SetupError(f"{min(both)} would name both a host and a group.")


def _listed(values: list[str]) -> list[str]:
    parts = [part.strip() for value in values for part in re.split("[,，]", value)]
    return list(dict.fromkeys(filter(None, parts)))


def _surveys(logins: Sequence[Login]) -> list[HostSurvey]:
    return [login.survey() for login in logins]


def _add(entry: EnrolledHost, agreed: bool, settings: Settings) -> int:
    logins = route(entry.destination, entry.ssh_config)
    surveys = _surveys(logins)
    python = python_of(surveys[-1], entry.name)
    if found := [folder for folder in surveys[-1].folders if folder not in entry.roots]:
        print(f"{entry.name} has configuration in {', '.join(found)}. Each can be a --root.")
        if not agreed and agrees("Let commands read these too? What they read goes to the model's provider."):
            entry.roots += found
    inventory = Inventory(settings.pocketops_home)
    *jumps, login = logins
    print(f"""On {login}, this will:
  copy the outpost and its settings into {surveys[-1].home}/.pocketops, to be run by {python}
  add a key to the account's authorized_keys that can run the outpost and nothing else
  pin the host key {login.handshake.fingerprint}, and keep it and the private key here in {inventory.folder(entry.name)}
  let commands read: {", ".join(entry.roots)}
  allow these actions, each after a tap: {"; ".join(entry.actions) or "none"}""")
    for jump in jumps:
        print(f"On {jump}, it will add a key that can only pass on towards {entry.name}.")
    if proxy := logins[0].proxy_command:
        print(f"The bot will run your ProxyCommand as its own user, with no agent: {proxy}")
    old = inventory.read().get(entry.name)
    if old and old.destination != entry.destination:
        print(f"{entry.name} was {old.destination}. If that is another machine, `hosts remove` it first.")
    if not agreed and not agrees("Go on?"):
        raise SetupError("Nothing was changed.")
    _install(entry, logins, surveys, settings)
    return 0


def _install(entry: EnrolledHost, logins: list[Login], surveys: list[HostSurvey], settings: Settings) -> None:
    """Either the host runs a command at the end, or every key that this added is gone again."""
    inventory = Inventory(settings.pocketops_home)
    is_known = entry.name in inventory.read()
    entry.addresses = list(dict.fromkeys([logins[-1].options["hostname"], *surveys[-1].addresses[:MAX_ADDRESSES]]))
    entry.via = logins[0].options["hostname"] if len(logins) > 1 else ""
    entry.release = release(settings)
    entry.installed = time.time()
    enrolment = Enrolment(inventory.folder(entry.name), logins, surveys)
    try:
        enrolment.install(entry, settings)
        trial = asyncio.run(try_host(entry, settings, entry.release))
        if not trial.runs_commands:
            raise SetupError(trial.findings[0][1])
    except BaseException:  # Ctrl-C too
        for login in enrolment.undo():
            print(f"The key could not be taken off {login}. Delete its line, {enrolment.tag}, from authorized_keys.")
        if not is_known:
            inventory.forget(entry.name)
            print(f"{entry.name} was not added, and its key is deleted.", flush=True)
        elif enrolment.was_enrolled:
            inventory.save(entry)
        raise
    inventory.save(entry)
    if show(trial.findings):
        print(f"{entry.name} is set up. Mend what failed above, then check it with `pocketops hosts list`.")


def _remove(entry: EnrolledHost, settings: Settings) -> int:
    inventory = Inventory(settings.pocketops_home)
    finding: Finding = "ok", f"the outpost and the bot's key are gone from {entry.name}."
    try:
        logins = route(entry.destination, entry.ssh_config)
        Enrolment(inventory.folder(entry.name), logins, _surveys(logins)).uninstall()
    except SetupError as error:
        left = f"Delete ~/.pocketops/pocketops-{entry.name}-* there, and that line of ~/.ssh/authorized_keys."
        finding = "FAIL", f"{error}\n      {left}"
    inventory.forget(entry.name)
    return show([finding, ("ok", f"{entry.name} is forgotten here, and its private key is deleted.")])
