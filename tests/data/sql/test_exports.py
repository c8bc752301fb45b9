import csv
import io
import subprocess
import sys
import zipfile
from dataclasses import replace
from datetime import date, datetime

import pytest
from python_calamine import CalamineWorkbook

from bot.agent.tools import ToolError
from bot.data.scratch import scratch, sweep
from tests.databases import OWNER, exporting

TRICKY = """
select '=1+1' as "@head", -98.5 as refund, 1234567890123456789 as id, '007' as code, '星海,"a"' as game, null as gap,
  '<r><f>1</f></r>' as markup
"""
COUNT = "with n(i) as (select 1 union all select i + 1 from n) select {} from n"


@pytest.fixture
async def export(tmp_path):
    async with exporting(POCKETOPS_HOME=tmp_path) as tool:
        yield lambda sql, format, context=OWNER, **more: tool.run({"sql": sql, "format": format, **more}, context)


async def test_csv_opens_in_excel_with_no_formula_and_no_lost_digit(export):
    result = await export(TRICKY, "csv")
    (file,) = result.files
    header, row = csv.reader(io.StringIO(file.data.decode()))
    assert header[0] == "\ufeff'@head" and file.name.endswith(".csv")
    assert row[:6] == ["'=1+1", "-98.5", "1234567890123456789\t", "007\t", '星海,"a"', ""]
    assert "truncated" not in result.text


async def test_xlsx_keeps_text_as_text_and_numbers_as_numbers(export):
    data = (await export(TRICKY, "xlsx")).files[0].data
    header, row = CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0).to_python()
    assert header[0] == "@head" and row[:6] == ["=1+1", -98.5, "1234567890123456789", "007", '星海,"a"', ""]
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


async def test_each_cap_is_reported(export):
    result = await export(COUNT.format("i"), "csv", replace(OWNER, language="zh"))
    assert result.files[0].data.endswith(b"\r\n200000\r\n") and "truncated" in result.text
    assert "前 200,000 行" in result.notice
    result = await export(COUNT.format("hex(zeroblob(50000))"), "csv")
    assert 40e6 < len(result.files[0].data) < 50e6 and result.truncated
    assert "1 cells are truncated" in (await export("select hex(zeroblob(20000))", "xlsx")).notice


async def test_an_export_is_guarded_like_a_query(export):
    with pytest.raises(ToolError, match="read-only"):
        await export("delete from orders returning *", "csv")


async def test_csv_guards_just_the_text_that_excel_would_change(export):
    changed, kept = (
        ["1.10", "0123.45", "1E+5", "2e-3", ".5", "5.", "1-2", "SEPT2", "123456789012"],
        ["12", "0", "1.5", "1.2.3"],
    )
    result = await export("select " + ", ".join(f"'{text}'" for text in changed + kept) + ", x'00ff'", "csv")
    _, row = csv.reader(io.StringIO(result.files[0].data.decode()))
    assert row == [*(f"{text}\t" for text in changed), *kept, "0x00ff"]


async def test_dates_in_xlsx_are_dates_where_excel_can_hold_them(export):
    texts = ["1899-12-31", "2026-02-30", "2026-03-04 was a Wednesday"]
    sql = "select '2026-03-04', '2026-03-04T05:06:07', '2026-03-04 05:06:07+08', " + ", ".join(map(repr, texts))
    data = (await export(sql, "xlsx")).files[0].data
    _, row = CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0).to_python()
    assert row == [date(2026, 3, 4), *[datetime(2026, 3, 4, 5, 6, 7)] * 2, *texts]
    assert b"ss&quot;+08&quot;" in zipfile.ZipFile(io.BytesIO(data)).read("xl/styles.xml")


@pytest.mark.parametrize(
    ("sql", "name", "start"),
    [
        ("select 1", "../三月 收入.CSV", "三月-收入-2"),
        ('select count(*) from main."orders" o', None, "orders-2"),
        ("select 1", "?", "export-2"),
    ],
)
async def test_a_file_is_named_after_its_title_or_table(export, sql, name, start):
    assert (await export(sql, "csv", name=name)).files[0].name.startswith(start)


def test_rows_of_a_killed_process_are_swept_and_a_running_exports_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    dies = "import os, bot.data.scratch as s\nwith s.scratch() as f: open(f + '/old', 'w'); os._exit(1)"
    subprocess.run([sys.executable, "-c", dies])
    with scratch() as folder, open(f"{folder}/live", "w"):
        assert {path.name for path in tmp_path.glob("*/*")} == {"old", "live"}
        sweep()
        assert [path.name for path in tmp_path.glob("*/*")] == ["live"]


async def test_an_export_is_masked_and_says_in_how_many_cells(tmp_path):
    key = 'own"key-0123456789'
    sql = f"""select 'postgres://app:hunter2x@db/shop' as a, 'used {key}' as b, 'plain' as c, 5 as d,
        'smtp_password' as name, 'hunter2x' as value, 'deadbeefdeadbeefdeadbeefdeadbeef' as e"""
    async with exporting(POCKETOPS_HOME=tmp_path, LLM_API_KEY=key) as tool:
        result = await tool.run({"sql": sql, "format": "csv"}, OWNER)
    _, row = csv.reader(io.StringIO(result.files[0].data.decode()))
    assert row[:6] == ["postgres://app:***@db/shop", "used ***", "plain", "5", "smtp_password", "***"]
    assert row[6].startswith("deadbeef") and result.notice == "Cells with a secret masked as ***: 3."
