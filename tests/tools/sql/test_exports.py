import csv
import io
import zipfile

import pytest
from python_calamine import CalamineWorkbook

from bot.agent.tools import ToolError
from bot.tools.sql.exports import export_tool
from tests.databases import OWNER, opened

TRICKY = """
select '=1+1' as "@head", -98.5 as refund, 1234567890123456789 as id, '007' as code, '星海,"a"' as game, null as gap,
  '<r><f>1</f></r>' as markup
"""
COUNT = "with n(i) as (select 1 union all select i + 1 from n) select {} from n"


@pytest.fixture
async def export(tmp_path):
    async with opened(POCKETOPS_HOME=tmp_path) as databases:
        yield lambda sql, format: export_tool(databases).run({"sql": sql, "format": format}, OWNER)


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
    result = await export(COUNT.format("i"), "csv")
    assert result.files[0].data.endswith(b"\r\n200000\r\n") and "truncated" in result.text
    result = await export(COUNT.format("hex(zeroblob(50000))"), "csv")
    assert 40e6 < len(result.files[0].data) < 50e6 and result.truncated
    assert "1 cells are truncated" in (await export("select hex(zeroblob(20000))", "xlsx")).text


async def test_an_export_is_guarded_like_a_query(export):
    with pytest.raises(ToolError, match="read-only"):
        await export("delete from orders returning *", "csv")
