"""Space and inodes. Each filesystem is asked in a thread of its own, so a hung one holds up no other."""

import asyncio
import os
import re
from functools import partial

from bot.outpost import disk
from bot.outpost.recording.access import Json, read_text

MAX_FILESYSTEMS = 24
SECONDS = 2
_REAL = re.compile(r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|vfat|exfat|ntfs3?|fuseblk|nfs4?|cifs|smb3|ceph|lustre")
_SHARED = re.compile(r"virtiofs|9p|gfs2|ocfs2|fuse\.(sshfs|glusterfs|ceph-fuse|s3fs|rclone|juicefs|mergerfs)")
_OF_CONTAINERS = re.compile(r"/(var/lib/(docker|containers|kubelet)|run/(docker|containerd))/.*/")
_OF_THE_SYSTEM = re.compile(r"/(proc|sys|dev(?!/shm$)|run/[^/]+|snap)(/|$)")


def mount_points(table: str) -> list[str]:
    """From /proc/self/mountinfo: each real filesystem once, by its shortest path."""
    shown = {}  # a later mount hides an earlier one in the same place
    for row in table.splitlines():
        mount, _, filesystem = row.partition(" - ")
        _, _, device, _, escaped, *_ = mount.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        shown[point] = (device, filesystem.partition(" ")[0])
    by_device: dict[str, str] = {}
    for point in sorted(shown, key=len):
        device, kind = shown[point]
        if point == "/" or _can_fill(point, kind):
            by_device.setdefault(device, point)
    return list(by_device.values())


def _can_fill(point: str, kind: str) -> bool:
    if _OF_CONTAINERS.match(point) or _OF_THE_SYSTEM.match(point):
        return False
    return kind == "tmpfs" or bool(_REAL.fullmatch(kind) or _SHARED.fullmatch(kind))


async def filesystems(seconds: float) -> tuple[list[Json], bool]:
    """Also says whether those are all."""
    points = mount_points(read_text("/proc/self/mountinfo")) or ["/"]
    found = await asyncio.gather(*(_filesystem(point, min(seconds, SECONDS)) for point in points[:MAX_FILESYSTEMS]))
    # One that is closed to this account is listed with no figures, or it would pass for unmounted and so for fine.
    listed = [each or {"mount": point} for point, each in zip(points, found, strict=False)]
    return listed, all(found) and len(found) == len(points)


async def _filesystem(point: str, seconds: float) -> Json | None:
    try:
        found = await disk.in_thread(partial(_ask, point), seconds)
    except PermissionError:
        return None
    except (disk.Hung, OSError):  # a stale NFS handle or a dead FUSE program fails at once
        return {"mount": point, "hung": True}
    figures: Json = {"mount": point}
    if found.f_blocks:
        figures["used"] = max(0, found.f_blocks - found.f_bfree) * found.f_frsize
        figures["free"] = found.f_bavail * found.f_frsize
    if found.f_files >= found.f_ffree and found.f_files:
        figures["inodes_used"] = found.f_files - found.f_ffree
        figures["inodes_free"] = found.f_ffree
    return figures


def _ask(point: str) -> os.statvfs_result:
    disk.approach(point)
    return os.statvfs(point)
