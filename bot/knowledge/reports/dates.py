"""{today}, {yesterday} and {yesterday:%Y%m} in a report's SQL. Other braces, as in JSON, are left alone."""

import re
from datetime import date, timedelta

from bot.agent.tools import ToolError

DATE = re.compile(r"\{(today|yesterday)(?::(?=[^}]*%)((?:%[YymjGVu]|%-?d(?!-\d)|%-m|[\w/.: -])+))?\}")
_BRACES = re.compile(r"(?P<json_path>#(?:>>?|-)\s*')?[${]?\{(?P<inside>[^{},]{1,80})\}")
_MEANT_AS_A_DATE = re.compile(
    r"\s*(?:\w+_)?(?:(?:today|yesterday|tomorrow).*|(?:now|date|day|week|month|year)s?(?:_\w+)?\s*(?:[-+].*|:[%y].*)?)",
    re.IGNORECASE,
)
_QUOTED_OR_COMMENT = re.compile(
    r"""'\\'(?!')|'(?:\\[\s\S]|[^'\\])*'|"[^"]*"|`[^`]*`|(?:--|# ).*|/\*[\s\S]*?(?:\*/|\Z)"""
)


def filled(sql: str, today: date) -> str:
    """Refuses what a database would take without complaint, and answer wrongly."""
    unquoted = _QUOTED_OR_COMMENT.sub(lambda span: " " * len(span[0]), sql)

    def fill(braces: re.Match[str]) -> str:
        if braces["json_path"] or not _MEANT_AS_A_DATE.fullmatch(braces["inside"]):
            return braces[0]
        if not (known := DATE.fullmatch(braces[0])):
            raise ToolError(
                f"{braces[0]} is not known. Use {{today}}, {{yesterday}} or a form like {{today:%Y-%m-01}}. "
                "If it is an array, write array['…']."
            )
        text = (today - timedelta(known[1] == "yesterday")).strftime(known[2] or "%Y-%m-%d")
        if re.search("[-/]", text) and unquoted[braces.start()] == "{":
            raise ToolError(f"put {braces[0]} in quotes, or the database takes {text} for arithmetic.")
        return text

    return _BRACES.sub(fill, sql)
