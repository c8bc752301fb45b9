import gzip
import io
import tarfile
import zipfile
from datetime import date
from decimal import Decimal

import duckdb
import pytest
import xlsxwriter

from bot.data.uploads.loader import UnfitUpload, UploadError, accepts, load
from bot.sandbox.launcher import Launcher


@pytest.fixture
async def send(tmp_path):
    async with Launcher() as launcher:
        yield lambda name, data, language="en": load(launcher, name, data, tmp_path, language)


def query(folder, sql):
    with duckdb.connect(folder / "uploads.duckdb", read_only=True) as db:
        return db.execute(sql).fetchall()


def workbook(sheets, edit=lambda book: None):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        edit(book)
    return file.getvalue()


async def test_tables_are_added_and_replaced(send, tmp_path):
    report = await send("订单 1.CSV", '编号;Order;备注\n007;0,1;"a,""b""\nc"\n008;0,2;\n'.encode("gbk"), "zh")
    assert "表 订单_1（2 行）" in report and "GBK" in report and '"order": decimal' in report
    await send("Fees.csv", b"n\n1\n")
    assert "replaced" in await send("../fees.tsv", "n\tm\n2\t3\n".encode("utf-16"))
    assert query(tmp_path, "from fees") == [(2, 3)]
    assert query(tmp_path, "from 订单_1") == [("007", Decimal("0.1"), 'a,"b"\nc'), ("008", Decimal("0.2"), None)]
    assert [path.name for path in tmp_path.iterdir()] == ["uploads.duckdb"]


async def test_a_workbook(send, tmp_path):
    def edit(book):
        book.get_worksheet_by_name("Old").hide()
        sheet = book.get_worksheet_by_name("六月")
        sheet.merge_range("A3:A4", "北斗", book.add_format())
        sheet.write_formula("D4", "=1/0", None, "#DIV/0!")

    june = [["报表"], ["game", "day", "rate", "n"], ["", date(2026, 6, 1), 1.234, 5], ["", date(2026, 6, 2), 1.1 + 2.2]]
    sheets = {
        "Cover": [["Hello"]],
        "六月": june,
        "Q 2": [["id"], ["007"], [1234567890123456]],
        "Old": [["a"], [1]],
        "Blank": [],
    }
    report = await send("Fees.xlsx", workbook(sheets, edit))
    assert query(tmp_path, "show tables") == [("fees_q_2",), ("fees_六月",)]
    assert query(tmp_path, "from fees_六月") == [
        ("北斗", date(2026, 6, 1), Decimal("1.234"), 5),
        ("北斗", date(2026, 6, 2), Decimal("3.3"), None),
    ]
    assert query(tmp_path, "from fees_q_2") == [("007",), ("1234567890123456",)]
    assert all(word in report for word in ("Cover", "Old", "D4", "报表", "Merged")) and "Ambiguous" not in report


async def test_text_is_stored_as_utf8_under_a_safe_name(send, tmp_path):
    text = "\x1b[31m错误\x1b[0m 支付失败\r\n完成"
    assert "app_1_.log (lines: 2)" in await send("../../-app $(1).log", text.encode("gbk"))
    assert (tmp_path / "text" / "app_1_.log").read_bytes() == "错误 支付失败\n完成".encode()
    assert "replaced" in await send("app_1_.log", b"new")


async def test_a_workbook_keeps_codes_durations_and_merged_numbers(send, tmp_path):
    def edit(book):
        sheet, hours = book.worksheets()[0], book.add_format({"num_format": "[h]:mm"})
        for cells, value in ("A2:A3", 501), ("D2:D3", 40):
            sheet.merge_range(cells, value, book.add_format())
        sheet.write_column("C2", [0.25, 1.5, 1 / 48], hours)

    rows = [["no", "task", "took", "fee"], ["", "1.9"], ["", "1.10"], [502, "2.1", "", 7]]
    report = await send("t.xlsx", workbook({"a": rows}, edit))
    assert query(tmp_path, "select no, task, epoch(took) / 3600, fee from t") == [
        (501, "1.9", 6, 40),
        (501, "1.10", 36, None),
        (502, "2.1", 0.5, 7),
    ]
    assert "each of their rows: 501" in report and "filtering or grouping: 40" in report


async def test_a_file_sent_again_takes_all_its_tables_with_it(send, tmp_path):
    await send("it's.xlsx", workbook({"a": [["n"], [1]], "b": [["n"], [2]]}))
    await send("other.csv", b"n\n1\n")
    await send("it's.xlsx", workbook({"a": [["n"], [3]]}))
    assert query(tmp_path, "show tables") == [("it_s",), ("other",)]


async def test_a_damaged_log_is_read_and_the_damage_is_named(send, tmp_path):
    report = await send("a.log", bytes(5000) + "支付失败\n".encode() * 3 + "重试".encode()[:-1])
    assert (tmp_path / "text" / "a.log").read_text() == "支付失败\n" * 3 + "重\ufffd" and "could not be read" in report


async def test_long_cells_do_not_stall_the_patterns(send, tmp_path):
    cells = ["f(x) " * 200_000 + "1", "a total(" * 100_000, "(" * 500_000 + "1"]  # hours, if any were quadratic
    await send("t.csv", "\n".join(["a,b", *(f"{cell},{n}" for n, cell in enumerate(cells))]).encode())
    assert query(tmp_path, "select a from t") == [(cell,) for cell in cells]


def zipped(files, flag_bits=0):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
        archive.filelist[0].flag_bits |= flag_bits
    return file.getvalue()


async def test_packed_files_are_read_like_the_files_themselves(send, tmp_path):
    files = {"12345678.csv": "n\n5\n", "web1/app.log": "one", "../web2/app.log": "two", "a.pdf": "%", "x/._a.csv": "\0"}
    report = await send("bill.zip", zipped(files).replace(b"12345678", "支付账单".encode("gbk")))
    assert query(tmp_path, "from 支付账单") == [(5,)] and "not read: a.pdf (" in report and "._a" not in report
    await send("fees.csv.gz", gzip.compress(b"k,n\na,1\n\nday,out\n2026-01-01,2\n"))
    assert query(tmp_path, "select n, out from fees, fees_2") == [(1, 2)]
    await send("app.log.2.gz", gzip.compress(b"three"))
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.add(tmp_path / "text" / "app.log.2", "/var/log/syslog")
    await send("logs.tar.gz", file.getvalue())
    texts = {path.name: path.read_text() for path in (tmp_path / "text").iterdir()}
    assert texts == {"web1_app.log": "one", "web2_app.log": "two", "app.log.2": "three", "syslog": "three"}


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.filelist[0].file_size = 1 << 30
    return file.getvalue()


def far(cell):
    return workbook({"a": [["n"], [1]], "b": [["n"]]}, lambda book: book.worksheets()[1].write(cell, 1))


async def test_a_refusal_names_its_cause_and_changes_nothing(send, tmp_path):
    await send("a.csv", b"n\n1\n")
    before = (tmp_path / "uploads.duckdb").read_bytes()
    for name, data, cause in [
        ("a.csv", b"", "empty"),
        ("a.csv", b"\xef\xbb\xbf\r\n", "empty"),
        ("a.csv", b"n,m\n", "no data rows"),
        ("a.csv", b"n" * (20 * 2**20 + 1), "20 MB"),
        ("a.csv", b"n," * 600 + b"\n1", "500 columns"),
        ("a.xlsx", far("A2")[:900], "damaged"),
        ("a.xls", b"<html><table>", "not the spreadsheet"),
        ("a.xlsx", bomb(), "unpacks"),
        ("a.xlsx", far("XFD1048576"), "stray cell"),
        ("a.xlsx", far("ZZ9"), "stray cell"),
        ("a.xlsx", workbook({f"s{n}": [] for n in range(51)}), "50 sheets"),
        ("core", b"\x7fELF\x02\x01" + bytes(99), "cannot read"),
        ("a.log.gz", gzip.compress(bytes(1 << 20)) * 2000, "unpacks to more than the limit of 20 MB"),
        ("a.zip", zipped({"a.log": bytes(11 << 20), "b.log": bytes(11 << 20)}), "20 MB"),
        ("a.zip", zipped({f"{n}.log": "x" for n in range(21)}), "20 files"),
        ("a.zip", zipped({"a.csv": "n\n2\n"}, flag_bits=1), "has a password"),
        ("a.zip", zipped({"a.csv": "n\n2\n", "app/.env": "A=1"}), "passwords"),
        ("a.zip", zipped({"inner.zip": zipped({"a.log": "x"})}), "packed once"),
        ("a.log.gz", gzip.compress(b"line\n" * 99)[:-9], "damaged"),
        ("a.pdf", b"%PDF", "cannot read"),
        (".env.production", b"A=1", "passwords"),
        ("keys/id_ed25519", b"x", "private key"),
        ("notes.txt", b"-----BEGIN OPENSSH " + b"PRIVATE KEY-----\nb3Bl", "private key"),
    ]:
        with pytest.raises(UploadError, match=cause):
            await send(name, data)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"uploads.duckdb": before}


@pytest.mark.parametrize(
    ("module", "code", "detail"),
    [
        ("python_calamine", "import its_missing_half", "No module named 'its_missing_half'"),
        ("duckdb", "def cut(", "never closed"),
        ("duckdb", "import os; os._exit(9)", "died"),
        ("chardet", "", "no attribute 'detect'"),
    ],
)
async def test_a_broken_module_is_named_and_the_file_is_not_blamed(tmp_path, monkeypatch, module, code, detail):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / f"{module}.py").write_text(code)
    monkeypatch.syspath_prepend(packages)
    async with Launcher() as launcher:
        with pytest.raises(UploadError, match=f"module {module} is missing or broken.*{detail}") as caught:
            await load(launcher, "a.csv", b"n\n1\n", tmp_path / "chat", "en")
    assert not isinstance(caught.value, UnfitUpload)  # which would leave a stored upload out for good


@pytest.mark.parametrize(
    ("text", "between"),
    [
        ("game,n,,who,fee\nGo,4,,Al,1\nMaze,6,,Bo,2", "n | who"),
        ("game,n,,,who,fee\nGo,4,,,Al,1\nMaze,6,,,,", "n | who"),
        ("game,n,,who\nGo,4,,Al\n,,,Bo", "n | who"),
        ("Sales,,,Fees,\ngame,n,,who,fee\nGo,4,,Al,1\nMaze,6,,Bo,2", "n | who"),
        ("game,n,,,\nGo,4,,who,fee\nMaze,6,,Bo,2", "n | who"),
        ("game,n,,who\nGo,4,,\nMaze,6,,Bo", ""),
        ("game,n,,note\nGo,4,,late\nMaze,6,,", ""),
        ("game,n,note,who,fee\nGo,4,,Al,1\nMaze,6,,Bo,2", ""),
        (",game,n,,\n,Go,4,,\n,Maze,6,,", ""),
    ],
)
async def test_tables_that_may_stand_side_by_side_are_named_and_lose_nothing(send, tmp_path, text, between):
    rows = [line.split(",") for line in text.splitlines()]
    for name, data in ("t.csv", text.encode()), ("t.xlsx", workbook({"a": rows})):
        report = await send(name, data)
        assert f"between: {between}." in report if between else "side by side" not in report
        stored = [[str(cell) for cell in row if cell is not None] for row in query(tmp_path, "from t")]
        assert stored == [list(filter(None, row)) for row in rows[-2:]]


def test_which_names_are_worth_downloading():
    assert all(map(accepts, ["app.log.1", "syslog", "nginx.conf", "a.json", "A.XLSX", "", "a.csv.zip", "app.log.2.gz"]))
    assert not any(map(accepts, ["a.PDF", "a.rar", "setup.exe "]))
