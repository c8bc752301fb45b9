"""The commands that change something, as the owner lists them. A word may hold a value: {int}, {name} or {a,b}."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.outpost.keyboard import untype
from bot.outpost.parser import Command, Pipeline, parse
from bot.outpost.protocol import Refused

Argv = tuple[str, ...]

KINDS = {"{int}": "[0-9]{1,18}", "{name}": "[A-Za-z0-9][A-Za-z0-9_.@-]{0,199}"}
_CHOICES = r"\{ *[\w.@:/+=-]+(?: *[,，、] *[\w.@:/+=-]+)+ *\}"
_OR = "\ue000"  # stands for a choice's comma, which the parser would refuse
_VALUE = rf"(\{{(?:int|name|[^{{}}]*{_OR}[^{{}}]*)\}})"


@dataclass(frozen=True)
class Action:
    template: Argv
    patterns: tuple[str, ...]  # one for each word

    def matches(self, argv: Argv) -> bool:
        return len(argv) == len(self.patterns) and all(map(re.fullmatch, self.patterns, argv))


def read_action(entry: str) -> Action:
    """Raises ValueError, which says what is wrong."""
    try:
        pipelines = parse(re.sub(_CHOICES, _without_commas, untype(entry)))
    except Refused as error:
        raise ValueError(f"{entry!r}: {error}") from None
    words = pipelines[0].commands[0].words
    if not _is_one_bare_command(pipelines) or any(word.pattern for word in words):
        raise ValueError(
            f"{entry!r}: an action is one program and its arguments, with no pipe, &&, redirect or "
            "wildcard. Separate actions with ; and put anything longer in a script."
        )
    texts = [word.text for word in words]
    program = texts[0]
    if re.search("[={]", program) or ("/" in program and not os.path.isabs(program)):
        raise ValueError(f"{entry!r}: start with a program's name or its absolute path.")
    for text in texts:
        if re.fullmatch(r"[{｛]\w*[}｝]", text) and text not in (*KINDS, "{}"):
            raise ValueError(f"{entry!r}: {text} is not a kind of value. Use {{int}}, {{name}} or {{one,another}}.")
    template = tuple(text.replace(_OR, ",") for text in texts)
    return Action(template, tuple(map(_pattern, texts)))


def _without_commas(choices: re.Match[str]) -> str:
    return re.sub("[,，、]", _OR, choices[0].replace(" ", ""))


def _is_one_bare_command(pipelines: list[Pipeline]) -> bool:
    commands = [command for pipeline in pipelines for command in pipeline.commands]
    return commands == [Command(commands[0].words)]


def _pattern(word: str) -> str:
    pattern = ""
    for part in re.split(_VALUE, word):
        if part in KINDS:
            pattern += KINDS[part]
        elif re.fullmatch(_VALUE, part):
            choices = part[1:-1].split(_OR)
            pattern += "(" + "|".join(map(re.escape, choices)) + ")"
        else:
            pattern += re.escape(part)
    return pattern


def action_in(pipelines: list[Pipeline], actions: Sequence[Action]) -> Argv | None:
    """The words of the action that a line is. Raises Refused if the line holds one among other things."""
    for pipeline in pipelines:
        for command in pipeline.commands:
            argv = tuple(word.text for word in command.words)
            if not any(action.matches(argv) for action in actions):
                continue
            if not _is_one_bare_command(pipelines):
                raise Refused(f"an action needs approval, so send it alone, as exactly: {spell(argv)}")
            return argv
    return None


def actions_near(pipelines: list[Pipeline], actions: Sequence[Action]) -> list[str]:
    """Those that a refused line may have meant."""
    programs = {os.path.basename(command.words[0].text) for each in pipelines for command in each.commands}
    near = []
    for action in actions:
        if any(os.path.basename(word) in programs for word in action.template[:3]):  # sudo -n may come first
            near.append(spell(action.template))
    return near


def spell(argv: Sequence[str]) -> str:
    """With as few quotes as will still be read back as the same words."""
    return " ".join(map(_quoted, argv))


def _quoted(word: str) -> str:
    without_values = re.sub(_CHOICES + r"|\{(int|name)\}", "x", word)
    if re.fullmatch(r"[\w@%+=:,./-]+", without_values):
        return word
    if "'" not in word:
        return f"'{word}'"
    return '"' + re.sub(r'([$`"\\])', r"\\\1", word) + '"'
