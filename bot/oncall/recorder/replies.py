"""A host's replies. They are untrusted: each is checked for its shape and size, and all its text is masked and cut."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from bot.display.blocks import clip, well_formed
from bot.hosts.output import decode
from bot.masking import Secrets
from bot.outpost.recording.edits import SECTION, indent
from bot.store.samples import Change, FolderSize, HostMap, Moment, Sample, Unseen, Whole

TEXT_CHARS = 140
MAX_DEPTH = 8
MAX_VALUES = 30_000
MAX_CONTEXT_CHARS = 4000
MAX_EDITS = 100
HEADING_CHARS = 40

Shape = TypeVar("Shape", bound=BaseModel)
PartName = Literal["packages", "files", "links", "units", "unit_runs", "containers", "container_runs", "ports"]
_InContext = Annotated[list[str], Field(min_length=1, max_length=8)]  # a line, after those that lead up to it


class BadReply(Exception):
    pass


class SurveyedPart(BaseModel):
    digest: str
    items: dict[str, str] = Field(max_length=4000)
    times: dict[str, float] = {}  # by the host's clock; under "", for all
    skipped: list[str] = Field([], max_length=50)


class FileEdit(BaseModel):
    before: str  # the hash of the content that was edited
    lines: list[str]


class HostEvent(BaseModel):
    at: Moment
    kind: Literal["login", "sudo", "journal", "file", "link", "package"]
    subject: str
    before: str = ""
    after: str = ""

    def change(self, clock_offset: float) -> Change:
        at = min(max(0, self.at - clock_offset), 1e11)
        return Change(at=at, kind=self.kind, subject=self.subject, before=self.before, after=self.after)


class SurveyReply(BaseModel):
    parts: dict[PartName, SurveyedPart]
    edits: dict[str, FileEdit] = {}
    events: list[HostEvent] = Field(max_length=40)
    events_until: Moment | None
    unseen: list[Unseen] = Field(max_length=20)
    map: HostMap


class SampleReply(BaseModel):
    received: Moment  # by the host's clock
    replied: Moment
    sample: Sample
    folders: list[FolderSize] | None = Field(None, max_length=10)
    survey: SurveyReply | None = None


class ChangesReply(BaseModel):
    survey: SurveyReply


class TracesReply(BaseModel):
    events: list[HostEvent] = Field(max_length=800)
    unseen: list[str] = Field(max_length=20)


class _SentEdit(BaseModel):
    before: str = Field(max_length=64)
    removed: list[_InContext] = Field(max_length=6)
    added: list[_InContext] = Field(max_length=6)
    more: Whole


def read_reply(shape: type[Shape], data: Mapping[str, Any], secrets: Secrets) -> Shape:
    """Raises BadReply. A survey may hold thousands of names to mask, so call it in a thread."""
    cleaner = _Cleaner(secrets)
    try:
        survey = data.get("survey")
        if not isinstance(survey, dict):
            return shape.model_validate(cleaner.clean(data))
        cleaned = cleaner.clean({**data, "survey": survey | {"edits": {}}})
        cleaned["survey"]["edits"] = cleaner.edits(survey.get("edits"))
        return shape.model_validate(cleaned)
    except ValidationError as error:
        fault = error.errors()[0]
        where = clip(".".join(map(str, fault["loc"])), 80)
        raise BadReply(f"its reply is not what an outpost sends ({cleaner.text(where)}: {fault['msg']}).") from None


class _Cleaner:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._room = MAX_VALUES

    def clean(self, value: Any, depth: int = 0) -> Any:
        self._room -= 1
        if self._room < 0 or depth > MAX_DEPTH:
            raise BadReply("its reply is larger than any that an outpost sends.")
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.clean(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {self.text(name): self.clean(item, depth + 1) for name, item in value.items()}
        return value

    def text(self, text: str) -> str:
        """One line, so that a host cannot write under another's name."""
        shown = " ".join(self._secrets.mask_start(_readable(text), TEXT_CHARS).split())
        shown = "".join(filter(str.isprintable, shown))
        return shown + "…" if len(text) > TEXT_CHARS else shown

    def edits(self, sent: Any) -> dict[str, FileEdit]:
        if not isinstance(sent, dict):
            return {}
        edits = {}
        for path in list(sent)[:MAX_EDITS]:
            edit = _SentEdit.model_validate(_decoded(sent[path]))
            lines = [f"- {self._last_line(lines)}" for lines in edit.removed]
            lines += [f"+ {self._last_line(lines)}" for lines in edit.added]
            if edit.more:
                lines.append(f"… and {edit.more} more lines")
            edits[self.text(path)] = FileEdit(before=edit.before, lines=lines)
        return edits

    def _last_line(self, lines: list[str]) -> str:
        """Masked together with those before it, since a secret's name may stand on another line than its value."""
        together = "\n".join(line[:MAX_CONTEXT_CHARS] for line in lines)
        *above, line = self._secrets.mask(together).split("\n")
        if headings := _headings(above, line):
            return f"{self.text(line)}  (in {self.text(' > '.join(headings))})"
        return self.text(line)


def _headings(above: list[str], line: str) -> list[str]:
    """The section and the blocks that a line stands in, since a file may hold one setting several times."""
    headings = []
    depth = indent(line)
    for earlier in reversed(above):
        is_section = SECTION.fullmatch(earlier)
        if is_section or (earlier.strip() and indent(earlier) < depth):
            depth = indent(earlier)
            headings.append(clip(earlier.strip(' \t:{"-|>'), HEADING_CHARS))
        if is_section:
            break
    return [heading for heading in reversed(headings) if heading]


def _decoded(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return _readable(value)
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_decoded(item, depth + 1) for item in value]
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {name: _decoded(item, depth + 1) for name, item in value.items()}
    return value


def _readable(text: str) -> str:
    """A host sends bytes that are not UTF-8, such as a comment in GBK, as surrogate escapes."""
    if text.isascii():
        return text
    return well_formed(decode(text[:MAX_CONTEXT_CHARS]))
