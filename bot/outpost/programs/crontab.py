"""crontab -l. The program needs a privilege that a confined child cannot gain, so its file is read instead."""

import os
import pwd

from bot.outpost.invocation import Invocation
from bot.outpost.steps import Stage, printing

SPOOLS = ("/var/spool/cron/crontabs", "/var/spool/cron/tabs", "/var/spool/cron")


def plan(call: Invocation) -> Stage:
    named = call.options.values("-u")
    user = named[-1] if named else _own_name()
    spool = next((folder for folder in SPOOLS if os.path.isdir(folder)), SPOOLS[0])
    path = os.path.join(spool, user)
    try:
        os.lstat(path)
    except FileNotFoundError:
        call.around.files.notes.append(f"no crontab for {user}")
        return Stage([[printing([])]])
    except PermissionError:  # cat will say so
        pass
    return Stage([[call.step(["cat", path])]])


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
