"""{today}, {yesterday} and {yesterday:%Y%m} in a report's SQL. Other braces, as in JSON, are left alone."""

import re
from datetime import date, timedelta

from bot.agent.tools import ToolError

_DATE = re.compile(r"\{(today|yesterday)(?::((?:%[YymdjGVu]|%-[md]|[\w/.: -])+))?\}")
_MEANT_AS_A_DATE = re.compile(r"\{\s*\w*?(?:today|yesterday|tomorrow|now|date|week|month|year)(?:\b|_)[^{}]*\}", re.I)


def filled(sql: str, today: date) -> str:
    """Refuses what a database would take without complaint, and answer wrongly."""

    def fill(match: re.Match[str]) -> str:
        text = (today - timedelta(match[1] == "yesterday")).strftime(match[2] or "%Y-%m-%d")
        before = re.sub(r"'[^']*'|\"[^\"]*\"|`[^`]*`|--.*|/\*[\s\S]*?(?:\*/|\Z)", "", sql[: match.start()])
        if re.search("[-/]", text) and not re.search("['\"`]", before):
            raise ToolError(f"put {match[0]} in quotes, or the database takes {text} for arithmetic.")
        return text

    if unknown := _MEANT_AS_A_DATE.search(_DATE.sub("", sql)):
        raise ToolError(f"{unknown[0]} is not known. Use {{today}}, {{yesterday}} or a form like {{today:%Y-%m-01}}.")
    return _DATE.sub(fill, sql)
