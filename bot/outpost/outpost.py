"""The one way in to a host: a request is parsed, checked and confined here, whoever sent it."""

import asyncio
import os
import shlex

from bot.outpost.actions import Argv, program_of, read_action, run_action
from bot.outpost.config import Config
from bot.outpost.files import Files
from bot.outpost.once import spend
from bot.outpost.parser import Command, Pipeline, parse
from bot.outpost.plan import Planner
from bot.outpost.policy import Policy
from bot.outpost.processes import in_container
from bot.outpost.protocol import Refused, Request, Response
from bot.outpost.runner import Runner
from bot.sandbox import seccomp
from bot.sandbox.launcher import Launcher, within


class Outpost:
    def __init__(self, config: Config, launcher: Launcher) -> None:
        """Raises ValueError for an action that is badly written."""
        self._config, self._launcher = config, launcher
        self._policy = Policy.of(config.policy)
        self._actions = {argv: shlex.join(argv) for argv in map(read_action, config.actions)}

    async def handle(self, request: Request) -> Response:
        """Cancelling it ends a command, but not an action that has started."""
        try:
            if request.kind != "command":
                raise Refused(f"this host does not take a {request.kind}.")
            pipelines = parse(request.text)
            folder = next((root for root in self._config.roots if os.access(f"{root}/.", os.X_OK)), "/")
            if action := self._action(pipelines):
                return await self._act(action, request.approval, folder)
            async with self._launcher.slots.take(request.asker):
                return await self._diagnose(pipelines, request, folder)
        except Refused as error:
            return Response("refused", str(error))

    async def _diagnose(self, pipelines: list[Pipeline], request: Request, folder: str) -> Response:
        timeout = self._config.timeout
        files = Files(self._config.roots, self._config.protected, self._policy.files, request.uploads)
        planner = Planner(self._policy, files, self._launcher.landlock > 0)
        try:
            plans = await within(timeout, asyncio.to_thread(planner.plan, pipelines, folder))
        except Refused as error:
            named = {command.words[0].text.rpartition("/")[2] for each in pipelines for command in each.commands}
            near = [text for argv, text in self._actions.items() if named & set(argv[:2])]
            raise Refused(f"{error} Actions must match exactly: {'; '.join(near)}" if near else error) from None
        except TimeoutError:
            raise Refused(f"checking the paths took over {timeout:g} s. Name fewer files.") from None
        return await Runner(self._launcher, folder, timeout).run(pipelines, plans)

    def _action(self, pipelines: list[Pipeline]) -> Argv | None:
        commands = [command for pipeline in pipelines for command in pipeline.commands]
        for command in commands:
            if (argv := tuple(word.text for word in command.words)) in self._actions:
                if commands != [Command(command.words)]:
                    raise Refused(f"an action needs approval, so send it alone, as exactly: {self._actions[argv]}")
                return argv
        return None

    async def _act(self, action: Argv, approval: str, folder: str) -> Response:
        if not approval:
            return Response("needs_approval", self._actions[action])
        try:
            fresh = await asyncio.to_thread(spend, self._config.state, approval)
        except OSError as error:
            raise Refused(f"the approval could not be recorded, so nothing ran: {error}. Tell the owner.") from None
        if not fresh:
            return Response(
                "unknown", "this approval was used before, so the action did not run again. Check its effect."
            )
        return await run_action(action, folder, self._config.action_timeout)

    @property
    def details(self) -> str:
        """For the tool's description."""
        roots = ", ".join(self._config.roots)
        details = (
            f"Programs: {', '.join(self._policy.installed())}. Names and sizes can be listed anywhere; content can be "
            f"read under {roots if len(roots) <= 200 else roots[:199] + '…'} (the first is the working folder), and "
            "in /etc/os-release, /proc/meminfo and the like."
        )
        if in_container():
            details += " This is a container: you see it, not its host. Say so."
        if self._actions:
            details += (
                f" Actions (send one alone, exactly; the user is asked to approve): {'; '.join(self._actions.values())}"
            )
        return details

    @property
    def confinement(self) -> str:
        layers = [f"Landlock ABI {self._launcher.landlock}"] if self._launcher.landlock else []
        layers += ["seccomp"] if seccomp.program() else []
        text = ", ".join(["allowlist", *layers, "resource limits"])
        return text if self._launcher.landlock else f"{text}; no Landlock"

    def notices(self) -> list[str]:
        notices = []
        if not self._launcher.landlock:
            notices.append(
                "This system has no Landlock (Linux 5.13 or later, with it switched on), so the kernel does not limit "
                "which files commands and queries open. The allowlist still applies, and only simple awk and ps run."
            )
        if in_container():
            notices.append("The bot runs in a container: commands see the container, and only what the host shares.")
        for root in self._config.roots:
            if not os.path.exists(root):
                notices.append(f"COMMAND_ROOTS names {root}, which does not exist.")
            elif not os.access(root, os.R_OK):
                notices.append(f"COMMAND_ROOTS names {root}, which this user may not read.")
        missing = dict.fromkeys(argv[0] for argv in self._actions if not program_of(argv))
        return notices + [
            f"COMMAND_ACTIONS names {name}, which is not installed in a system folder." for name in missing
        ]
