"""The one way in to a host: a request is parsed, checked and confined here, whoever sent it."""

import asyncio
import contextlib
import hashlib
import os
from dataclasses import replace

from bot.outpost.actions import Argv, program_of, read_action, run_action, spell
from bot.outpost.config import Config
from bot.outpost.files import Files
from bot.outpost.new_lines import NewLines
from bot.outpost.once import spend
from bot.outpost.output import STDOUT_BYTES, Capture
from bot.outpost.parser import Command, Pipeline, parse
from bot.outpost.plan import Planner
from bot.outpost.policy import Policy
from bot.outpost.processes import in_container
from bot.outpost.protocol import Refused, Request, Response
from bot.outpost.runner import THREADS, Runner
from bot.sandbox import seccomp
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox, within


class Outpost:
    def __init__(self, config: Config, launcher: Launcher) -> None:
        """Raises ValueError for an action that is badly written."""
        self._config, self._launcher = config, launcher
        self._policy = Policy.of(config.policy)
        self._actions = list(map(read_action, config.actions))
        with contextlib.suppress(OSError):  # now, since the disk may be full by the first approval
            os.makedirs(config.state, 0o700, exist_ok=True)

    async def handle(self, request: Request) -> Response:
        """Cancelling it ends a command, but not an action that has started."""
        try:
            if request.kind == "probe":
                return await self._probe(request)
            pipelines = parse(request.text)
            folder = next((root for root in self._config.roots if os.access(f"{root}/.", os.X_OK)), "/")
            if action := self._action(pipelines):
                return await self._act(action, request.approval, folder)
            async with self._launcher.slots.take(request.asker):
                return await self._diagnose(pipelines, request, folder)
        except Refused as error:
            return Response("refused", str(error))

    async def _act(self, action: Argv, approval: str, folder: str) -> Response:
        if not approval:
            return Response("needs_approval", spell(action))
        try:
            fresh = await asyncio.wrap_future(THREADS.submit(spend, self._config.state, approval))
        except OSError as error:
            raise Refused(f"the approval could not be recorded, so nothing ran: {error}. Tell the owner.") from None
        if not fresh:
            return Response("unknown", "this approval was used before, so nothing ran again. Check its effect.")
        return await run_action(action, folder, self._config.action_timeout)

    def _action(self, pipelines: list[Pipeline]) -> Argv | None:
        commands = [command for pipeline in pipelines for command in pipeline.commands]
        for command in commands:
            argv = tuple(word.text for word in command.words)
            if any(action.matches(argv) for action in self._actions):
                if commands != [Command(command.words)]:
                    raise Refused(f"an action needs approval, so send it alone, as exactly: {spell(argv)}")
                return argv
        return None

    async def _diagnose(self, pipelines: list[Pipeline], request: Request, folder: str) -> Response:
        timeout, watch = self._config.timeout, request.watch or request.cursor is not None
        files = Files(self._config.roots, self._config.protected, self._policy.files, "" if watch else request.uploads)
        planner = Planner(self._policy, files, self._launcher.landlock > 0, folder, watch)
        try:
            plans = await within(timeout, asyncio.wrap_future(THREADS.submit(planner.plan, pipelines)))
        except Refused as error:
            named = {command.words[0].text.rpartition("/")[2] for each in pipelines for command in each.commands}
            near = [
                spell(each.template) for each in self._actions if named & set(map(os.path.basename, each.template[:3]))
            ]
            raise Refused(f"{error} Actions must match exactly: {'; '.join(near)}" if near else error) from None
        except TimeoutError:
            raise Refused(f"checking the paths took over {timeout:g} s. Name fewer files.") from None
        runner = Runner(self._launcher, folder, timeout)
        runner.output.notes += files.notes
        if not watch:
            return await runner.run(pipelines, plans)

        digest, lines = hashlib.sha256(), NewLines(request.cursor or "", files.names)
        runner.output.stdout.readers += [digest.update] if request.cursor is None else [digest.update, lines.add]
        response = await runner.run(pipelines, plans)
        response = replace(response, digest=digest.hexdigest(), blind=response.blind or response.stderr.strip()[:300])
        if request.cursor is None:
            return response
        if response.blind or response.status != "done":  # the place is kept, so that nothing is missed or repeated
            return replace(response, stdout="", cursor=request.cursor)
        return replace(response, **await asyncio.wrap_future(THREADS.submit(lines.finish, Capture(STDOUT_BYTES))))

    async def _probe(self, request: Request) -> Response:
        from bot.outpost.probes import read_target  # TLS is loaded only where something is probed

        read_target(target := request.text.strip())
        if target not in self._config.probe_targets and not request.may_probe:
            return Response("needs_approval", target)
        lines: list[str] = []
        try:
            fields = await self._launcher.call(
                "bot.outpost.probes:probe",
                {"target": target, "seconds": self._config.timeout / 2},
                sandbox=Sandbox(network=True),
                timeout=self._config.timeout,
                preload=["bot.outpost.probes"],
                on_note=lines.append,
                asker=request.asker,
            )
        except ChildTimeout:
            lines.append(f"no answer within {self._config.timeout:g} s")
            fields = {"exit_code": 1, "failing": lines[-1]}
        except ChildError as error:
            raise Refused(error) from None
        (report := Capture(STDOUT_BYTES)).add("\n".join(lines).encode(errors="surrogateescape"))
        return Response("done", stdout=report.text, truncated=report.truncated, **fields)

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
            actions = "; ".join(spell(action.template) for action in self._actions)
            details += (
                f" Actions (send one alone, exactly, with any {{…}} filled in; the user is asked to approve): {actions}"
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
            notices.append("Commands run in a container, and see only what its host shares.")
        for root in self._config.roots:
            if not os.path.exists(root):
                notices.append(f"COMMAND_ROOTS names {root}, which does not exist.")
            elif not os.access(root, os.R_OK):
                notices.append(f"COMMAND_ROOTS names {root}, which this user may not read.")
        missing = dict.fromkeys(each.template[0] for each in self._actions if not program_of(each.template))
        return notices + [
            f"COMMAND_ACTIONS names {name}, which is not installed in a system folder." for name in missing
        ]
