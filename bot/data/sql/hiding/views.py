"""Follows hidden columns through a view's definition, to the view's own columns."""

from collections.abc import Collection

from bot.data.sql.statement import Statement


def in_conditions(body: Statement) -> list[bool]:
    """For each token, whether it only helps to choose, group or order rows, so that its value is not returned."""
    found = []
    around = [False]  # whether the statement, and each open parenthesis, lies inside a condition
    clauses = [""]  # the condition that has begun within each
    for index, word in enumerate(body.words):
        if word == "(":
            around.append(around[-1] or bool(clauses[-1]))
            clauses.append("")
        elif word == ")" and len(around) > 1:
            around.pop()
            clauses.pop()
        elif _starts_a_condition(body, index):
            clauses[-1] = word
        elif word in ("select", "from", "join") or (word == "," and clauses[-1] in ("on", "using")):
            clauses[-1] = ""
        found.append(around[-1] or bool(clauses[-1]))
    return found


def exposing_columns(body: Statement, exposing: Collection[int], columns: list[str]) -> set[str] | None:
    """The view's columns that are made from the tokens at these indexes. None if that cannot be told."""
    items = _select_list(body)
    if not items or not all(items[0].start <= index < items[-1].stop for index in exposing):
        return None
    stars = [item[-1] for item in items if item and body.is_star(item[-1])]
    if stars:
        # A star keeps the names of its columns, unless the view has a list of its own.
        renames = "(" in body.words[: items[0].start]
        return set() if set(exposing) <= set(stars) and not renames else None
    if len(items) != len(columns):
        return None
    return {column for column, item in zip(columns, items, strict=True) if any(index in item for index in exposing)}


def _starts_a_condition(body: Statement, index: int) -> bool:
    word = body.word(index)
    before = body.word(index - 1)
    if before in (".", "as", "distinct", "within"):
        return False
    if word in ("group", "order"):  # inside an aggregate, ORDER BY can choose the value that is returned
        return body.depths[index] == 0
    return word in ("where", "having", "on", "using")


def _select_list(body: Statement) -> list[range]:
    """Nothing, unless the view is a single SELECT."""
    outer = [index for index, depth in enumerate(body.depths) if depth == 0]
    words = [body.word(index) for index in outer]
    if "select" not in words or {"union", "intersect", "except"} & set(words):
        return []
    start = outer[words.index("select")] + 1
    if "with" in body.words[:start]:
        return []
    ends = [index for index in outer if index > start and body.word(index) == "from"]
    ends = [index for index in ends if body.word(index - 1) != "distinct"]
    return body.items(start, ends[0] if ends else len(body.tokens))
