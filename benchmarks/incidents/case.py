"""An incident, as the files in cases/ give it. `${name}` stands for a value of the staged world."""

import random
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.incidents.logs import Lines

VALUE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class StagedAlert:
    name: str
    on: list[str]  # its hosts
    began: float | None = None  # minutes from now; with none, at the change
    language: str = "en"


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # its file
    ask: str  # a question, or the summary of its alert
    path: list[dict]  # the reference calls: `tool`, and the arguments
    evidence: list[str]  # patterns that their results hold
    right: list[str]  # answers that the verdict must accept,
    wrong: list[str]  # and plausible ones that it must not
    cause: list[str] = field(default_factory=list)  # patterns that a right answer's conclusion holds
    facts: list[str] = field(default_factory=list)  # patterns that it holds anywhere
    never: list[str] = field(default_factory=list)  # patterns that no right answer holds
    order: str = ""  # a pattern that marks a log line's order, and a call or an answer that obeys it
    alert: StagedAlert | None = None
    sets: list[str] = field(default_factory=list)
    stage: str = ""  # bash, after stage.sh and before the bot starts
    change: str = ""  # bash, once the recorder has seen the hosts
    undo: str = ""  # for what outlasts its processes and the hosts' files
    logs: list[Lines] = field(default_factory=list)  # among the routine ones
    metrics: dict[str, list[list[float]]] = field(default_factory=dict)  # corners: [hours since yesterday began, value]

    @property
    def probes(self):
        return any(call["tool"] == "probe" for call in self.path)

    def filled(self, values):
        quoted = {name: re.escape(value) for name, value in values.items()}
        texts = {key: _fill(getattr(self, key), values) for key in ("ask", "path", "right", "wrong")}
        patterns = {key: _fill(getattr(self, key), quoted) for key in ("evidence", "cause", "facts", "never", "order")}
        return replace(self, **texts, **patterns)


def _fill(item, values):
    if isinstance(item, list):
        return [_fill(each, values) for each in item]
    if isinstance(item, dict):
        return {key: _fill(each, values) for key, each in item.items()}
    return VALUE.sub(lambda name: values[name[1]], item)


def _read(file):
    for name, fields in tomllib.loads(file.read_text("utf-8")).items():
        fields["logs"] = [Lines(**lines) for lines in fields.get("logs", [])]
        if "alert" in fields:
            fields["alert"] = StagedAlert(**fields["alert"])
        yield Case(name, file.stem, **fields)


CASES = [case for file in sorted(Path(__file__).with_name("cases").glob("*.toml")) for case in _read(file)]


def select(words):
    """By name, kind or set, in the order given; all of them if there is no word."""
    known = dict.fromkeys(word for case in CASES for word in _words_for(case))
    unknown = [word for word in words if word not in known]
    if unknown:
        raise ValueError(f"Not known: {', '.join(unknown)}. The sets, kinds and names are: {', '.join(known)}.")
    chosen = {case.name: case for word in words for case in CASES if word in _words_for(case)}
    return list(chosen.values()) or CASES


def _words_for(case):
    return [*case.sets, case.kind, case.name]


def numbered(cases, seed, part=1, parts=1):
    """Shuffled, by number. Runs with one seed and different parts share the cases out."""
    shuffled = random.Random(seed).sample(cases, len(cases))
    return dict(list(enumerate(shuffled, 1))[part - 1 :: parts])
