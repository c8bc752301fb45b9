"""`pocketops service install`: keeps the bot of this terminal running under systemd. Run it again after an upgrade."""

import contextlib
import os
import pwd
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot import settings as configuration
from bot.agent.toolset import Finding
from bot.cli import hosts
from bot.cli.asking import agrees, show
from bot.cli.env_file import write_settings
from bot.cli.service import unit
from bot.cli.service.systemd import ServiceState, as_root, can_be_root, has_systemd, service_state
from bot.cli.service.unit import ENVIRONMENT_FILE, NAME, UNIT_FILE
from bot.hosts.enrolment import release
from bot.hosts.inventory import EnrolledHost, Inventory
from bot.settings import Settings, SetupError
from bot.store.private_server import is_in_use

START_SECONDS = 90
STEADY_SECONDS = 3  # its ports are opened just after it says that it is up
_ENV = Path(".env")


@dataclass(frozen=True)
class ServicePlan:
    account: str
    folder: Path
    command: list[str]
    settings: Settings
    exported_settings: dict[str, str]  # they go into .env
    environment: dict[str, str]
    stale_hosts: list[EnrolledHost]

    @property
    def drafts(self) -> Path:
        return _drafts(self.settings)


def install(agreed: bool) -> int:
    if not has_systemd():
        raise SetupError("systemd is not running here. Have this machine's own service manager run `pocketops`.")
    plan = _plan(configuration.load())
    _refuse_to_leave_data_behind(plan, service_state())
    text = unit.unit_text(plan.account, plan.folder, plan.command)
    print(_worded(plan), flush=True)
    if not agreed and not agrees("Go on?"):
        raise SetupError("Nothing was changed.")
    if plan.exported_settings:
        write_settings(_ENV, plan.exported_settings)
    steps = _write_drafts(plan, text)
    if not can_be_root():
        raise SetupError(_left_to_root(plan, steps))
    for step in steps:
        as_root(step)
    # Hosts are updated while no bot runs, so that neither release meets the other's outposts and raises an alarm.
    as_root(["systemctl", "stop", NAME])
    try:
        not_updated = hosts.update(plan.stale_hosts, plan.settings)
    finally:
        as_root(["systemctl", "start", NAME])
    findings = [_wait_until_up()]
    if not_updated:
        findings.append(("FAIL", f"Still to be updated, with `pocketops hosts update NAME`: {', '.join(not_updated)}."))
    return show(findings)


def _plan(settings: Settings) -> ServicePlan:
    if not settings.telegram_bot_token:
        raise SetupError(f"There is no TELEGRAM_BOT_TOKEN in {_ENV.absolute()}. Run this in the bot's own folder.")
    if not (settings.redis_url or shutil.which("redis-server") or shutil.which("valkey-server")):
        raise SetupError("Neither redis-server nor valkey-server is on PATH. Install one, or set REDIS_URL.")
    exported = unit.settings_only_in_the_shell(os.environ, _ENV)
    if "XDG_DATA_HOME" in os.environ and "POCKETOPS_HOME" not in configuration.gather(os.environ, _ENV):
        exported["POCKETOPS_HOME"] = str(settings.pocketops_home)  # or a later shell would look in another place
    earlier = _drafts(settings) / ENVIRONMENT_FILE.name
    current = release(settings)
    return ServicePlan(
        account=pwd.getpwuid(os.geteuid()).pw_name,
        folder=Path.cwd(),
        command=unit.this_program(),
        settings=settings,
        exported_settings=exported,
        environment=unit.service_environment(os.environ, earlier, settings.mcp_config),
        stale_hosts=[each for each in Inventory(settings.pocketops_home).read().values() if each.release != current],
    )


def _refuse_to_leave_data_behind(plan: ServicePlan, state: ServiceState) -> None:
    home = plan.settings.pocketops_home
    owner = _ENV if _ENV.exists() else plan.folder
    if os.geteuid() == 0 and owner.stat().st_uid != 0 and not (home.exists() and home.stat().st_uid == 0):
        raise SetupError(
            f"{owner.absolute()} belongs to another account, and so does the bot's data. "
            "Run this as that account, without sudo: it calls sudo itself."
        )
    if state.is_installed and (state.account != plan.account or Path(state.folder).resolve() != plan.folder):
        raise SetupError(
            f"The service already runs as {state.account} in {state.folder}, with settings and data of its own. "
            "Run this as that account in that folder. To give that service up, first run: "
            f"sudo systemctl disable --now {NAME} && sudo rm {UNIT_FILE} && sudo systemctl daemon-reload"
        )
    if not state.pid and is_in_use(home):
        raise SetupError("The bot is still running in a terminal. Stop it with Ctrl-C, then run this again.")


def _worded(plan: ServicePlan) -> str:
    home = plan.settings.pocketops_home
    data = f"keep the owner, history, hosts, watches and alert addresses where they are, in {home}"
    if plan.settings.redis_url:
        data += " and at REDIS_URL"
    elif not (home / "redis").exists():
        data = f"start afresh in {home}, where the bot has no owner or history yet"
    lines = [
        f"run {shlex.join(plan.command)} as {plan.account} in {plan.folder}, now and after each boot",
        data,
        f"write {UNIT_FILE} and {ENVIRONMENT_FILE}, with this shell's {', '.join(sorted(plan.environment))}",
    ]
    if groups := unit.log_groups():
        lines.append(f"let the service read logs, through the groups {' and '.join(groups)}")
    if plan.exported_settings:
        lines.append(f"save in .env what is now set only in this shell: {', '.join(sorted(plan.exported_settings))}")
    if plan.stale_hosts:
        lines.append(f"update these hosts through your own ssh: {', '.join(each.name for each in plan.stale_hosts)}")
    return "\n  ".join(["This will:", *lines])


def _drafts(settings: Settings) -> Path:
    return settings.pocketops_home / "service"


def _write_drafts(plan: ServicePlan, unit_text: str) -> list[Sequence[str]]:
    """Returns the steps by which root puts them in place."""
    unit_draft = plan.drafts / UNIT_FILE.name
    environment_draft = plan.drafts / ENVIRONMENT_FILE.name
    try:
        plan.drafts.parent.mkdir(0o700, parents=True, exist_ok=True)
        plan.drafts.mkdir(0o700, exist_ok=True)
        unit_draft.write_text(unit_text, "utf-8")
        environment_draft.write_text(unit.environment_text(plan.environment), "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write in {plan.drafts}: {error.strerror}.") from None
    return [
        ["install", "-D", "-m", "600", str(environment_draft), str(ENVIRONMENT_FILE)],
        ["install", "-m", "644", str(unit_draft), str(UNIT_FILE)],
        ["systemctl", "daemon-reload"],
        ["systemctl", "enable", "--quiet", NAME],
    ]


def _left_to_root(plan: ServicePlan, steps: list[Sequence[str]]) -> str:
    lines = ["sudo did not give root, so the service is not installed. Run these as root:"]
    lines += [f"  {shlex.join(step)}" for step in [*steps, ["systemctl", "restart", NAME]]]
    if plan.stale_hosts:
        lines.append("Just before the last, run `pocketops hosts update all` as this account.")
    return "\n".join(lines)


def _wait_until_up() -> Finding:
    """Prints this run's log either way: it holds the cause of a failure, or the link that makes the owner."""
    first = service_state()
    state = first
    deadline = time.monotonic() + START_SECONDS
    while state.pid and not state.status and time.monotonic() < deadline:
        time.sleep(0.25)
        state = service_state()
    if state.status:
        time.sleep(STEADY_SECONDS)
        state = service_state()
    with contextlib.suppress(SetupError):
        as_root(
            ["journalctl", "-q", "--no-pager", "-o", "cat", "-n", "20", f"_SYSTEMD_INVOCATION_ID={first.invocation}"]
        )
    log = f"Its log: sudo journalctl -u {NAME}"
    if state.status and state.pid and state.invocation == first.invocation:
        return "ok", f"{state.status}. It starts again after a crash or a reboot. {log}"
    fault = f"has not come up in {START_SECONDS} s" if state.pid else "stopped just after it started"
    return "FAIL", f"The bot {fault}, and goes on trying. `pocketops doctor` may say why. {log}"
