"""The one way in to a host: a request is parsed, checked and confined here, whoever sent it."""

import contextlib
import hashlib
import os
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from bot.outpost import about, disk, tasks
from bot.outpost.acting import DISK_SECONDS, run_action
from bot.outpost.actions import Argv, action_in, actions_near, read_action, spell
from bot.outpost.config import Config
from bot.outpost.files import Files
from bot.outpost.invocation import HostView
from bot.outpost.listing import Lister
from bot.outpost.once import spend
from bot.outpost.output import CommandOutput
from bot.outpost.parser import Pipeline, parse
from bot.outpost.plan import Planner
from bot.outpost.policy import Policy
from bot.outpost.protocol import Refused, Request, Response, Unfollowable
from bot.outpost.runner import Runner
from bot.outpost.steps import PipelinePlan
from bot.outpost.targets import read_target
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox

if TYPE_CHECKING:
    from bot.outpost.recording.sampler import HostSampler

RECORDERS_TASKS = ("sample", "changes", "traces")


class Outpost:
    def __init__(self, config: Config, launcher: Launcher) -> None:
        """Raises ValueError for an action that is badly written."""
        self._config = config
        self._launcher = launcher
        self._policy = Policy.of(config.policy)
        self._actions = list(map(read_action, config.actions))
        with contextlib.suppress(OSError):  # now, since the disk may be full by the first approval
            os.makedirs(config.state, 0o700, exist_ok=True)

    @property
    def details(self) -> str:
        return about.details(self._config, self._policy, self._actions)

    @property
    def confinement(self) -> str:
        return about.confinement(self._launcher.landlock)

    async def notices(self) -> list[str]:
        return await about.notices(self._config, self._actions, self._launcher.landlock)

    async def handle(self, request: Request) -> Response:
        """Cancelling it ends a command, but not an action that has started."""
        try:
            if request.kind == "probe":
                return await self._probe(request)
            if request.kind == "task" and request.text in RECORDERS_TASKS:
                return await self._record(request)
            if request.kind == "task":
                return await self._task(request)
            if request.kind == "readiness":
                return await self._readiness(request)
            pipelines = parse(request.text)
            if action := action_in(pipelines, self._actions):
                return await self._act(action, request.approval)
            if request.cursor is not None:
                return await self._follow(pipelines, request)
            return await self._diagnose(pipelines, request)
        except Unfollowable as error:
            return Response("unfollowable", str(error))
        except Refused as error:
            return Response("refused", str(error))

    def _files(self, uploads: str = "") -> Files:
        config = self._config
        return Files(config.roots, config.protected, self._policy.files, uploads, config.roots_setting)

    def _planner(self, request: Request) -> Planner:
        watch = request.watch or request.cursor is not None
        files = self._files("" if watch else request.uploads)  # a watch means the server's file, never an upload
        return Planner(self._policy, HostView(files, Lister(files), self._launcher.landlock > 0, watch))

    def _runner(self, planner: Planner) -> Runner:
        runner = Runner(self._launcher, self._config.timeout)
        runner.output.notes += planner.around.files.notes
        return runner

    async def _diagnose(self, pipelines: list[Pipeline], request: Request) -> Response:
        planner = self._planner(request)
        digest = hashlib.sha256()
        async with self._launcher.slots.take(request.asker):
            plans = await self._plan(planner, pipelines)
            runner = self._runner(planner)
            if not request.watch:
                return await runner.run(pipelines, plans)
            runner.output.stdout.readers.append(digest.update)
            response = await runner.run(pipelines, plans)
        return replace(response, digest=digest.hexdigest(), blind=response.stderr.strip()[:300] or response.blind)

    async def _plan(self, planner: Planner, pipelines: list[Pipeline]) -> list[PipelinePlan]:
        try:
            return await disk.in_thread(partial(planner.plan, pipelines), self._config.timeout)
        except Refused as error:
            if near := actions_near(pipelines, self._actions):
                raise Refused(f"{error} Actions must match exactly: {'; '.join(near)}") from None
            raise

    async def _follow(self, pipelines: list[Pipeline], request: Request) -> Response:
        from bot.outpost.follow.line import FollowedLine  # loaded only where something is followed

        planner = self._planner(request)
        timeout = self._config.timeout
        async with self._launcher.slots.take(request.asker):
            planning = partial(FollowedLine, planner, pipelines, request.cursor or "", timeout / 2)
            line = await disk.in_thread(planning, timeout)
            runner = self._runner(planner)
            runner.output.stdout.readers.append(line.new_lines.add)
            response = await runner.run(line.pipelines, line.plans)
        return line.answer(response, runner.failure)

    async def _record(self, request: Request) -> Response:
        """It is never refused, since the bot takes that for an outpost that is too old to record."""
        try:
            return Response("done", data=await self._sampler.answer(request.text, request.arguments))
        except Exception as error:
            return Response("unknown", f"the recorder failed: {error!r}")

    @cached_property
    def _sampler(self) -> "HostSampler":
        from bot.outpost.recording.access import HostAccess
        from bot.outpost.recording.sampler import HostSampler

        planner = partial(self._planner, Request("command", ""))
        return HostSampler(HostAccess(planner, self._launcher, self._config.timeout))

    async def _task(self, request: Request) -> Response:
        planner = self._planner(request)
        async with self._launcher.slots.take(request.asker):
            planning = partial(tasks.plan, request.text, request.arguments, planner)
            stages = await disk.in_thread(planning, self._config.timeout)
            return await self._runner(planner).run([Pipeline(";", [])], [{"": stages}])

    async def _readiness(self, request: Request) -> Response:
        """No task, since sudo does not work confined. It takes nothing from the request, and runs no action."""
        from bot.outpost.readiness import check_account

        async with self._launcher.slots.take(request.asker):
            found = await disk.in_thread(partial(check_account, self._config.actions), self._config.timeout)
        return Response("done", data=asdict(found))

    async def _act(self, action: Argv, approval: str) -> Response:
        if not approval:
            return Response("needs_approval", spell(action))
        try:
            folder = await self._folder_for_actions()
            fresh = await disk.in_thread(partial(spend, self._config.state, approval), DISK_SECONDS)
        except (OSError, disk.Hung) as error:
            raise Refused(f"the approval could not be recorded, so nothing ran: {error}. Tell the owner.") from None
        if not fresh:
            return Response("unknown", "this approval was used before, so nothing ran again. Check its effect.")
        return await run_action(action, folder, self._config.action_timeout)

    async def _folder_for_actions(self) -> str:
        """If the working folder is hung, the action may be its cure. In an empty one, a relative path harms nothing."""
        with contextlib.suppress(disk.Hung):
            return await disk.in_thread(lambda: self._files().working_folder, about.ROOT_SECONDS)
        empty = os.path.join(self._config.state, "empty")
        await disk.in_thread(partial(os.makedirs, empty, 0o700, exist_ok=True), DISK_SECONDS)
        return empty

    @cached_property
    def _own_authorities(self) -> str:
        """A team's own, without which its inner sites would all seem to have bad certificates."""
        path = os.environ.get("SSL_CERT_FILE", "")
        return os.path.realpath(path) if os.path.isfile(path) else ""

    async def _probe(self, request: Request) -> Response:
        target = request.text.strip()
        read_target(target)
        if target not in self._config.probe_targets and not request.may_probe:
            return Response("needs_approval", target)
        timeout = self._config.timeout
        lines: list[str] = []
        authorities = self._own_authorities
        try:
            fields = await self._launcher.call(
                "bot.outpost.probes:probe",
                {"target": target, "seconds": timeout / 2, "watch": request.watch, "authorities": authorities},
                sandbox=Sandbox(read=[authorities] if authorities else [], network=True),
                timeout=timeout,
                preload=["bot.outpost.probes"],
                on_note=lines.append,
                asker=request.asker,
            )
        except ChildTimeout:
            fault = f"no answer within {timeout:g} s"
            lines.append(fault)
            fields = {"exit_code": 1, "failing": fault, "summary": fault}
        except ChildError as error:
            raise Refused(str(error)) from None
        output = CommandOutput()
        output.stdout.add("\n".join(lines).encode(errors="surrogateescape"))
        return replace(output.done(0), **fields)
