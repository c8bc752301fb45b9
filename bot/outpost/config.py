"""All that a host allows. It is kept on the host, as JSON, and no request can change it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Config:
    roots: list[str]  # content is readable below these; the first is the working folder
    state: str  # a folder for the approvals that have been spent
    policy: dict[str, Any]  # the allowlist, with presets and the owner's additions merged in
    protected: list[str] = field(default_factory=list)  # never readable, even inside a root
    actions: list[str] = field(default_factory=list)
    probe_targets: list[str] = field(default_factory=list)
    timeout: float = 20
    action_timeout: float = 120
    roots_setting: str = "COMMAND_ROOTS"  # where the owner sets this host's roots, for refusals and notices
    actions_setting: str = "COMMAND_ACTIONS"
