"""Preloading this turns a launcher that runs as root into an ordinary user's."""

import os

if os.getuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
