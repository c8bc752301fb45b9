"""What the recorder knows of a host. None means that the account could not see it, and never zero.

A host's reply is read into these types, so each list and number has a limit.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Amount = Annotated[float, Field(ge=0, le=1e18)]
Whole = Annotated[int, Field(ge=0, le=1 << 64)]
Moment = Annotated[float, Field(ge=0, le=1e11)]  # seconds since 1970

Unseen = Literal[
    "system",  # there is no /proc, as on macOS
    "filesystems",  # some of them
    "processes",
    "other_processes",  # /proc hides those of other accounts
    "process_io",  # of other accounts' processes
    "descriptors",  # of other accounts' processes
    "pressure",
    "oom_kills",
    "units",
    "containers",
    "ports",
    "packages",
    "files",  # some of those under the roots: there are too many, or a folder is closed or hung
    "logins",
    "sudo",
    "folders",
]
Outcome = Literal[
    "sampled",
    "unreachable",
    "outdated",  # it is up, and awaits `hosts update`
    "failed",  # it is up, and its reply was no sample
]


class Filesystem(BaseModel):
    mount: str
    hung: bool = False  # it did not answer, so it has no figures
    used: Whole | None = None  # bytes
    free: Whole | None = None  # bytes that an ordinary account may still write
    inodes_used: Whole | None = None  # None too where there is no fixed number of them
    inodes_free: Whole | None = None

    @property
    def percent(self) -> float | None:
        """As df counts it."""
        return _share(self.used, self.free)

    @property
    def inodes_percent(self) -> float | None:
        return _share(self.inodes_used, self.inodes_free)


class BusyProcess(BaseModel):
    """One of the top processes by CPU, memory or I/O, or one that is in trouble."""

    pid: Whole
    name: str
    line: str = ""  # its command line, masked and cut
    user: str = ""
    unit: str = ""  # its systemd unit, or its container
    cpu: Amount = 0  # percent of one core, since the sample before
    memory: Whole = 0  # resident bytes
    io: Amount | None = None  # bytes a second, read from and written to disks
    state: Literal["", "stopped", "stuck"] = ""  # stuck: in an uninterruptible wait at two samples, with no progress
    descriptors: Whole | None = None  # only from 80% of its limit
    descriptor_limit: Whole | None = None


class TroubledUnit(BaseModel):
    """A systemd unit or a container that has failed, or was restarted by its manager in the last ten minutes."""

    name: str
    kind: Literal["unit", "container"] = "unit"
    state: Literal["failed", "restarting"]
    restarts: Whole = 0  # automatic ones, since a person last started it
    result: str = ""  # such as "exit-code 1" or "oom-kill"
    engine: Literal["", "docker", "podman"] = ""  # of a container


class FolderSize(BaseModel):
    path: str  # a folder, or one large file
    size: Whole
    grew: Whole = 0  # bytes, in the `seconds` since it was last measured
    seconds: Amount = 0


class Sample(BaseModel):
    """Rates and shares are averages since the sample before."""

    at: Moment = 0  # by the bot's clock
    boot_id: str = ""
    uptime: Amount | None = None
    clock_offset: Annotated[float, Field(ge=-1e11, le=1e11)] = 0  # seconds that the host's clock is surely ahead
    cores: Whole | None = None
    cpu: Amount | None = None  # percent of all cores
    iowait: Amount | None = None
    steal: Amount | None = None
    load: Amount | None = None  # over one minute
    memory_total: Whole | None = None
    memory: Amount | None = None  # percent that is not available
    swap: Amount | None = None  # percent; None if there is no swap
    cpu_pressure: Amount | None = None  # percent of the time in which some task waited for it
    memory_pressure: Amount | None = None
    io_pressure: Amount | None = None
    disk_read: Amount | None = None  # bytes a second
    disk_write: Amount | None = None
    disk_busy: Amount | None = None  # percent, of the busiest disk
    net_in: Amount | None = None  # bytes a second
    net_out: Amount | None = None
    conntrack: Amount | None = None  # percent of the table; None if connections are not tracked
    oom_kills: Whole | None = None  # since the boot
    filesystems: list[Filesystem] = Field([], max_length=24)
    processes: list[BusyProcess] = Field([], max_length=24)
    units: list[TroubledUnit] = Field([], max_length=20)
    ports: list[Whole] = Field([], max_length=100)  # TCP, listening
    unseen: list[Unseen] = Field([], max_length=20)

    def top(self, by: Literal["cpu", "memory", "io"]) -> list[BusyProcess]:
        """Those that use any, the heaviest first."""
        users = [process for process in self.processes if getattr(process, by)]
        return sorted(users, key=lambda process: -getattr(process, by))


ChangeKind = Literal[
    "package", "file", "link", "unit", "container", "port", "login", "sudo", "folder", "reboot", "oom", "journal", "gap"
]


class Change(BaseModel):
    """`before` is empty for what came, and `after` for what went. A value that is not known is ?.

    Of a great many changes at once the rest are one, with no subject, whose `amount` counts them.

    | kind | subject | before, after | other fields |
    |---|---|---|---|
    | package, link | its name | versions, targets | |
    | file | its path | hashes | `lines`, each after - or +; none if the earlier content was not at hand |
    | unit, container | its name | states | |
    | port | its number | the account that listens | |
    | login, sudo | the account | `after`: from where, or the command | |
    | folder | its path | | `amount`: bytes grown since `since` |
    | oom | the likely victims, if known | | `amount`: kills |
    | gap | the Outcome, "away" (the bot was) or "full" (Redis was) | `after`: why | from `since` to `at` |
    """

    at: Moment
    kind: ChangeKind
    subject: str = ""
    before: str = ""
    after: str = ""
    lines: list[str] = []
    amount: Whole = 0
    since: Moment | None = None  # if the exact time is not known, it happened between this and `at`


class Measure(BaseModel):
    mean: float
    peak: float
    at: float  # of the peak
    who: str = ""  # the process that used most of it then


class Period(BaseModel):
    """Samples that were thinned into one, with their peaks."""

    start: float
    end: float
    samples: int = 1
    levels: dict[str, Measure] = {}  # by a field of Sample, or "space MOUNT" or "inodes MOUNT" in percent
    troubles: list[str] = []  # for the model: units, processes and mounts that were in trouble


class HostState(BaseModel):
    """How a host stands after its latest round."""

    at: float = 0  # of that round; 0 if there was none
    outcome: Outcome = "sampled"
    why: str = ""  # if it gave no sample
    streak: int = 0  # rounds in a row with this outcome
    since: float = 0  # the first of those
    sample: Sample | None = None  # the latest, however old
    folders: list[FolderSize] = []  # as last measured: those that grew, and then the largest
    # The recorder's own notes.
    until_survey: int = 0  # samples before changes are looked for again
    surveyed_at: float = 0
    events_until: float = 0  # by the host's clock
    survey_unseen: list[Unseen] = []
    digests: dict[str, str] = {}  # of each part of the stock, so that a host sends only those that differ
    kept_at: float = 0  # of the latest sample that there was room for
    period: Period | None = None  # the one that is still filling


class HostMap(BaseModel):
    """What a host runs. It holds nothing that changes by itself."""

    container: bool = False
    services: list[str] = Field([], max_length=40)
    ports: list[str] = Field([], max_length=40)
    logs: list[str] = Field([], max_length=40)
    configuration: list[str] = Field([], max_length=40)
    jobs: list[str] = Field([], max_length=40)
    releases: list[str] = Field([], max_length=40)


def _share(used: int | None, free: int | None) -> float | None:
    if used is None or free is None or used + free == 0:
        return None
    return 100 * used / (used + free)
