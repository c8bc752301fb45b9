"""How often the check of figures speaks up: on ordinary answers, on the model's own figures, and on miscopied ones.

python -m benchmarks.figures
"""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from bot.agent.messages import Call, Output, Question, Reply
from bot.assistant.figures import unsupported

LONG_FIGURE = re.compile(r"(?<![\w.:,/-])(?=[\d,.]{3}\d)\d[\d,]*+(?:\.\d++)?(?![:/年-]|\.\d)", re.ASCII)


@dataclass
class Case:
    question: str
    results: list[str]
    answer: str
    own: list[str] = field(default_factory=list)

    def named(self, answer=None):
        calls = tuple(Call(str(number), "query_db", "{}") for number in range(len(self.results)))
        outputs = [Output(call.id, result) for call, result in zip(calls, self.results, strict=True)]
        return unsupported(answer or self.answer, [Question(self.question), Reply("", calls), *outputs])

    def miscopies(self):
        """The answer with the first digit of one of its longer figures changed, for each of those."""
        for match in LONG_FIGURE.finditer(self.answer):
            wrong = (int(match[0][0]) + 2) % 9 + 1
            yield f"{self.answer[: match.start()]}{wrong}{self.answer[match.start() + 1 :]}"


def cases():
    files = sorted(Path(__file__).parent.glob("*.toml"))
    return [Case(**case) for file in files for case in tomllib.loads(file.read_text("utf-8"))["case"]]


def main():
    ordinary = [case for case in cases() if not case.own]
    others = [case for case in cases() if case.own]
    for case in ordinary + others:
        if case.named() != case.own:
            print(f"{case.question}: named {case.named()}, labelled {case.own}")
    miscopies = [bool(case.named(wrong)) for case in ordinary if not case.named() for wrong in case.miscopies()]
    print(f"Ordinary answers left alone: {sum(not case.named() for case in ordinary)} of {len(ordinary)}")
    print(f"Own figures named exactly: {sum(case.named() == case.own for case in others)} of {len(others)}")
    print(f"Miscopied figures named: {sum(miscopies)} of {len(miscopies)}")


if __name__ == "__main__":
    main()
