"""Pocketops with one more tool. Run it as you would `pocketops`: .venv/bin/python examples/send_report.py"""

from pathlib import Path

from bot import Attachment, Result, ToolError, main

REPORTS = Path("reports")


def send_report(name: str) -> Result:
    """Send the person one of the team's saved reports, by file name."""
    # The model chooses `name`, so look it up; never join it to a path.
    reports = {path.name: path for path in REPORTS.glob("*") if path.is_file()}
    if name not in reports:
        raise ToolError(f"there is no such report. Choose from: {', '.join(sorted(reports)) or 'none'}.")
    return Result(f"Sent {name}.", files=[Attachment(name, reports[name].read_bytes())])


if __name__ == "__main__":
    main(tools=[send_report])
