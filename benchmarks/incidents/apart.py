"""Starts the run again where the staged hosts, which share this machine, can learn nothing from `ps`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

VARIABLE = "INCIDENTS_ARGUMENTS"
UNSHARE = ["unshare", "--pid", "--fork", "--mount-proc", "--propagation=private", "--kill-child=TERM"]
INIT = ["bash", Path(__file__).with_name("init.sh")]


def hidden_arguments():
    """None unless this is the second start."""
    if VARIABLE not in os.environ:
        return None
    return json.loads(os.environ.pop(VARIABLE))


def start_again(arguments):
    """With no case's name on its command line and, given the right, none of the machine's other processes in sight."""
    command = [sys.executable, "-m", __package__]
    environment = os.environ | {VARIABLE: json.dumps(arguments)}
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        print("The hosts will show this machine's other processes. As root, they would not.", flush=True)
        os.execve(sys.executable, command, environment)
    process = subprocess.Popen([*UNSHARE, *INIT, *command], env=environment)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: process.kill())  # unshare ignores the others
    sys.exit(process.wait())
