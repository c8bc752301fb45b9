"""A host's response, as text for the model."""

from bot.outpost.protocol import Response


def decode(stream: str) -> str:
    return stream.encode(errors="surrogateescape").decode(errors="replace")


def describe(response: Response) -> str:
    """For any status. The caller says whether it is an error."""
    if response.status not in ("done", "timed_out"):
        return response.text
    stdout, stderr = decode(response.stdout), decode(response.stderr).rstrip()
    parts = [f"{response.text} Output so far:"] if response.status == "timed_out" else []
    parts += [stdout.rstrip("\n") if stdout.strip() or stderr else "(no output)", stderr and f"[stderr]\n{stderr}"]
    parts += [f"[{note}]" for note in response.notes]
    parts += [f"[exit code {response.exit_code}]"] if response.exit_code else []
    return "\n".join(filter(None, parts))
