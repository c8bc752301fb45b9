"""What an outpost says of itself, to the model and to the owner."""

import os
from collections.abc import Sequence
from functools import partial

from bot.outpost import disk, installed
from bot.outpost.actions import Action, spell
from bot.outpost.config import Config
from bot.outpost.policy import Policy
from bot.sandbox import seccomp

ROOTS_CHARS = 200
ROOT_SECONDS = 2
ACTIONS = (
    "Actions change a host. Send one alone as the command, exactly, with any {…} filled in: the user is asked to "
    "approve, then it runs and you get its output."
)
NO_LANDLOCK = (
    "This system has no Landlock (Linux 5.13 or later, with it switched on), so the kernel does not limit which files "
    "commands and queries open. The allowlist still applies, and only simple awk and ps run."
)


def details(config: Config, policy: Policy, actions: Sequence[Action]) -> str:
    """For the tool's description."""
    roots = ", ".join(config.roots)
    if len(roots) > ROOTS_CHARS:
        roots = roots[: ROOTS_CHARS - 1] + "…"
    text = (
        f"Programs: {_programs(policy)}. Names and sizes can be listed anywhere; content can be read under {roots} "
        "(the first is the working folder), and in /etc/os-release, /proc/meminfo and the like."
    )
    if installed.in_container():
        text += " The bot's own machine is a container: there you see it, not its host. Say so."
    if actions:
        listed = "; ".join(spell(action.template) for action in actions)
        text += f" {ACTIONS} Here: {listed}"
    return text


def _programs(policy: Policy) -> str:
    """Each once, as in git status/log."""
    forms: dict[str, list[str]] = {}
    for name in policy.available():
        program, _, form = name.partition(" ")
        forms.setdefault(program, []).append(form)
    return ", ".join(program if "" in each else f"{program} {'/'.join(each)}" for program, each in forms.items())


def confinement(landlock: int) -> str:
    layers = ["allowlist"]
    if landlock:
        layers.append(f"Landlock ABI {landlock}")
    if seccomp.available():
        layers.append("seccomp")
    layers.append("resource limits")
    if not landlock:
        return ", ".join(layers) + "; no Landlock"
    return ", ".join(layers)


async def notices(config: Config, actions: Sequence[Action], landlock: int) -> list[str]:
    found = []
    if not landlock:
        found.append(NO_LANDLOCK)
    for root in config.roots:
        try:
            fault = await disk.in_thread(partial(_fault_of_root, root), ROOT_SECONDS)
        except disk.Hung:
            fault = "does not answer"
        if fault:
            found.append(f"{config.roots_setting} names {root}, which {fault}.")
    return found + await disk.in_thread(partial(_about_the_system, config, actions), config.timeout)


def _fault_of_root(root: str) -> str:
    disk.approach(root)
    if not os.path.exists(root):
        return "does not exist"
    if not os.access(root, os.R_OK):
        return "this user may not read"
    return ""


def _about_the_system(config: Config, actions: Sequence[Action]) -> list[str]:
    found = []
    if installed.in_container():
        found.append("Commands run in a container, and see only what its host shares.")
    for program in dict.fromkeys(action.template[0] for action in actions):
        if not installed.path_of(program):
            found.append(f"{config.actions_setting} names {program}, which is not installed in a system folder.")
    return found
