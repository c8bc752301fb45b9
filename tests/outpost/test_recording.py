import asyncio
import os
import random
import signal
import subprocess
import sys
import threading
import time

from bot.outpost.parser import parse
from bot.outpost.protocol import Request
from bot.outpost.recording import edits, folders, journal, mounts, outline, packages, processes, services, tree
from bot.outpost.recording.access import Printed
from bot.outpost.recording.folders import Measurement
from tests.stage import until

MB = 1 << 20
HOARDER = """
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
held = [os.dup(0) for _ in range(44)]
print(flush=True)
input()
"""


async def task(outpost, name, **arguments):
    response = await outpost.handle(Request("task", name, arguments=arguments))
    assert response.status == "done", response.text
    return response.data


async def test_a_sample_names_processes_in_trouble_and_outlasts_a_hung_mount(make, monkeypatch):
    freed = threading.Event()
    statvfs = os.statvfs
    monkeypatch.setattr(mounts, "mount_points", lambda table: ["/", "/mnt/gone"])
    monkeypatch.setattr(mounts, "SECONDS", 0.5)
    monkeypatch.setattr(processes, "MAX_TROUBLED", 100)
    monkeypatch.setattr(os, "statvfs", lambda path: statvfs("/") if path == "/" or freed.wait() else None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOARDER], **pipes) as hoarder:
        try:
            hoarder.stdout.readline()
            hoarder.send_signal(signal.SIGSTOP)
            sample = (await task(make(), "sample"))["sample"]
        finally:
            hoarder.kill()
            freed.set()
    (found,) = [process for process in sample["processes"] if process["pid"] == hoarder.pid]
    assert (found["state"], found["descriptors"], found["descriptor_limit"]) == ("stopped", 47, 50)
    root, gone = sample["filesystems"]
    assert root["used"] > 0 and gone == {"mount": "/mnt/gone", "hung": True}
    assert 0 <= sample["cpu"] <= 100 and 0 < sample["memory"] < 100


async def test_a_survey_reads_only_what_a_command_may(make, root, tmp_path):
    (root / "data").mkdir()
    (tmp_path / "outside").mkdir()
    (root / "live").symlink_to(tmp_path / "outside")
    (root / "linked.conf").symlink_to(tmp_path / "outside/private.conf")
    os.mkfifo(root / "pipe.conf")
    closed = [root / ".env", root / "tls.key.conf", root / "data/own.json", tmp_path / "outside/private.conf"]

    def deploy(release, text):
        (root / "releases" / release).mkdir(parents=True)
        for file in (*closed, root / "releases" / release / "app.yml"):
            file.write_text(f"{file.name}: {text}\n")
        (root / "pem.conf").write_text(f"{'#' * 40_000}\n{text}\n-----BEGIN PRIVATE KEY-----\nMIIE{text}\n")
        (root / "current").unlink(missing_ok=True)
        (root / "current").symlink_to(f"releases/{release}")

    outpost = make(protected=[root / "data"])
    deploy("r1", "older")
    first = (await task(outpost, "changes"))["survey"]
    digests = {name: part["digest"] for name, part in first["parts"].items()}
    assert not {"files", "links"} & (await task(outpost, "changes", digests=digests))["survey"]["parts"].keys()
    deploy("r2", "the newer")
    second = (await task(outpost, "changes", digests=digests))["survey"]
    assert list(second["edits"]) == [f"{root}/current/app.yml"]
    assert second["edits"][f"{root}/current/app.yml"]["added"] == [["app.yml: the newer"]]
    assert "older" not in str(first) and "own.json" not in str(second) and "live/" not in str(second)


async def test_a_huge_tree_is_bounded_and_said(make, root, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 30)
    for number in range(40):
        (root / f"site{number}").mkdir()
        (root / f"site{number}/site.conf").touch()
    (root / "top.conf").touch()
    survey = (await task(make(), "changes"))["survey"]
    assert list(survey["parts"]["files"]["items"]) == [f"{root}/top.conf"] and "files" in survey["unseen"]


async def test_the_file_that_grew_is_named(make, root, monkeypatch):
    monkeypatch.setattr(folders, "HOUR", 0)
    monkeypatch.setattr(folders, "LEAST_GROWTH", MB)
    sizes = folders.FolderSizes(make()._sampler._access)
    sizes.start_if_due([])
    await asyncio.wait([sizes._task])
    (root / "web/debug.log").write_bytes(os.urandom(2 * MB))
    sizes.start_if_due([])
    (grown,) = await until(lambda: [each for each in sizes.take_news() or () if "grew" in each])
    assert grown["path"] == f"{root}/web/debug.log" and grown["grew"] >= 2 * MB


def test_what_an_unfinished_measuring_missed_has_not_grown():
    assert folders.growth(Measurement(0, {}, whole=False), Measurement(60, {"/var": 900 * MB}, whole=True)) == []


def test_changed_lines_turn_one_text_into_the_other():
    chance = random.Random(7)
    for _ in range(200):
        before, after = ([chance.choice("abcd") for _ in range(chance.randrange(8))] for _ in range(2))
        removed, added = edits._changed_places(before, after)
        kept_before = [line for place, line in enumerate(before) if place not in removed]
        assert kept_before == [line for place, line in enumerate(after) if place not in added]


def test_real_filesystems_are_taken_once():
    rows = [
        ("8:1", "/", "ext4"),
        ("8:1", "/srv/bound", "ext4"),
        ("0:5", "/proc", "proc"),
        ("7:0", "/snap/core/1", "squashfs"),
        ("0:9", "/run/user/1000", "tmpfs"),
        ("0:8", "/dev/shm", "tmpfs"),
        ("0:7", "/var/lib/docker/overlay2/a/merged", "overlay"),
        ("8:2", "/var/lib/docker", "xfs"),
        ("0:6", r"/mnt/old\040files", "nfs4"),
    ]
    table = "".join(f"1 1 {device} / {point} rw - {kind} x rw\n" for device, point, kind in rows)
    assert mounts.mount_points(table) == ["/", "/dev/shm", "/mnt/old files", "/var/lib/docker"]


async def test_a_mount_that_is_closed_to_the_account_is_listed_with_no_figures(monkeypatch):
    def closed(point):
        raise PermissionError

    monkeypatch.setattr(os, "statvfs", closed)
    listed, is_all = await mounts.filesystems(10)
    assert {"mount": "/"} in listed and not is_all


def test_a_unit_or_container_that_keeps_restarting_is_in_trouble_even_while_it_runs():
    def unit(name, active, sub, restarts, age=0):
        started = round((time.monotonic() - age) * 1e6)
        states = f"ActiveState={active}\nSubState={sub}\nNRestarts={restarts}"
        return f"Id={name}.service\n{states}\nExecMainStartTimestampMonotonic={started}\n"

    shown = [
        unit("loop", "active", "running", 90),
        unit("healed", "active", "running", 3, age=700),
        unit("waits", "activating", "auto-restart", 1),
        unit("dead", "failed", "failed", 0) + "Result=exit-code\nExecMainStatus=2\n",
    ]
    now = time.strftime("%Y-%m-%dT%H:%M:%S.5Z", time.gmtime())
    rows = [
        f"{'a' * 64} /api running 4 0 false api:2 {now}",
        "b db exited 0 137 true pg 2026-05-01 17:30:00.5 +0800 CST",
        "c /stopped exited 0 143 false x 0001-01-01T00:00:00Z",
    ]
    known = services.parse_units("\n".join(shown)) + services.parse_containers("\n".join(rows))
    assert [(each.name, each.trouble["state"], each.result) for each in known if each.trouble] == [
        ("loop.service", "restarting", ""),
        ("waits.service", "restarting", ""),
        ("dead.service", "failed", "exit-code 2"),
        ("api", "restarting", ""),
        ("db", "failed", "oom-kill"),
    ]
    assert processes.unit_of(f"0::/system.slice/docker-{'a' * 64}.scope\n", {"a" * 12: "api"}) == "container api"
    assert processes.unit_of("0::/system.slice/system-pg.slice/pg@15.service\n", {}) == "pg@15.service"


def test_packages_logins_and_names_are_read():
    listed = "||/ Name Version Architecture Description\nii  curl 7.88-1 amd64 a tool\nrc  gone 1 all was here\n"
    assert packages.parse_dpkg(listed) == {"curl": "7.88-1"}
    assert packages.parse_rpm("kernel-core-5.2-1.el9 kernel-core-5.1-1.el9") == {"kernel-core": "5.1-1.el9, 5.2-1.el9"}
    assert journal.login_in(1, "Accepted publickey for li from 10.0.0.9 port 5 ssh2")["after"] == "10.0.0.9"
    assert journal.login_in(1, "  li : PWD=/ ; USER=root ; COMMAND=/bin/kill 7")["after"] == "/bin/kill 7"
    assert journal.login_in(1, "Invalid user Accepted publickey for li from 10.0.0.9 port 5") is None
    assert outline.by_folder(["/l/app-20260501.log", "/l/app-20260502.log", "/l/b.log"]) == ["/l/app-*.log", "/l/b.log"]
    assert outline.by_folder([f"/l/{name}.log" for name in "abcde"] + ["/l/syslog"]) == ["/l/*.log", "/l/syslog"]


async def test_containers_are_asked_only_with_the_preset_and_in_words_that_it_allows(make, monkeypatch):
    monkeypatch.setattr("bot.outpost.installed.path_of", lambda name: f"/usr/bin/{name}")
    assert await services.containers(make()._sampler._access) is None
    access = make(COMMAND_PRESETS="docker")._sampler._access

    async def run(line, seconds):
        (pipeline,) = parse(line)
        call = access._planner().check(pipeline.commands[0], "")
        return Printed("c0ffee" if call.name == "docker ps" else "c0ffee /api exited 0 1 false api:2 never", True)

    access.run = run
    assert [(each.name, each.state) for each in await services.containers(access)] == [("api", "failed")]
