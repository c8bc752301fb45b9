"""All that the standard checks look at."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.data.sql.urls import DataSource
from bot.hosts.fleet import Fleet
from bot.store.monitoring import CheckedPlace, PlaceKind


@dataclass(frozen=True)
class Places:
    fleet: Fleet
    is_recording: bool  # without samples no host is checked
    targets: Mapping[str, str]  # by the masked form of each, which is its name
    databases: Mapping[str, DataSource]

    def of_kind(self, kind: PlaceKind) -> list[CheckedPlace]:
        if kind == "target":
            return [CheckedPlace(kind, name) for name in self.targets]
        if kind == "database":
            return [CheckedPlace(kind, name) for name in self.databases]
        if not self.is_recording:
            return []
        return [CheckedPlace(kind, host.name) for host in self.fleet.select("all")]

    def every(self) -> list[CheckedPlace]:
        return [*self.of_kind("host"), *self.of_kind("target"), *self.of_kind("database")]
