"""What a standard check is, and what its function returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bot.display.texts import say
from bot.oncall.incidents.wording import duration
from bot.store.alerts import Severity

View = TypeVar("View")


@dataclass(frozen=True)
class Lapse:
    """A length of time, for a Phrase."""

    seconds: float


class Phrase:
    """A text of the bot's, whose language each chat decides."""

    def __init__(self, key: str, /, **values: object) -> None:
        self._key = key
        self._values = values

    def worded(self, language: str) -> str:
        values = dict(self._values)
        for name, value in self._values.items():
            if isinstance(value, Lapse):
                values[name] = duration(value.seconds, language)
        return say(language, self._key, **values)


@dataclass(frozen=True)
class EvidenceCommand:
    """A read on the host, whose output joins the evidence when the alert begins."""

    command: str
    if_empty: Phrase


@dataclass(frozen=True)
class Observation:
    """One subject, as it is now. A subject that a check leaves out is fine."""

    text: Sequence[Phrase]
    value: float | None = 1  # compared with the limit; None if it is not known this time
    subject: str = ""  # such as a mount or a unit, if the check has several
    evidence: Sequence[str] = ()  # lines
    lookup: EvidenceCommand | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    grade: int = 0  # a higher one than before is news


@dataclass(frozen=True)
class Blind:
    """The check cannot see, so nothing is taken for fine."""

    why: str = ""


Seen = Sequence[Observation] | Blind


@dataclass(frozen=True)
class Limit:
    usual: float
    unit: str = ""
    lowest: float = 1  # that a person may set
    highest: float = 100
    release: float = 0.9  # an alert ends only past this multiple of the limit, so that it cannot flap
    is_floor: bool = False  # lower values are worse


@dataclass(frozen=True)
class StandardCheck(Generic[View]):
    name: str  # as a person types it
    title: Phrase
    severity: Severity
    look: Callable[[View], Seen]
    limit: Limit | None = None  # with none, whatever it observes is trouble
    rounds: int = 1  # in a row, before it fires
    minutes: float = 0  # for which those rounds must have lasted, however quickly they come
    calm: int = 1  # rounds in a row, before it is over
    once: bool = False  # it tells of an event, which has no end
