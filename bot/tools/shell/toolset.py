"""The run_command tool."""

import asyncio
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from bot.agent.tools import Context, NeedsApproval, Result, Tool, ToolError
from bot.display.blocks import clip
from bot.outpost import policy
from bot.outpost.actions import Argv, program_of, read_action, run_action
from bot.outpost.files import Files
from bot.outpost.parser import Command, Pipeline, parse
from bot.outpost.plan import Planner
from bot.outpost.processes import in_container
from bot.outpost.runner import Runner
from bot.sandbox.confine import seccomp_program
from bot.sandbox.launcher import Launcher
from bot.settings import Settings


class Commands:
    def __init__(self, settings: Settings, launcher: Launcher, protected: Sequence[Path]) -> None:
        """`protected` are files and folders that are never readable, even inside a root."""
        self._settings, self._launcher = settings, launcher
        self._protected = [path.absolute() for path in protected]
        self._policy = policy.load(settings.command_presets, settings.command_policy)
        self._actions = {argv: shlex.join(argv) for argv in map(read_action, settings.command_actions)}
        self.tool = Tool(self.run_command, self._details(), needs_host=lambda _: True)

    async def run_command(self, command: str, context: Context) -> Result:
        """Run read-only diagnostics on the host. Supports | && || ; quotes, globs, cd, <file, 2>&1, 2>/dev/null.
        No $variables, $(…), loops, writing or network."""
        pipelines, timeout = parse(command), self._settings.tool_timeout
        folder = next((str(root) for root in self._settings.command_roots if os.access(f"{root}/.", os.X_OK)), "/")
        if action := self._action(pipelines):
            if not context.approval:
                raise NeedsApproval(self._actions[action])
            return await run_action(action, folder, self._settings.action_timeout)
        uploads = context.uploads.absolute() / "text" if context.uploads else None
        files = Files(self._settings.command_roots, self._protected, self._policy.files, uploads)
        planner = Planner(self._policy, files, self._launcher.landlock > 0)
        try:
            plans = await asyncio.wait_for(asyncio.to_thread(planner.plan, pipelines, folder), timeout)
        except ToolError as error:
            named = {command.words[0].text.rpartition("/")[2] for each in pipelines for command in each.commands}
            near = [text for argv, text in self._actions.items() if named & set(argv[:2])]
            raise ToolError(f"{error} Actions must match exactly: {'; '.join(near)}" if near else error) from None
        except TimeoutError:
            raise ToolError(f"checking the paths took over {timeout:g} s. Name fewer files.") from None
        return await Runner(self._launcher, folder, timeout).run(pipelines, plans)

    @property
    def confinement(self) -> str:
        layers = [f"Landlock ABI {self._launcher.landlock}"] if self._launcher.landlock else []
        layers += ["seccomp"] if seccomp_program(False, False, False) else []
        return ", ".join(["allowlist", *layers, "resource limits"]) + (
            "" if self._launcher.landlock else "; no Landlock"
        )

    def notices(self) -> list[str]:
        notices = []
        if not self._launcher.landlock:
            notices.append(
                "This system has no Landlock (Linux 5.13 or later, with it switched on), so the kernel does not limit "
                "which files commands and queries open. The allowlist still applies, and only simple awk and ps run."
            )
        if in_container():
            notices.append("The bot runs in a container: commands see the container, and only what the host shares.")
        for root in self._settings.command_roots:
            if not os.path.exists(root):
                notices.append(f"COMMAND_ROOTS names {root}, which does not exist.")
            elif not os.access(root, os.R_OK):
                notices.append(f"COMMAND_ROOTS names {root}, which this user may not read.")
        missing = dict.fromkeys(argv[0] for argv in self._actions if not program_of(argv))
        return notices + [
            f"COMMAND_ACTIONS names {name}, which is not installed in a system folder." for name in missing
        ]

    def _action(self, pipelines: list[Pipeline]) -> Argv | None:
        commands = [command for pipeline in pipelines for command in pipeline.commands]
        for command in commands:
            if (argv := tuple(word.text for word in command.words)) in self._actions:
                if commands != [Command(command.words)]:
                    raise ToolError(f"an action needs approval, so send it alone, as exactly: {self._actions[argv]}")
                return argv
        return None

    def _details(self) -> str:
        roots = clip(", ".join(map(str, self._settings.command_roots)), 200)
        details = (
            f"Programs: {', '.join(self._policy.installed())}. Names and sizes can be listed anywhere; content can be "
            f"read under {roots} (the first is the working folder), and in /etc/os-release, /proc/meminfo and the like."
        )
        if in_container():
            details += " This is a container: you see it, not its host. Say so."
        if self._actions:
            details += (
                f" Actions (send one alone, exactly; the user is asked to approve): {'; '.join(self._actions.values())}"
            )
        return details
