"""Plans a whole line for following. All that is kept between runs is a cursor, which the bot stores."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from bot.outpost.follow import rules
from bot.outpost.follow.container import ContainerFollower, ContainerPlace
from bot.outpost.follow.journal import JournalFollower, JournalPlace
from bot.outpost.follow.logs import FilesPlace, LogFollower
from bot.outpost.follow.marks import LogFile
from bot.outpost.follow.news import NewLines
from bot.outpost.invocation import Invocation
from bot.outpost.parser import Pipeline
from bot.outpost.plan import Planner, is_cd
from bot.outpost.programs import containers, grep, ordinary
from bot.outpost.protocol import Record, Refused, Response, Unfollowable, read
from bot.outpost.sources import unopened
from bot.outpost.steps import Chain, PipelinePlan, Stage


class FollowedLine:
    def __init__(self, planner: Planner, pipelines: list[Pipeline], cursor: str, seconds: float) -> None:
        """Blocks on the disk. New lines are read for `seconds` at most, and the rest are left for the next run."""
        self.pipelines: list[Pipeline] = []
        self.plans: list[PipelinePlan] = []
        self.new_lines = NewLines()
        self._planner = planner
        self._cursor = cursor
        self._places = _places_in(cursor)
        self._seconds = seconds
        self._followers: list[LogFollower | JournalFollower | ContainerFollower] = []

        folder = ""
        after_cd = False
        for pipeline in pipelines:
            if _is_only_true(pipeline):
                continue
            if pipeline.after == "||" or (pipeline.after == "&&" and not after_cd):
                raise Unfollowable("a log that is read only on a condition would lose lines. Join the commands with ;")
            after_cd = is_cd(pipeline)
            if after_cd:
                folder = self._cd(pipeline, folder)
                continue
            self.pipelines.append(replace(pipeline, after=";"))
            self.plans.append({"": self._stages(pipeline, folder)})
        if not self._followers:
            raise Unfollowable(f"this reads no log, and new lines come only from {rules.LOGS}.")

    def answer(self, response: Response, failure: str) -> Response:
        """After a failure the place is kept, so that nothing is missed or repeated."""
        blind = response.stderr.strip()[:300] or response.blind
        if response.status != "done" or failure:
            return replace(response, stdout="", exit_code=0, blind=blind or failure, cursor=self._cursor)
        response = replace(response, stdout="", exit_code=0, truncated=False, blind=blind)
        if self._places:
            response = self.new_lines.put_in(response)
        notes = list(response.notes)
        for follower in self._followers:
            if response.new_lines and isinstance(follower, LogFollower):
                notes += follower.take_doubts()
        cursor = json.dumps([asdict(follower.place()) for follower in self._followers], separators=(",", ":"))
        return replace(response, notes=notes, cursor=cursor)

    def _cd(self, pipeline: Pipeline, folder: str) -> str:
        cd = self._planner.cd(pipeline, folder)
        if cd.error:
            raise Refused(cd.error)
        return cd.folder

    def _stages(self, pipeline: Pipeline, folder: str) -> list[Stage]:
        first, *later = rules.followable([self._planner.check(command, folder) for command in pipeline.commands])
        if first.program.special == "journal":
            journal = JournalFollower(first, self._place(JournalPlace))
            self._followers.append(journal)
            return [journal.stage(), *self._planner.stages(later)]
        if containers.is_logs(first):
            container = ContainerFollower(first, self._place(ContainerPlace), self._seconds)
            self._followers.append(container)
            return [container.stage(), *self._planner.stages(later)]
        return [self._files(first), *self._planner.stages(later)]

    def _files(self, call: Invocation) -> Stage:
        if call.stdin:
            call = replace(call.reading([call.stdin]), stdin=None)
        if call.program.special == "grep":
            call = grep.resolve(call).call
        try:
            follower = LogFollower(call, self._place(FilesPlace), self._seconds)
        except OSError as error:
            raise Refused(f"a log changed while its place was being found: {error}") from None
        self._followers.append(follower)
        return Stage(follower.chains(partial(_reading_new_lines, call)), call.sources, unopened(call.sources))

    def _place(self, kind: type[Record]) -> Record | None:
        """Where the next follower stopped, or None on a first run."""
        try:
            return read(kind, self._places[len(self._followers)])
        except (IndexError, ValueError):
            return None


def _places_in(cursor: str) -> list[Any]:
    try:
        places = json.loads(cursor)
    except ValueError:
        return []
    return places if isinstance(places, list) else []


def _is_only_true(pipeline: Pipeline) -> bool:
    """As in grep ERROR app.log || true."""
    return [word.text for command in pipeline.commands for word in command.words] == ["true"]


def _reading_new_lines(call: Invocation, file: LogFile | None) -> Chain:
    if rules.only_passes_on(call):
        return []
    call = call.reading([])
    if call.program.special == "grep":
        return grep.on_input(call, file.name if file else "")
    return ordinary.steps(call)
