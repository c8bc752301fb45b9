"""Every standard check. A new one is a pure function, a row here, its texts, and a row in docs/monitoring.md."""

from collections.abc import Sequence
from typing import Any

from bot.oncall.monitor import on_databases, on_hosts, on_targets, on_units
from bot.oncall.monitor.database_facts import DatabaseFacts
from bot.oncall.monitor.observations import Limit, Phrase, StandardCheck
from bot.oncall.monitor.on_hosts import Contact, SampleView
from bot.oncall.monitor.on_targets import Probed
from bot.store.monitoring import DOWN_CHECK, PlaceKind

_SPACE = Limit(90, "%", release=0.97)
_HOURS_LEFT = Limit(24, "h", highest=720, release=2, is_floor=True)
_RESTARTS = Limit(3, highest=1000, release=0.3)
_MEMORY = Limit(95, "%", release=0.95)
_CPU_WAIT = Limit(90, "%", release=0.7)
_MEMORY_WAIT = Limit(20, "%", release=0.5)
_IO_WAIT = Limit(60, "%", release=0.6)
_CLOCK = Limit(30, "s", highest=86400, release=0.5)
_DESCRIPTORS = Limit(90, "%", lowest=80)  # a sample has no count below that
_CONNECTIONS = Limit(85, "%")
_BLOCKING = Limit(60, "s", lowest=5, highest=86400, release=0.1)
_LAG = Limit(120, "s", highest=604800, release=0.5)
_DAYS_LEFT = Limit(14, "d", highest=365, release=1.1, is_floor=True)

# At every round of a host.
OF_CONTACT: Sequence[StandardCheck[Contact]] = [
    StandardCheck(DOWN_CHECK, Phrase("check_down"), "critical", on_hosts.down),
    StandardCheck("samples", Phrase("check_samples"), "info", on_hosts.no_samples, rounds=3),
]
# Only at a round that brought a sample, so a host that is down keeps them quiet.
OF_SAMPLE: Sequence[StandardCheck[SampleView]] = [
    StandardCheck("disk", Phrase("check_disk"), "critical", on_hosts.space, _SPACE),
    StandardCheck("inodes", Phrase("check_inodes"), "critical", on_hosts.inodes, _SPACE),
    StandardCheck("filling", Phrase("check_filling"), "warning", on_hosts.filling, _HOURS_LEFT, calm=10),
    StandardCheck("mount", Phrase("check_mount"), "warning", on_hosts.hung_mounts, rounds=3, calm=2),
    StandardCheck("oom", Phrase("check_oom"), "warning", on_hosts.oom_kills, calm=15),
    StandardCheck("memory", Phrase("check_memory"), "warning", on_hosts.memory, _MEMORY, rounds=3, minutes=5, calm=3),
    StandardCheck(
        "cpu_wait", Phrase("check_cpu_wait"), "warning", on_hosts.cpu_wait, _CPU_WAIT, rounds=3, minutes=15, calm=10
    ),
    StandardCheck(
        "memory_wait",
        Phrase("check_memory_wait"),
        "warning",
        on_hosts.memory_wait,
        _MEMORY_WAIT,
        rounds=3,
        minutes=5,
        calm=3,
    ),
    StandardCheck(
        "io_wait", Phrase("check_io_wait"), "warning", on_hosts.io_wait, _IO_WAIT, rounds=3, minutes=10, calm=3
    ),
    StandardCheck("reboot", Phrase("check_reboot"), "warning", on_hosts.reboot, once=True),
    StandardCheck("clock", Phrase("check_clock"), "warning", on_hosts.clock, _CLOCK, rounds=3, calm=3),
    StandardCheck("unit_loop", Phrase("check_unit_loop"), "critical", on_units.looping_units, _RESTARTS),
    StandardCheck("unit_failed", Phrase("check_unit_failed"), "warning", on_units.failed_units),
    StandardCheck("container_loop", Phrase("check_container_loop"), "critical", on_units.looping_containers, _RESTARTS),
    StandardCheck("container_failed", Phrase("check_container_failed"), "warning", on_units.failed_containers),
    StandardCheck(
        "descriptors", Phrase("check_descriptors"), "warning", on_hosts.descriptors, _DESCRIPTORS, rounds=2, calm=3
    ),
]
OF_TARGET: Sequence[StandardCheck[Probed]] = [
    StandardCheck("target", Phrase("check_target"), "critical", on_targets.down, rounds=2),
    StandardCheck("certificate", Phrase("check_certificate"), "warning", on_targets.certificate, _DAYS_LEFT, calm=3),
]
OF_DATABASE: Sequence[StandardCheck[DatabaseFacts]] = [
    StandardCheck("database", Phrase("check_database"), "critical", on_databases.down, rounds=2),
]
# Only while it answers.
OF_SERVER: Sequence[StandardCheck[DatabaseFacts]] = [
    StandardCheck(
        "connections", Phrase("check_connections"), "warning", on_databases.connections, _CONNECTIONS, rounds=2, calm=3
    ),
    StandardCheck("blocker", Phrase("check_blocker"), "warning", on_databases.blocker, _BLOCKING, calm=2),
    StandardCheck(
        "replication", Phrase("check_replication"), "warning", on_databases.replication, _LAG, rounds=3, calm=3
    ),
]

BY_KIND: dict[PlaceKind, Sequence[StandardCheck[Any]]] = {
    "host": [*OF_CONTACT, *OF_SAMPLE],
    "target": OF_TARGET,
    "database": [*OF_DATABASE, *OF_SERVER],
}
BY_NAME = {check.name: check for checks in BY_KIND.values() for check in checks}
KIND_OF = {check.name: kind for kind, checks in BY_KIND.items() for check in checks}
