"""What a child does once it is forked: reads its request, confines itself, and then runs a program or a function."""

import glob
import importlib
import json
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any, NoReturn

from bot.sandbox import CHANNEL, send
from bot.sandbox.confine import confine
from bot.sandbox.landlock import EXECUTE, READ, READ_FILE, WRITE_FILE, rules_for

SYSTEM = "/usr/lib /usr/lib64 /lib /lib64 /etc/ld.so.cache /etc/localtime /usr/share/zoneinfo /dev/urandom"
MACHINE = "/proc/self /proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu /sys/fs/cgroup"
NETWORK = (
    "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services /etc/passwd "
    "/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf "
    "/etc/pki/ca-trust /etc/crypto-policies /usr/share/crypto-policies /usr/share/ca-certificates "
    "/usr/local/share/ca-certificates"
)


class StandingRules:
    """What every child may open. The launcher opens these once, and its children inherit them."""

    def __init__(self) -> None:
        system = list(rules_for(_real_paths(SYSTEM.split()), READ))
        system += rules_for(["/dev/null"], READ_FILE | WRITE_FILE)
        python = [os.path.dirname(os.__file__), f"{sys.base_prefix}/lib", *sys.modules["bot"].__path__]
        python += [path for path in sys.path if path.endswith(("-packages", "lib-dynload"))]
        loaders = _real_paths(glob.glob("/lib*/ld-*.so*"))
        self.for_functions = [*system, *rules_for(python, READ)]
        self.for_programs = [*system, *rules_for(loaders, EXECUTE)]


def _real_paths(paths: Iterable[str]) -> set[str]:
    return {os.path.realpath(path) for path in paths}


def answer(rules: StandingRules, launcher_pid: int) -> None:
    """Sends a result or an error on the channel. A program that starts sends neither."""
    with open(CHANNEL, "rb", closefd=False) as channel:
        request = json.loads(channel.readline())
    if os.getppid() != launcher_pid:  # the launcher has died, so nobody would end this child
        return
    try:
        if "program" in request:
            _execute(request, rules)
        send("result", _call(request, rules))
    except MemoryError:
        send("error", f"out of memory (limit {request['sandbox']['memory_mb']} MB)")


def _execute(request: dict[str, Any], rules: StandingRules) -> NoReturn:
    os.chdir(request["folder"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that
    confine(request["sandbox"], rules.for_programs, request["timeout"])
    os.execve(request["program"], request["argv"], request["environment"])


def _call(request: dict[str, Any], rules: StandingRules) -> Any:
    paths = MACHINE.split()
    if request["sandbox"]["network"]:
        paths += NETWORK.split()
    confine(request["sandbox"], [*rules.for_functions, *rules_for(paths, READ)], request["timeout"])
    module, _, name = request["function"].partition(":")
    function = getattr(importlib.import_module(module), name)
    return function(**request["arguments"])
