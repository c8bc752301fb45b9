import itertools
import random
import re

import pytest

from bot.display.blocks import Table, Text
from bot.telegram.render import render

FAMILY = "👨‍👩‍👧‍👦"
QUOTES = {"blockquote", "expandable_blockquote"}


def covered(chunk, entity):
    """Raises if the entity starts or ends inside a surrogate pair."""
    data = chunk.text.encode("utf-16-le")
    return data[2 * entity["offset"] : 2 * (entity["offset"] + entity["length"])].decode("utf-16-le")


def checked(*blocks):
    """Renders, and holds the result to the Bot API's rules."""
    chunks = render(blocks)
    for chunk in chunks:
        units = len(chunk.text.encode("utf-16-le")) // 2
        assert chunk.text.strip() and units <= 4096 and len(chunk.entities) <= 100
        spans = [(e["offset"], e["offset"] + e["length"], e["type"]) for e in chunk.entities]
        assert all(covered(chunk, entity) for entity in chunk.entities)
        assert all(0 <= start < end <= units for start, end, _ in spans)
        for (start, end, outer), (inner_start, inner_end, inner) in itertools.combinations(spans, 2):
            assert start <= inner_start
            if inner_start < end:
                assert inner_end <= end and inner != outer and inner not in QUOTES
                assert outer not in ("code", "pre") and (inner not in ("code", "pre") or outer in QUOTES)
    return chunks


def markdown(text):
    return checked(Text(text, "markdown"))


def shown(text):
    [chunk] = markdown(text)
    return chunk.text, [(entity["type"], covered(chunk, entity)) for entity in chunk.entities]


def test_blocks_are_joined_and_only_markdown_is_parsed():
    styles = ["plain", "italic", "code", "collapsed", "markdown"]
    [chunk] = checked(Text(" \n"), *(Text("😀 **x**", style) for style in styles))
    assert chunk.text == "😀 **x**\n\n" * 4 + "😀 x"
    assert chunk.entities == [
        {"type": "italic", "offset": 10, "length": 8},
        {"type": "pre", "offset": 20, "length": 8},
        {"type": "expandable_blockquote", "offset": 30, "length": 8},
        {"type": "bold", "offset": 43, "length": 1},
    ]


@pytest.mark.parametrize("text", ["", " \n\t", "\u200b\u2800", "```\n```"])
def test_blank_text_gives_no_message(text):
    assert markdown(text) == checked(Table([], [])) == []


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and Ann <a@example.org>",
        "$HOME/$USER costs $5",
        "a || b || c",
        "__init__ and _private_ and my_var_name",
        "2*3*4 and 2**10 + 3**4 and (a+b)*c*(d) and 单价*数量*折扣",
        "*.log and *.gz, /var/*/x/*, **/node_modules/** and src/**/a/**",
        "count(*) and count(*), f(*args, **kwargs)",
        "138****1234, 张**，李**, a:***@one and b:***@two",
        r"C:\dir\* and \\server\_share and grep 'a\.b\[0\]'",
        "GET /?a=1&amp;b=2&copy=3 &#35;",
        "rm *tmp* or find . -name *error*",
        "# comment *here*",
        "## Section ##",
        "Set this:\n# Workers\nworker_processes 4;",
        "#!/bin/sh\n###\n#1",
        '[1]: https://example.org/a "title"\n\nsee [1] and [^note]',
        "<div>\nkept\n</div>\n\n<!-- too --> <think>x</think>",
        "handlers[0](request) and [x](javascript:alert(1)) and [y](/relative)",
        "* * * * * /bin/job\n* */2 * * * /bin/other\n\n* * * * *",
        ">=5 and\n>>> x\n>/dev/null",
        "Title\n=====",
        "x = a / b\n    ~~~~^^^\n~/a and ~/b, 1~2 or 3~4",
        "**unclosed and `unclosed",
        "7. seven\n7. again\n10) ten",
        "42.",
        "+ added",
    ],
)
def test_text_that_only_looks_like_markup_is_unchanged(text):
    assert shown(text) == (text, [])


@pytest.mark.parametrize(
    ("source", "text", "entities"),
    [
        ("**注意：**这里", "注意：这里", [("bold", "注意：")]),
        ("是**“星海”**和**50%**的", "是“星海”和50%的", [("bold", "“星海”"), ("bold", "50%")]),
        ("MySQL**很慢**，共**5**GB", "MySQL很慢，共5GB", [("bold", "很慢"), ("bold", "5")]),
        ("**/tmp/app*.log** is", "/tmp/app*.log is", [("bold", "/tmp/app*.log")]),
        ("*a* ~~b~~ ***c***", "a b c", [("italic", "a"), ("strikethrough", "b"), ("bold", "c"), ("italic", "c")]),
        ("**a *b***", "a b", [("bold", "a b"), ("italic", "b")]),
        ("**run `ls *` now**", "run ls * now", [("bold", "run "), ("code", "ls *"), ("bold", " now")]),
        ("`` a`b ``", "a`b", [("code", "a`b")]),
        ("# Disk\nfull\n\n## **Why**", "Disk\nfull\n\nWhy", [("bold", "Disk"), ("bold", "Why")]),
        ("- a\n  - b\n    c\n- d\n\n---", "• a\n   • b\n      c\n• d\n\n———", []),
        ("1. run\n   ```\n   ls\n   ```\n2. see", "1. run\nls\n2. see", [("pre", "ls")]),
        ("> a\n> > `b`\n\n> c\nd", "a\nb\n\nc\nd", [("blockquote", "a\nb"), ("code", "b"), ("blockquote", "c")]),
        ("```sql\n  select **1**", "  select **1**", [("pre", "  select **1**")]),
        ("Run:\n\n    ls\n      df", "Run:\n\nls\n  df", [("pre", "ls\n  df")]),
        ("```ls -la\nx\n```", "ls -la\nx", [("pre", "ls -la\nx")]),
        ("a\x00b\x1b\ud800\r\nc\u202e", "a␀b␛\ufffd\nc\ufffd", []),
    ],
)
def test_markdown_becomes_entities(source, text, entities):
    assert shown(source) == (text, entities)


def test_a_fence_names_its_language():
    assert markdown("```sql\nselect 1\n```")[0].entities[0]["language"] == "sql"


def test_links_and_images_keep_their_address():
    [chunk] = markdown('😀 [`docs`](https://example.org/a_(b) "Title") ![图](http://10.0.0.1:3000/c.png).')
    assert chunk.text == '😀 docs "Title" 图.'
    assert [entity["type"] for entity in chunk.entities] == ["text_link"] * 2
    assert chunk.plain() == '😀 docs (https://example.org/a_(b)) "Title" 图 (http://10.0.0.1:3000/c.png).'


@pytest.mark.parametrize(
    ("label", "url"),
    [
        ("panel", "http://localhost:3000"),
        ("panel", "https://example.org:99999"),
        ("panel", "https://example..org"),
        ("me", "tg://user?id=1"),
        ("bank", "https://bank.example@evil.example"),
        ("https://bank.example", "https://evil.example"),
        ("bank\u200b．example", "https://evil.example"),
    ],
)
def test_an_invalid_or_disguised_link_is_spelt_out(label, url):
    assert shown(f"[{label}]({url})") == (f"{label} ({url})", [])


def test_a_narrow_table_is_a_grid_and_a_wide_one_is_cards():
    grid = "游戏   n\n----  --\nDune  12"
    assert shown("Top:\n| 游戏 | n |\n|---|--:|\n| **Dune** | 12 |\nend") == (f"Top:\n{grid}\nend", [("pre", grid)])
    [chunk] = checked(Table(["id", "note"], [["1", "x" * 50], ["2", None]]))
    assert chunk.text == f"id: 1\nnote: {'x' * 50}\n\nid: 2\nnote: NULL"
    assert [(e["type"], covered(chunk, e)) for e in chunk.entities] == [("bold", "id: 1"), ("bold", "id: 2")]


def test_a_table_keeps_surplus_cells_pipes_and_links():
    text, _ = shown("a | b\n-|-\n`x | y` | 2 | extra\np \\| q | [docs](https://example.org/a/long/address)\n| short |")
    assert text == "a: x | y\nb: 2 | extra\n\na: p | q\nb: docs (https://example.org/a/long/address)\n\na: short"


@pytest.mark.parametrize(("unit", "gap"), [("one two\nthree four", "\n\n"), ("one 😀 two", "\n"), ("word", " ")])
def test_a_long_text_is_cut_at_the_largest_break(unit, gap):
    text = gap.join([unit] * 2000)
    chunks = checked(Text(text, "code"))
    assert len(chunks) > 1 and gap.join(chunk.text for chunk in chunks) == text
    assert all(chunk.text.endswith(unit) and covered(chunk, chunk.entities[0]) == chunk.text for chunk in chunks)


@pytest.mark.parametrize("emoji", ["😀", FAMILY, "🇨🇳", "👍🏽", "1️⃣"])
def test_a_cut_never_falls_inside_an_emoji(emoji):
    for lead in range(4):
        chunks = checked(Text("x" * lead + emoji * 2100))
        assert "".join(chunk.text.replace(emoji, "e") for chunk in chunks) == "x" * lead + "e" * 2100


def test_the_limits_are_used_to_the_full():
    assert [len(chunk.text) for chunk in checked(Text("x" * 4096))] == [4096]
    assert [len(chunk.text) for chunk in checked(Text("x" * 4097))] == [4096, 1]
    assert [len(chunk.entities) for chunk in markdown("**b** " * 250)] == [100, 100, 50]


@pytest.mark.parametrize(
    "unit", ["> ", "- ", "[", "[a](http://", "*a ", "**a** ", "`", "> ## h\na\n", "|a|\n|-|\n", "\u0301", " ", "\n"]
)
def test_hostile_input_ends_and_keeps_its_last_word(unit):
    assert "".join(chunk.text for chunk in markdown(unit * (60_000 // len(unit)) + "end")).endswith("end")


def test_random_markdown_keeps_every_word_in_order():
    rng = random.Random(1)
    marks = [
        *["*", "**", "***", "~~", "`", "``", "_", "__", "\\", "<", ">", "&", "[", "]", "(", ")", "![", "|", ":", '"'],
        *["\n", "\n\n", "\n> ", "\n- ", "\n   - ", "\n3. ", "\n# ", "\n## ", "\n```\n", "\n---\n", "\n    ", "\t"],
        *["](https://example.org)", "](http://host)", " ", " ", " ", "，", FAMILY, "\ud83d", "\x00", "\r"],
    ]
    for size in [40] * 500 + [3000] * 8:
        words = iter(range(size))
        text = "".join(rng.choice(marks) if rng.random() < 0.7 else f"字{next(words)}字" for _ in range(size))
        chunks = markdown(text)
        joined = "".join(chunk.plain() for chunk in chunks)
        assert re.findall(r"字\d+字", joined) == re.findall(r"字\d+字", text)
        assert all(joined.count(kept) == text.count(kept) for kept in [*"_\\<&，|", FAMILY, "example.org", "//host"])
        assert chunks == render([Text(text, "markdown")])


def test_random_literal_blocks_lose_only_white_space():
    rng = random.Random(2)
    pieces = ["word", "数据", FAMILY, "**", " ", "\n", "\n\n", "x" * 700, " " * 700]
    for _ in range(60):
        styles = rng.choices(["plain", "code", "italic", "collapsed"], k=rng.choice([1, 5, 150]))
        blocks = [Text("".join(rng.choices(pieces, k=rng.randint(0, 300 // len(styles)))), style) for style in styles]
        given, sent = ("".join("".join(each.text for each in side).split()) for side in (blocks, checked(*blocks)))
        assert sent == given
