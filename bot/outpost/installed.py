"""Where programs come from: a few system folders, and never the PATH that the bot was started with."""

import os
import shutil

SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/local/sbin")


def search_path() -> str:
    return ":".join(SYSTEM_FOLDERS)


def path_of(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def real_name(name: str) -> str:
    """Of the program behind a link, as mawk may be behind awk."""
    return os.path.basename(os.path.realpath(path_of(name) or name))


def is_busybox(name: str) -> bool:
    path = path_of(name)
    busybox = path_of("busybox")
    return path is not None and busybox is not None and os.path.samefile(path, busybox)


def in_container() -> bool:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return True
    return os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")
