"""Whether PowerShell may open a file. All of this blocks on the disk."""

import os
import re
import subprocess
from dataclasses import dataclass

from bot.outpost.files import Files
from bot.outpost.programs.chinese import holds_in_gbk
from bot.outpost.sources import CheckedPath, Unreadable

_SECOND_NAME = re.compile(r"~\d|(?<!^.):|[. ](\\|$)")  # on Windows: a short name, a stream, or an ignored ending


@dataclass(frozen=True)
class FileGate:
    files: Files
    windows: bool
    line: str  # the command, whose words may be what it searches for

    def refusal(self, path: str, read_as: str) -> str:
        """Why this full path, as PowerShell writes it, may not be read, or "".

        `read_as` is "bytes", "utf8", or "given" if the command names an encoding.
        """
        if self._could_be_another(path):
            return f"{path} could stand for another file, so it is not readable. Use the file's full name."
        try:
            source = self.files.check(wsl_path("-u", path) if self.windows else path, "/")
        except Unreadable as refusal:
            return str(refusal)
        if not (source.identity or source.kernel):
            return f"{path} cannot be opened by the bot's user."
        if self._shares_an_uploads_name(source):
            self.files.notes.append(f"{path} is the server's file. For the upload of that name, use run_command.")

        # A search of these would find nothing, and that would pass for a count of zero.
        if read_as != "bytes" and source.packed:
            return f"{path} is compressed, so PowerShell cannot see its text. Use zgrep in run_command."
        if read_as == "utf8" and holds_in_gbk(source, self.line):
            return f"{path} is not UTF-8, so Chinese words would not be found in it. Add -Encoding gb18030."
        return ""

    def _could_be_another(self, path: str) -> bool:
        if self.windows:
            return bool(_SECOND_NAME.search(path))
        return "\\" in path  # pwsh would take a backslash for a slash

    def _shares_an_uploads_name(self, source: CheckedPath) -> bool:
        if not self.files.uploads:
            return False
        upload = os.path.join(self.files.uploads, os.path.basename(source.real))
        return os.path.isfile(upload) and os.path.realpath(upload) != source.real


def wsl_path(direction: str, path: str) -> str:
    """`direction` is "-u" for WSL's name of a Windows path, and "-w" for the reverse."""
    done = subprocess.run(["wslpath", direction, path], capture_output=True)
    if done.returncode:
        raise Unreadable(f"wslpath cannot translate {path} between Windows and WSL.")
    return os.fsdecode(done.stdout).removesuffix("\n")
