"""The installed packages. They are listed again only when their database has changed."""

import os

from bot.outpost.recording.access import HostAccess

MAX_PACKAGES = 4000
DPKG = "/var/lib/dpkg/status"
RPM = (
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/rpmdb.sqlite-wal",
    "/var/lib/rpm/Packages",
    "/var/lib/rpm/Packages.db",
)


class InstalledPackages:
    def __init__(self, access: HostAccess) -> None:
        self._access = access
        self._versions: dict[str, str] | None = None
        self.changed_at = 0.0

    async def read(self) -> dict[str, str] | None:
        """Versions by name; None if they cannot be seen."""
        databases = [path for path in (DPKG, *RPM) if os.path.isfile(path) and os.path.getsize(path)]
        if not databases:
            return None
        changed_at = max(map(os.path.getmtime, databases))
        if changed_at == self.changed_at:
            return self._versions
        is_dpkg = databases[0] == DPKG
        printed = await self._access.run("dpkg -l" if is_dpkg else "rpm -qa", self._access.seconds)
        if not printed.whole:
            return None
        versions = parse_dpkg(printed.text) if is_dpkg else parse_rpm(printed.text)
        self._versions = versions if 0 < len(versions) <= MAX_PACKAGES else None
        self.changed_at = changed_at
        return self._versions


def parse_dpkg(listed: str) -> dict[str, str]:
    versions = {}
    for row in listed.splitlines():
        fields = row.split(maxsplit=3)
        if len(fields) == 4 and len(fields[0]) in (2, 3) and fields[0][0] in "ihrp" and fields[0][1] not in "nc":
            versions[fields[1]] = fields[2]
    return versions


def parse_rpm(listed: str) -> dict[str, str]:
    """A package such as the kernel may be there in several versions."""
    versions: dict[str, list[str]] = {}
    for row in sorted(listed.split()):
        name, *version = row.rsplit("-", 2)
        versions.setdefault(name, []).append("-".join(version))
    return {name: ", ".join(each) for name, each in versions.items()}
