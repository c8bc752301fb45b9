import io
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font
from PIL import Image

from bot.agent.tools import Context, Person, ToolError
from bot.data.charts import drawing, picture, tool
from tests.databases import launched

COUNT = "with recursive n(i) as (select 0 union all select i + 1 from n where i < {}) "


@pytest.fixture
async def chart(tmp_path):
    sqlite3.connect(tmp_path / "a.db").execute("create table t(n)").connection.close()
    async with launched(DATABASE_URL=f"sqlite:///{tmp_path}/a.db", POCKETOPS_HOME=tmp_path) as (databases, launcher):
        query = tool.chart_tool(databases, launcher)
        yield lambda sql, kind, **more: query.run({"sql": sql, "kind": kind, **more}, Context(Person(1, "analyst")))


@pytest.mark.parametrize(
    ("kind", "select", "said"),
    [
        ("line", "date('2026-01-01', (i / 2) || ' days') d, 'g' || (i % 2) g, i * 900 paid, 0.1 rate", "to 2026-01-15"),
        ("bar", "datetime('2026-01-01', i || ' hours'), nullif(i, 3)", "30 values"),
        ("bar", r"'$\bad{$ ' || i || hex(zeroblob(200)), i - 9, null", "20 largest of 30"),
        ("stacked", "i / 10 k, 'g' || (i % 10) g, i - 9", "… (+3)"),
        ("pie", "'游戏 ' || i, i", "22 smallest"),
    ],
)
async def test_a_picture_with_data_in_it_arrives(chart, kind, select, said):
    result = await chart(COUNT.format(29) + f"select {select} from n", kind, title="$^_^$ 付费\x00")
    picture = Image.open(io.BytesIO(result.files[0].data)).convert("RGB")
    assert said in result.text and result.files[0].name == "chart.png" and picture.width == 1080
    assert {colour: count for count, colour in picture.getcolors(1 << 24)}[0x00, 0x72, 0xB2] > 2000


async def test_a_series_keeps_its_colour_in_the_next_chart(chart):
    def commonest(result):
        counts = Image.open(io.BytesIO(result.files[0].data)).convert("RGB").getcolors(1 << 24)
        return sorted(counts)[-2][1]  # after white

    first = await chart("select 'a' k, 1 n union all select 'b', 9", "pie")
    assert commonest(first) == commonest(await chart("select 'x' k, 5 b", "bar")) == (0xE6, 0x9F, 0x00)


def test_large_numbers_are_shortened_in_the_reader_s_units():
    assert picture._short(123_456_789, 3, "", picture.SCALES) == "123M"
    assert [picture._short(n, 3, "", picture.CHINESE_SCALES) for n in (9999, 25e3, 1.234e8)] == [
        "9,999",
        "2.5万",
        "1.23亿",
    ]


async def test_chinese_needs_a_font_and_finds_one_installed_later(chart, tmp_path, monkeypatch):
    listed = [font for font in findSystemFonts() if FT2Font(font).get_char_index(ord("北"))]
    (fonts := tmp_path / "fonts").mkdir()
    monkeypatch.setattr(drawing, "FONT_FOLDERS", [str(fonts)])
    with pytest.raises(ToolError, match=r"can draw 北.*fonts-wqy-microhei"):
        await chart("select '北' k, 1 n", "bar")
    shutil.copy(listed[0], fonts)
    north, south = [(await chart(f"select '{label}' k, 1 n", "bar")).files[0].data for label in "北南"]
    assert north != south  # two boxes would be the same picture


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (COUNT.format(20_000) + "select i, i from n", "20,000 rows"),
        ("select 'a', -1", "kind=bar"),
        ("drop table t", "read"),
    ],
)
async def test_refusals(chart, sql, cause):
    with pytest.raises(ToolError, match=cause):
        await chart(sql, "pie")


def test_the_bot_imports_no_heavy_library():
    code = "import sys, bot.data.charts.tool, bot.data.uploads.loader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=Path(tool.__file__).parents[3], text=True)
    assert not {"duckdb", "python_calamine", "numpy", "matplotlib"} & set(modules.split())
