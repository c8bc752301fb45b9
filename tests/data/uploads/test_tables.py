"""Files as people save them, from bytes to typed columns."""

import csv
import io
import random
import tempfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest

from bot.data.uploads.delimited import read_rows
from bot.data.uploads.layout import read_table, stacked_tables
from bot.data.uploads.report import BadFile, ReportNotes
from bot.data.uploads.rows import Row, plain


def rows_of(text, notes):
    with tempfile.TemporaryDirectory() as scratch:
        return read_rows(text, Path(scratch), notes)


def read(text):
    return typed(*rows_of(text, ReportNotes("en")), ReportNotes("en"))


def typed(rows, separator, notes):
    """The table, and the report's doubts. That a conversion is reported is tested in test_lossless.py."""
    columns = read_table(rows, separator, notes)
    doubts = [line for line in notes.lines() if not line.startswith("• Converted")]
    return {name: (kind, list(values)) for name, kind, values in columns}, "\n".join(doubts)


def column(*cells, name="v"):
    lines = [["k", name], *(["x", plain(cell)] for cell in cells)]
    table, notes = typed([Row(number, line) for number, line in enumerate(lines, 1)], ",", ReportNotes("en"))
    return *table[name], notes


BODY = "北斗,1500.75\nMaze,8.25\n"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("game,amount\n" + BODY, ""),
        (" Game ,AMOUNT \r北斗, 1500.75\r,\r \rMaze,8.25", ""),
        ("game;amount\n北斗;1.500,75\nMaze;8,25\n", ""),
        ("game\tamount\n北斗\t1,500.75\nMaze\t8.25\n", ""),
        ("game，amount\n北斗，1500.75\nMaze，8.25\n", ""),
        ("sep=|\ngame|amount\n北斗|1 500,75\nMaze|8,25\n", ""),
        (",game,,amount,\n,北斗,,1500.75,\n,Maze,,8.25,\n", ""),
        ("June report\nExported:,2026-06-01\n\ngame,amount\n" + BODY, "above the header: row 1 (June report); row 2"),
        ("```csv\ngame,amount\n" + BODY + "```\n", "below the data: row 5"),
        ("game,amount\n,元\n" + BODY, "units: row 2 (元)"),
        ("game,amount\n北斗,1500.75\ngame,amount\nMaze,8.25\n", "repeat of the header: row 3"),
        ("game,amount\n" + BODY + "Total,1509\n\nChecked by finance\n", "counted twice: row 4 (Total | 1509)"),
        (
            "game,amount\n北斗,1500.75\n小计,1500.75\nMaze,8.25\n合 计：,1509\n注：不含税\n",
            "row 3 (小计 | 1500.75); row 5",
        ),
        ("game,amount\n北斗,1500.75\nZwischensumme,1500.75\nMaze,8.25\nTotaal,1509\n", "1500.75); row 5"),
        ("game,amount\n" + BODY + "----------\n(2 rows)\n", "below the data: row 4 (----------); row 5"),
        ('game,amount\n北斗,"¥1,500.75"\nMaze,¥8.25\n', ""),
        ("game,amount\n北斗\t,1500.75\t,\nMaze\t,8.25\t,\n", ""),
        ('game,amount\n"\t北斗",1500.75,\n"\tMaze",8.25,\n', ""),
        ("Drawn up by,Finance\n\ngame,amount\n" + BODY, "above the header: row 1"),
        ("game,amount\n" + BODY + "合计金额,1509\n", "counted twice: row 4"),
        ("game,amount\n" + BODY + "合计金额（元）：,1509\n", "counted twice: row 4"),
        ("game,amount\n" + BODY + "金额合计,1509\n", "counted twice: row 4"),
    ],
)
def test_every_layout_gives_the_clean_table(text, named):
    table, notes = read(text)
    assert table == {"game": ("VARCHAR", ["北斗", "Maze"]), "amount": ("DECIMAL(38,2)", ["1500.75", "8.25"])}
    assert named in notes and bool(named) == bool(notes)


@pytest.mark.parametrize(
    ("text", "names", "rows", "named"),
    [
        ("a,A,a_2,,Rate %,金额（元）\nx,x,x,x,1,2\n", "a a_3 a_2 column_4 rate_pct 金额_元", 1, ""),
        ("game,2025,2026\nMaze,5,6\n", "game 2025 2026", 1, "not as data: row 1"),
        ("game,2026-01-01,2026-01-02\nMaze,5,6\n", "game 2026_01_01 2026_01_02", 1, "not as data: row 1"),
        ("game,202612,202701\nMaze,5,6\nGo,7,8\n", "game 202612 202701", 2, "not as data"),
        ("game,2026.09,2026.10\nMaze,5,6\n", "game 2026_09 2026_10", 1, "not as data"),
        ("Sales\ngame,1,2,3\nMaze,5,9,2\n", "game 1 2 3", 1, "not as data: row 2"),
        ("game,2025,2026\nMaze,1999,6\n", "game 2025 2026", 1, "not as data"),
        ("k,In,,Out,\n,2025,2026,2025,2026\nx,1,5,3,4\n", "k in_2025 in_2026 out_2025 out_2026", 1, "group names"),
        ("Ann,2019,2023\nBo,2020,2021\n", "column_1 column_2 column_3", 2, "No header"),
        ("k,a,b\nx,2019,2020\ny,5,6\n", "k a b", 2, ""),
        ("2026-03-14,Cafe,7.80\n", "column_1 column_2 column_3", 1, "No header"),
        ("By,Sales,Seen,Audit\nIn,euros\nk,n,day\nx,2,2026-01-01\n", "k n day", 1, "above the header: row 1"),
        ("By,Sales,On,2026-01-05\nk,n,m,who\nx,2,3,Al\n", "k n m who", 1, "above the header: row 1"),
        ("k,n\nAl,absent\nBo,5\nCy,7\n", "k n", 3, "does not fit"),
        ("day,k,n\n2026-01-01,a,5\n2026-01-02,b,7\n本页支出合计,共2笔,12\n", "day k n", 2, "counted twice: row 4"),
        ("film,n\n1984,5\nTotal Recall,7\nUp,1\n", "film n", 3, ""),
        ("game,revenue,1,7\nMaze,5,6,7\n", "game revenue 1 7", 1, ""),
        (",city\n0,Oslo\n1,Lima\n", "column_1 city", 2, ""),
        ("name,,city\nAl,x,Oslo\nBo,y,Lima\nCy,z,Rome\n", "name column_2 city", 3, ""),
        ("name,city,note\nAl,Oslo,\nBo,,\nCy,Rome,late\n", "name city note", 3, ""),
        ("name,city\nAl,Oslo,1\nBo,Lima,2\n", "name city column_3", 2, "wrong column: row 2"),
        ("Maze,5\nGo,6\n", "column_1 column_2", 2, "No header"),
        ("amount\n1,5\n2,25\n", "amount", 2, ""),
        ("Owner,Finance\nYear,2026\ngame,day,n\nGo,2026-01-01,1\n", "game day n", 1, "row 1 (Owner | Finance); row 2"),
        ("game,Q1,,Q2,\n,in,out,in,out\nMaze,1,2,3,4\n", "game q1_in q1_out q2_in q2_out", 1, "group names"),
        ("game,n\nTotal War,5\nGo,n/a\nMaze,\n", "game n", 3, "NULL: n (n/a)"),
        ("metric,n\ntotal,8\nused,4\nfree,5\n", "metric n", 3, "may be a total"),
        ("game,n\nGo,10\nMaze,20\nAxe,30\n", "game n", 3, "may be a total that sums would count twice: row 4"),
        ("day,n\n2026-01-01,12.5\n2026-01-02,30.25\n2026-01-03,42.75\n", "day n", 3, "may be a total"),
        ("k,n\nA,10\n,20\n,30\nB,7\n", "k n", 4, ""),
        ("2026-03-14;Cafe;7,80\n", "column_1 column_2 column_3", 1, "No header"),
        ("20260314\tCafe\t2000\n", "column_1 column_2 column_3", 1, "No header"),
        ("Statement\nCafe|2026\n", "column_1 column_2", 1, "No header"),
        ("web-1,10.0.0.1\n", "column_1 column_2", 1, "No header"),
        ("ann@example.org,Oslo\nbo@example.org,Lima\n", "column_1 column_2", 2, "No header"),
        ("name\nSmith; John\nDoe\nAl\n", "name", 3, ""),
        ("Sales | May | 2026\nk,n\nAl,2\n", "k n", 1, "above the header"),
        ("SO-1001\nSO-1002\n", "column_1", 2, "No header"),
        ("sku,FY2026\nAB100,closed\n", "sku fy2026", 1, ""),
        ("a,b,c,d\nx,5,1,y\n总单数,总金额,退款总金额\n1,5,1\n", "a b c d", 1, "below the data: row 3"),
        ("id,game\n1,Go\n2,Maze\n3,Axe\n", "id game", 3, ""),
        ('id,trace\n1,"Error\n\tat a\n\tat b\n\tat c"\n', "id trace", 1, ""),
        ("game,n\nGo,1,500\nMaze,5\nAxe,6\n", "game n column_3", 3, "wrong column: row 2"),
    ],
)
def test_headers_and_doubtful_rows(text, names, rows, named):
    table, notes = read(text)
    assert list(table) == names.split() and {len(values) for _, values in table.values()} == {rows}
    assert named in notes and bool(named) == bool(notes)


@pytest.mark.parametrize(
    ("cells", "kind", "values", "named"),
    [
        (["(1,200.5)", "3-", "−4", "１２", "1.5E+03"], "DECIMAL(38,1)", ["-1200.5", "-3", "-4", "12", "1500"], ""),
        (["12.5%", "100%"], "DECIMAL(38,3)", ["0.125", "1.00"], ""),
        (["-$5", "$-6", "7"], "BIGINT", ["-5", "-6", "7"], ""),
        (["1.234", "2.500"], "DECIMAL(38,3)", None, "Ambiguous"),
        (["1,234", "7"], "BIGINT", ["1234", "7"], "1,234 → 1234"),
        (["1.234", "0.500"], "DECIMAL(38,3)", None, ""),
        (["0.30000000000000004", "1"], "DOUBLE", None, ""),
        (["0.12345678901234567"], "DECIMAL(38,17)", None, ""),
        (["-007", "5"], "VARCHAR", None, "every digit"),
        (["12 May", "13 May"], "VARCHAR", None, ""),
        (["1234567890.123456789012"], "DECIMAL(38,12)", None, ""),
        (["5", "NULL", "#DIV/0!", "-"], "BIGINT", ["5", "", "", ""], "NULL, #DIV/0!, -"),
        (["EU", "NA", "\\N"], "VARCHAR", ["EU", "NA", ""], "\\N"),
        (["007", "12"], "VARCHAR", None, "every digit"),
        (['="007"', '="012"'], "VARCHAR", ["007", "012"], "every digit"),
        (["310000200001010011", "31000020000101002X"], "VARCHAR", None, "every digit"),
        (["+8613900000000"], "VARCHAR", None, "every digit"),
        (["3.1E+17"], "BIGINT", ["310000000000000000"], "rounded"),
        (["$5", "€6"], "VARCHAR", None, "row 3 (v = €6)"),
        (["1.2万", "3万"], "BIGINT", ["12000", "30000"], ""),
        (["192.168.100.101", "192.168.100.102"], "VARCHAR", None, "every digit"),
        (["10.244.123.101", "1.200.100.100"], "VARCHAR", None, "every digit"),
        (["1.1", "1.2", "1.10"], "VARCHAR", None, "every digit stays: v (1.10)"),
        (["7.80", "12.5", "3"], "DECIMAL(38,2)", None, ""),
        (["120¹", "340"], "VARCHAR", None, "row 2 (v = 120¹)"),
        (["'s-Hertogenbosch", "'t Zand"], "VARCHAR", None, ""),
        (["'007", "012"], "VARCHAR", ["007", "012"], "every digit"),
        (["`paid", "`open"], "VARCHAR", ["paid", "open"], ""),
        (["8:30:00", "36:00:00"], "INTERVAL", None, ""),
        (["2026-03-04 01:00:00.123456789"], "VARCHAR", None, "every digit"),
        (["01.10", "02.20"], "VARCHAR", None, "every digit"),
        (["6222021234567890", "6222021234567810"], "VARCHAR", None, "rounded"),
        (["14-Mar-55"], "DATE", ["2055-03-14"], "century"),
        (["1.2万", "3000"], "VARCHAR", None, "does not fit"),
        (["1.5", "2,5"], "VARCHAR", None, "row 3 (v = 2,5)"),
        (["10.0.0.1", "192.168.100.200", "1.2.3"], "VARCHAR", None, ""),
        (["TRUE", "false"], "BOOLEAN", None, ""),
        (["2026年3月4日", "2026/3/5"], "DATE", ["2026-03-04", "2026-03-05"], ""),
        (["2026/3/4 下午 1:05", "2026-03-05"], "TIMESTAMP", ["2026-03-04 13:05:00", "2026-03-05 00:00:00"], ""),
        (["03/04/2026", "25/04/2026"], "DATE", ["2026-04-03", "2026-04-25"], ""),
        (["3/4/2026 12:30 AM", "4/25/2026"], "TIMESTAMP", ["2026-03-04 00:30:00", "2026-04-25 00:00:00"], ""),
        (["4-Mar-26", "14-Mar-26"], "DATE", ["2026-03-04", "2026-03-14"], ""),
        (["March 4, 2026"], "DATE", ["2026-03-04"], ""),
        (["01/01/2026", "03/04/2026"], "VARCHAR", None, "Ambiguous dates"),
        (["14/03/26"], "VARCHAR", None, "Ambiguous dates"),
        (["2026-02-28", "2026-02-30"], "VARCHAR", None, "row 3"),
        (["2026-03-04T01:00:00+08:00"], "TIMESTAMP", ["2026-03-04 01:00:00"], "UTC+08:00"),
        (
            ["2026-03-04 01:00+01", "2026-03-04 01:00Z"],
            "TIMESTAMP",
            ["2026-03-04 00:00:00", "2026-03-04 01:00:00"],
            "UTC",
        ),
    ],
)
def test_a_column_gets_one_type_or_stays_as_written(cells, kind, values, named):
    found_kind, found, notes = column(*cells)
    assert (found_kind, found) == (kind, values or cells)
    assert named in notes and bool(named) == bool(notes)


def test_versions_and_months_keep_their_last_zero():
    assert column("1.10", "1.1", name="app_version")[0] == column("2026.10", name="月份")[0] == "VARCHAR"


def test_serial_dates_are_named():
    assert "spreadsheet dates" in column("46000", "46001", name="day")[2]


def test_an_open_quote_is_refused_but_a_line_break_in_quotes_is_not():
    assert read('a,b\n1,"x\ny"\n2,z\n')[0]["b"][1] == ["x\ny", "z"]
    with pytest.raises(BadFile) as refusal:
        read('a,b\n1,x\n2,"y\n3,z\n')
    assert refusal.value.values == {"number": 3}


@pytest.mark.parametrize(
    "body",
    [
        "Total,1309.75\na,1200.5\nb,100\nc,9.25",
        "全部,1309.75\na,1200.5\nb,100\nc,9.25",
        "a,1200.5\nb,100\nc,9.25\nIn all,1309.75",
        "a,1200.5\nb,100\nc,9.25\nYhteensä,1309.75",
        "a,1200.5\nb,100\nc,9.25\n,1309.75",
        "a,1200.5\nb,100\nc,9.25\nTotal,1309.75\nAverage,436.58",
        "a,1200.5\nb,100\nEast Total,1300.5\nc,9.25\nWest Total,9.25\nTotal,1309.75",
        "华东小计,1300.5\na,1200.5\nb,100\n华南小计,9.25\nc,9.25",
        "a,1200.5\nb,100\n,1300.5\nc,9.25",
        "a,1200.5\nb,100\nTotal for May,1300.5\nc,9.25",
    ],
)
def test_a_total_is_never_added_to_its_parts(body):
    table, notes = read("k,n\n" + body)
    assert table == {"k": ("VARCHAR", ["a", "b", "c"]), "n": ("DECIMAL(38,2)", ["1200.5", "100", "9.25"])}
    assert notes.startswith("• Skipped as a total") and "\n" not in notes


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k;n\na;19\nb;13,591\n", ["19", "13591"]),
        ("k;n\n" + "a;19\n" * 400 + "b;13,591\n", ["19", "13591"]),
        ("k;m;n\na;4;1,250\nb;2,400;13,591\n", ["1250", "13591"]),
        ("tags\tn\n1,2\t19\n1,2,3\t13,591\n", ["19", "13591"]),
        ("k\tn\na\t19\nb\t2.400\n", ["19", "2400"]),
        ("ip;n\n10.244.123.101;19\n10.244.123.102;13,591\n", ["19", "13591"]),
        ("k,n\na,19\nb,13.591\n", ["19", "13.591"]),
        ("k;n\na;1,250\nb;13,591\n", ["1.250", "13.591"]),
        ("k;m;n\na;0,5;19\nb;2;13,591\n", ["19", "13.591"]),
    ],
)
def test_a_mark_before_three_digits_is_read_by_its_neighbours_and_named(text, values):
    table, notes = read(text)
    assert table["n"][1][-2:] == values and "Ambiguous" in notes


def test_commas_in_numbers_prose_and_titles_do_not_hide_the_separator():
    chance = random.Random(5)
    kinds = [["7", "42"], ["Al", "Bo"], ["good, fast, cheap", "ok"], ["3,5", "12,25"], ["1,234,567", "2,500"]]
    for _ in range(40):
        separator = chance.choice(",;\t|")
        columns = chance.choices(kinds, k=chance.randint(2, 5))
        file = io.StringIO()
        file.write(chance.choice(["", "Report\n", "Report, May\n\n"]))
        writer = csv.writer(file, delimiter=separator)
        writer.writerow("abcde"[: len(columns)])
        writer.writerows(map(chance.choice, columns) for _ in range(chance.randint(2, 9)))
        assert rows_of(file.getvalue(), ReportNotes("en"))[1] == separator, file.getvalue()


@pytest.mark.parametrize(
    ("rest", "starts"),
    [
        ("\nday,in\n2026-01-01,1\n", [1, 5]),
        ("\nRefunds\nwho,fee\nAl,3\n", [1, 5]),
        ("\ngame,n\nAxe,3\n", [1]),
        ("\nUp,absent\nAxe,3\n", [1]),
    ],
)
def test_a_table_under_another_is_a_table_of_its_own(rest, starts):
    rows, _ = rows_of("game,n\nGo,4\nMaze,6\n" + rest, ReportNotes("en"))
    assert [part[0].number for part in stacked_tables(rows)] == starts


def test_numbers_and_dates_survive_every_local_form():
    chance = random.Random(7)
    for _ in range(150):
        amounts = [Decimal(chance.randint(-(10**12), 10**12)).scaleb(-2) for _ in range(5)]
        gap, mark = chance.choice([",.", ".,", " ,", "'.", "\xa0,", "\u202f,"])
        written = [f"{amount:,}".translate({44: gap, 46: mark}) for amount in amounts]
        assert list(map(Decimal, column(*written)[1])) == amounts
        moments = [datetime(2026, chance.randint(1, 12), day, chance.randrange(24), 9) for day in (28, 3, 11)]
        form = chance.choice(["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%Y年%m月%d日 %H时%M分", "%d %b %Y %H:%M:%S"])
        assert column(*(each.strftime(form) for each in moments))[1] == list(map(str, moments))


def test_no_row_of_a_jumbled_file_is_lost_without_a_word():
    chance = random.Random(3)
    pieces = ["", "", "a", "b", "Total", "合计", "1", "2.5", "1,5", "n/a", "2026-01-01", "(kg)", "Note: x", "-", "# c"]
    for _ in range(3000):
        lines = [chance.choices(pieces, k=chance.randint(1, 4)) for _ in range(chance.randint(1, 6))]
        rows = [Row(number, cells) for number, cells in enumerate(lines, 1) if any(cells)]
        notes = ReportNotes("zh")
        if columns := read_table(rows, ",", notes):
            (count,) = {len(each.values) for each in columns}
            assert count + 1 + "".join(notes.lines()).count("行（") >= len(rows), lines
