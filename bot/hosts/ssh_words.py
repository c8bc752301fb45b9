"""What `ssh` is given to run with, and what it says when it fails."""

import os

# Its own log, what it adds for each hop behind the one that failed, and its warning about post-quantum key exchange.
_NOISE = (
    "debug1",
    "OpenSSH_",
    "Authenticated",
    "Transferred",
    "Bytes per",
    "Warning: Permanently added",
    "kex_",
    "Connection closed by UNKNOWN",
    "** ",
)


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}


def explain(complaints: bytes, name: str) -> str:
    """Why a session with an enrolled host ended."""
    if b"Host key verification failed" in complaints or b"no matching host key type" in complaints:
        return f"its host key has changed. If that is expected, run `pocketops hosts update {name}`."
    if refuses_key(complaints):
        return f"it refuses the bot's key. Run `pocketops hosts update {name}`."
    return last_words(complaints)


def refuses_key(complaints: bytes) -> bool:
    return b"Permission denied (" in complaints


def last_words(said: bytes) -> str:
    lines = [line for line in said.decode(errors="replace").splitlines() if line and not line.startswith(_NOISE)]
    return printable(" ".join(lines[-3:])) or "the connection closed."


def printable(text: str) -> str:
    """A host's words as one short line, with nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text[-400:]).strip()
