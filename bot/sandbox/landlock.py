"""Landlock: the kernel lets a child open only the files that it was granted."""

import os
import stat
import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from bot.sandbox import kernel

# From linux/landlock.h. The three system calls have the same numbers on every architecture.
CREATE_RULESET = 444
ADD_RULE = 445
RESTRICT_SELF = 446
ASK_VERSION = 1
RULE_PATH_BENEATH = 1

EXECUTE = 0x1
WRITE_FILE = 0x2
READ_FILE = 0x4
READ_DIR = 0x8
REMOVE_DIR = 0x10
REMOVE_FILE = 0x20
MAKE_DIR = 0x80
MAKE_REG = 0x100
MAKE_SYM = 0x1000
REFER = 0x2000
TRUNCATE = 0x4000
IOCTL_DEV = 0x8000
LAST_RIGHT_OF_ABI = {1: MAKE_SYM, 2: REFER, 3: TRUNCATE, 4: TRUNCATE}  # later ones have IOCTL_DEV

BIND_AND_CONNECT_TCP = 0x3
FIRST_ABI_WITH_TCP = 4
SCOPE_SIGNAL = 0x2
FIRST_ABI_WITH_SCOPES = 6

READ = READ_FILE | READ_DIR
WRITE = READ | WRITE_FILE | TRUNCATE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_REG | REFER
RIGHTS_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
RIGHTS_BY_FIELD = {"read": READ, "write": WRITE, "listable": READ_DIR, "execute": EXECUTE | READ_FILE}  # of a Sandbox


class PathRule(NamedTuple):
    fd: int
    rights: int


@cache
def abi() -> int:
    """The version of Landlock that this kernel has, or 0."""
    if not kernel.LINUX:
        return 0
    try:
        return kernel.call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION)
    except OSError:
        return 0


def rules_for(paths: Iterable[str], rights: int) -> Iterator[PathRule]:
    """Opens those of the paths that exist."""
    if not kernel.LINUX:
        return
    for path in paths:
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            continue
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            yield PathRule(fd, rights)
        else:
            yield PathRule(fd, rights & RIGHTS_OF_A_FILE)


def restrict(sandbox: dict[str, Any], standing_rules: Iterable[PathRule]) -> None:
    """Denies every right that the kernel knows, except where a rule allows it."""
    last_right = LAST_RIGHT_OF_ABI.get(abi(), IOCTL_DEV)
    known_rights = (last_right << 1) - 1  # that bit and all below it
    ruleset = _create_ruleset(known_rights, sandbox["network"])
    for rule in standing_rules:
        _add(ruleset, rule, known_rights)
    for rule in _rules_of(sandbox):
        _add(ruleset, rule, known_rights)
        os.close(rule.fd)
    kernel.call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _create_ruleset(file_rights: int, network: bool) -> int:
    network_rights = 0
    if abi() >= FIRST_ABI_WITH_TCP and not network:
        network_rights = BIND_AND_CONNECT_TCP
    scopes = SCOPE_SIGNAL if abi() >= FIRST_ABI_WITH_SCOPES else 0
    attributes = struct.pack("QQQ", file_rights, network_rights, scopes)
    return kernel.call("syscall", CREATE_RULESET, attributes, len(attributes), 0)


def _add(ruleset: int, rule: PathRule, known_rights: int) -> None:
    rights = rule.rights & known_rights
    if rights:
        kernel.call("syscall", ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights, rule.fd), 0)


def _rules_of(sandbox: dict[str, Any]) -> Iterator[PathRule]:
    for name, rights in RIGHTS_BY_FIELD.items():
        yield from rules_for(sandbox[name], rights)
    for path, device, inode in sandbox["checked"]:
        for rule in rules_for([path], READ_FILE):
            found = os.fstat(rule.fd)
            if found.st_dev == device and found.st_ino == inode:
                yield rule
            else:
                os.close(rule.fd)  # it was swapped after it was checked
