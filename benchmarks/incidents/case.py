"""An incident, as the files in cases/ give it. `${name}` stands for a value of the staged world."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

VALUE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # its file
    ask: str
    path: list[dict]  # the reference calls: `tool`, and the arguments
    evidence: list[str]  # patterns that their results hold
    facts: list[str]  # patterns that a right answer holds
    right: str  # an answer that the scorer must accept,
    wrong: str  # and a plausible one that it must not
    stage: str = ""  # bash, after stage.sh
    undo: str = ""  # for what outlasts its processes and the hosts' files
    metrics: dict[str, list[list[float]]] = field(default_factory=dict)  # corners: [hours since yesterday began, value]
    alert: bool = False  # `ask` is what an alert says
    never: list[str] = field(default_factory=list)  # patterns that no right answer holds
    order: str = ""  # a pattern that marks a log line's order, and a call or an answer that obeys it

    def filled(self, values):
        def fill(item, quote=str):
            if isinstance(item, list):
                return [fill(each, quote) for each in item]
            if isinstance(item, dict):
                return {key: fill(each, quote) for key, each in item.items()}
            return VALUE.sub(lambda name: quote(values[name[1]]), item)

        texts = {key: fill(getattr(self, key)) for key in ("ask", "path", "right", "wrong")}
        patterns = {key: fill(getattr(self, key), re.escape) for key in ("evidence", "facts", "never", "order")}
        return replace(self, **texts, **patterns)


CASES = [
    Case(name, file.stem, **fields)
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for name, fields in tomllib.loads(file.read_text("utf-8")).items()
]


def select(words):
    """By id or kind, in the order given; all of them if there is no word."""
    known = dict.fromkeys(word for case in CASES for word in (case.kind, case.name))
    if unknown := [word for word in words if word not in known]:
        raise ValueError(f"Not known: {', '.join(unknown)}. The kinds and ids are: {', '.join(known)}.")
    chosen = {case.name: case for word in words for case in CASES if word in (case.name, case.kind)}
    return list(chosen.values()) or CASES
