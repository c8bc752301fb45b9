"""Markdown's blocks. markdown-it finds them, with each rule that would drop text switched off or narrowed."""

import functools
import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from bot.display.blocks import Table
from bot.telegram.render.folding import Kind, Piece, folded, joined
from bot.telegram.render.inline import CODE_SPAN, inline_runs
from bot.telegram.render.runs import BOLD, Mark, Run, marked, table_runs

MAX_PARSED = 50_000  # characters, about twelve messages; the rest is shown as typed
MAX_DEPTH = 16  # a quote counts one and a list two; deeper markers are shown as typed
MAX_HEADER = 1000  # characters in a table's first line

Rule = Callable[[StateBlock, int, int, bool], bool]

_QUOTE = Mark("blockquote")
_NARROWED = {  # what a line must look like for the rule to apply
    "fence": (rules_block.fence, r"```|~~~\w*$"),  # not a traceback's ~~~~^^^
    "blockquote": (rules_block.blockquote, r">(\s|$)"),  # not >=5 or >>> x
    "hr": (rules_block.hr, r"---+$"),
    "list": (rules_block.list_block, r"(?!\*( [\d*][\d*,/-]*){3}|[-*+]( [-*+])*$|\d+[.)]$)"),  # not cron's * * * * *
    "heading": (rules_block.heading, r"#+\s+[^\s#](?!.*\s#+$)"),  # not # a banner #
}
_LANGUAGE = re.compile(r"[a-zA-Z][\w+#-]{0,19}", re.ASCII)
_TABLE_RULE = re.compile(r"\|?+ *+:?-++:? *+(?>(\| *+:?-++:? *+)*)\|?")
_CELL_BORDER = re.compile(CODE_SPAN + r"|\\\||(?P<border>\|)")


def markdown_runs(text: str, fold: bool = False) -> list[Run]:
    head = text[:MAX_PARSED]
    pieces = _pieces(head)
    if tail := text[MAX_PARSED:]:
        pieces.append(Piece("prose", Run(head[len(head.rstrip()) :]), [Run(tail)]))
    return folded(pieces) if fold else joined(pieces)


def _pieces(text: str) -> list[Piece]:
    lines = text.split("\n")
    pieces: list[Piece] = []
    indents = [""]  # of the list items that are open
    bullets = ""  # of items whose first line is still to come
    quotes: list[Token] = []
    last_quote = None
    last_line = 0
    for token in _parser().parse(text):
        match token.type:
            case "blockquote_open":
                quotes.append(token)
            case "blockquote_close":
                quotes.pop()
            case "list_item_open":
                bullet = "• " if token.markup in "-*" else f"{token.info}{token.markup} "
                bullets = (bullets or indents[-1]) + bullet
                indents.append(indents[-1] + "   ")
            case "list_item_close":
                indents.pop()
            case "heading_open" | "paragraph_open":
                opener = token
            case "inline" | "fence" | "code_block" | "hr" | "table" if token.map:
                quote = quotes[0] if quotes else None
                gap = Run("\n" if token.map[0] == last_line else "\n\n")
                if quote and quote is last_quote:
                    gap = Run(gap.text, (_QUOTE,))
                kind: Kind = "item" if indents[-1] else "prose"
                if token.type == "inline":
                    body = [Run(bullets or indents[-1]), *_prose(token, opener, lines, indents[-1])]
                    if opener.type == "heading_open":
                        kind = "heading"
                else:
                    body = [Run(f"{bullets}\n" if bullets else ""), *_figure(token)]
                    if token.type == "table":
                        kind = "table"
                pieces.append(Piece(kind, gap, marked(body, _QUOTE) if quote else body))
                bullets = ""
                last_quote = quote
                last_line = token.map[1]
    return pieces


def _prose(token: Token, opener: Token, lines: list[str], indent: str) -> list[Run]:
    runs = inline_runs(token.content.replace("\n", f"\n{indent}"))
    if opener.type == "paragraph_open" or not token.map:
        return runs
    line = token.map[0]
    is_attached = 0 < line < len(lines) - 1 and lines[line + 1].strip()
    if opener.markup == "#" and (token.content[:1].islower() or is_attached):  # more likely a comment than a title
        return [Run(lines[line][lines[line].index("#") :])]
    return marked(runs, BOLD)


def _figure(token: Token) -> list[Run]:
    if token.type == "hr":
        return [Run("———")]
    if token.type == "table":
        return table_runs(token.meta["table"])
    info = token.info.strip()
    code = token.content.rstrip()
    if code and _LANGUAGE.fullmatch(info):
        return [Run(code, (Mark("pre", language=info),))]
    return [Run(f"{info}\n{code}".strip("\n"), (Mark("pre"),))]


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("zero", {"maxNesting": 2 * MAX_DEPTH}).enable("code").disable(["inline", "text_join"])
    rules = {name: _narrowed(rule, re.compile(pattern)) for name, (rule, pattern) in _NARROWED.items()}
    for name, rule in {**rules, "table": _table}.items():
        parser.block.ruler.at(name, rule, {"alt": ["paragraph"]})
        parser.enable(name)
    # A quote ends at the first line with no ">": searching on for lazy lines takes quadratic time.
    parser.block.ruler.push("quote_end", lambda _state, _start, _end, silent: silent, {"alt": ["blockquote"]})
    return parser


def _narrowed(rule: Rule, pattern: re.Pattern[str]) -> Rule:
    def narrowed(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        return state.level < MAX_DEPTH and bool(pattern.match(_line(state, start))) and rule(state, start, end, silent)

    return narrowed


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Unlike markdown-it's own rule, this keeps surplus cells, and pipes inside code."""

    def is_row(line: int) -> bool:
        return line < end and state.sCount[line] >= state.blkIndent and "|" in _line(state, line)

    if not (is_row(start) and is_row(start + 1) and _TABLE_RULE.fullmatch(_line(state, start + 1))):
        return False
    header = _line(state, start)
    if len(header) > MAX_HEADER:
        return False
    if not silent:
        columns = _cells(header, MAX_HEADER)
        rows: list[list[str | None]] = []
        state.line = start + 2
        while is_row(state.line):
            rows.append([*_cells(_line(state, state.line), len(columns))])
            state.line += 1
        token = state.push("table", "table", 0)
        token.map = [start, state.line]
        token.meta = {"table": Table(columns, rows)}
    return True


def _cells(line: str, most: int) -> list[str]:
    line = re.sub(r"^\||(?<!\\)\|$", "", line)
    borders = [match.start() for match in _CELL_BORDER.finditer(line) if match["border"]][: most - 1]
    cells = [line[left + 1 : right] for left, right in zip([-1, *borders], [*borders, len(line)], strict=True)]
    return ["".join(map(_spelt_out, inline_runs(cell.strip().replace("\\|", "|")))) for cell in cells]


def _spelt_out(run: Run) -> str:
    return run.text + "".join(f" ({mark.url})" for mark in run.marks if mark.url)


def _line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()
