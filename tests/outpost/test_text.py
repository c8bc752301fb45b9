"""A search gives the true count or an error, whatever form the log has."""

import bz2
import gzip
import lzma
import shutil

import pytest

from bot.outpost import installed
from bot.outpost.programs import cleaning
from bot.outpost.protocol import Refused

PAYMENTS = "10:00:01 ERROR 支付回调超时，订单已关闭\n"


async def test_chinese_is_found_in_both_encodings(run, root):
    filler = b"INFO ok\n" * 9000
    (root / "pay.log").write_bytes(filler + PAYMENTS.encode("gbk") * 3 + filler + PAYMENTS.encode())
    (root / "pay.log.xz").write_bytes(lzma.compress(PAYMENTS.encode("gbk") * 4))
    for line in (
        "grep -c 超时 pay.log",
        "grep -c 超时 pay.log.xz",
        "cat pay.log | grep -cE 'ERROR.*(支付|退款)'",
        r"grep -cE 'ERROR.*\w+' pay.log",
        r"grep -oP '^10.*ERROR \w+' pay.log | wc -l",
        "grep -cF -e 订单 -e absent < pay.log",
        "grep -cv -e 订单 -e INFO pay.log | sed s/0/4/",
    ):
        assert (await run(line)).text == "4", line
    assert "支付回调超时" in (await run("grep 超时 pay.log.xz")).text
    for line in ("cat pay.log | awk '/超时/'", "sed -n /超时/p pay.log", "grep -c '[超]' pay.log.xz", "grep -r 超"):
        with pytest.raises(Refused, match="iconv -c -f GB18030"):
            await run(line)
    assert (await run("zcat pay.log.xz | iconv -f GB18030 -t UTF-8 | awk '/超时/' | wc -l")).text == "4"


async def test_gbk_bytes_that_utf8_holds_by_chance_are_no_match(run, root):
    text = "更新\n".encode()
    assert "存".encode("gbk") in text
    (root / "zh.log").write_bytes(text)
    assert (await run("grep -c 存 zh.log; awk '/存/' zh.log")).stdout == "0\n"


async def test_grep_sees_the_text_of_packed_wide_and_coloured_logs(run, root):
    (root / "app.log.2.xz").write_bytes(lzma.compress(b"08:00 ERROR\n" * 50))
    (root / "wide.log").write_bytes("one\ntwo 磁盘\n".encode("utf-16"))
    (root / "colour.log").write_text("\x1b[31mERROR\x1b[0m boom\n")
    assert (await run("grep -c ERROR app.log*")).text == "app.log:2\napp.log.1.gz:1\napp.log.2.xz:50"
    assert (await run("grep -rl /old")).text == "app.log.1.gz"
    assert (await run("zcat -f app.log* | wc -l")).text == "55"
    for line in (
        "cat app.log.1.gz | zcat | wc -l",
        "cat app.log* | grep -c /old",
        "awk /ERROR/ app.log.1.gz | wc -l",
        "grep -c 磁盘 wide.log",
        "cat app.log wide.log | grep -c 磁盘",
        "tail -n 1 wide.log | grep -c '^two 磁盘$'",
        "cat wide.log | iconv -f UTF-16 -t UTF-8 | grep -c one",
        "grep -c '^ERROR boom' colour.log",
        "tail colour.log | grep -cw ERROR",
        "awk '$1 == \"ERROR\"' colour.log | wc -l",
        r"grep -c '\[31m' colour.log",
    ):
        assert (await run(line)).stdout == "1\n", line
    assert (
        await run("wc -l app.log.2.xz")
    ).text == "50\n[1 compressed file(s), such as app.log.2.xz, were unpacked first.]"
    assert "not as text" in (await run("tail -c 999 app.log.2.xz | grep -c ERROR")).text


@pytest.mark.parametrize("scanned_bytes", [1000, cleaning.SCANNED_BYTES])
async def test_no_line_hides_behind_a_stray_byte_or_a_colour_in_mid_file(run, root, monkeypatch, scanned_bytes):
    monkeypatch.setattr(cleaning, "SCANNED_BYTES", scanned_bytes)
    filler = b"INFO ok\n" * 6000
    stray = b"WARN a\xffb caf\xe9 user=li \xe7\xa3\x81\n"
    (root / "mid.log").write_bytes(filler + stray + b"\x1b[31mERROR\x1b[0m boom\n" + filler + b"unended")
    for line in (
        "grep a.b mid.log",
        "grep -E '^WARN .{8} user=li .$' mid.log",
        r"sed -n '/WARN.*user=\w\w/p' mid.log app.log",
        r"cat mid.log | grep -P 'WARN .{3} [^ ]{4} '",
        "awk '/WARN a.b/' mid.log",
    ):
        assert (await run(line)).stdout == stray.decode(errors="surrogateescape"), line
    for line in ("grep -h 'ERROR boom' mid.log app.log", "grep -w ERROR < mid.log", "awk '$1 == \"ERROR\"' mid.log"):
        assert (await run(line)).stdout == "ERROR boom\n", line
    assert (await run("grep -c 'ERROR boom' mid.log app.log")).stdout == "mid.log:1\napp.log:0\n"
    assert (await run("sed -n /^unended$/p mid.log app.log")).stdout == "unended\n"
    assert (await run("awk 'NR == 1 {print FILENAME}' mid.log")).stdout == "mid.log\n"


async def test_what_cannot_be_read_as_text_is_an_error(run, root):
    (root / "old.bz2").write_bytes(bz2.compress(b"ERROR\n", 1))
    (root / "wide.log").write_bytes("one\ntwo\n".encode("utf-16"))
    for line, advice in {
        "awk /ERROR/ app.log*": "cat FILES",
        "grep -c ERROR < app.log.1.gz": "cat FILES",
        "cat old.bz2 app.log.1.gz": "only gzip and xz",
        "grep -c ERROR old.bz2": "only gzip and xz",
        "tail -n 1 wide.log app.log": "UTF-16",
    }.items():
        with pytest.raises(Refused, match=advice):
            await run(line)
    assert "old.bz2" in (await run("grep -r ERROR")).blind
    (root / "cut.gz").write_bytes((root / "app.log.1.gz").read_bytes()[:20])
    assert "gzip failed" in (await run("grep -c ERROR cut.gz 2>/dev/null")).blind


async def test_a_key_is_seen_in_any_member_of_a_packed_file(run, root):
    (root / "two.gz").write_bytes(gzip.compress(b"hello\n") + gzip.compress(b"-----BEGIN PRIVATE KEY-----\nabcd\n"))
    with pytest.raises(Refused, match="holds a private key"):
        await run("zcat two.gz")


async def test_a_stage_that_fails_unseen_is_said(run):
    for line, said in {
        "grep '[' app.log 2>/dev/null | wc -l": "grep failed with exit code 2: grep: ",
        "sort -k x app.log 2>&1 | grep ERROR": "sort failed with exit code 2",
        "jq . app.log 2>/dev/null": "parse error",
    }.items():
        assert said in (await run(line)).blind, line
    for line in ("grep absent app.log 2>/dev/null | wc -l", "seq 999999 2>/dev/null | head -1", "test -f a | cat"):
        result = await run(line)
        assert not result.blind and not result.notes, line


async def test_long_output_keeps_its_rare_lines_but_no_part_of_a_key(run, root):
    lines = [f"10:{n % 60:02} INFO item {n} saved\n" for n in range(9000)]
    lines[4000:4000] = ["ERROR table full\n", "WARN retry 1\n", "WARN retry 2\n", "MIIE" + "aB3/" * 15 + "\n"]
    (root / "day.log").write_text("".join(lines))
    shown = (await run("cat day.log")).stdout
    assert "\nERROR table full\n[2x] WARN retry 1\n" in shown and "MIIE" not in shown and len(shown) < 10_300
    assert shown.startswith(lines[0]) and shown.endswith(lines[-1])


async def test_busybox_is_given_only_options_that_it_has(run, tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("busybox", "grep", "gzip", "cat", "sort", "sed", "awk", "diff", "netstat", "dmesg", "top", "wc"):
        (folder / name).symlink_to(shutil.which("busybox"))
    monkeypatch.setattr(installed, "SYSTEM_FOLDERS", (str(folder),))
    for line, expected in {
        "grep -rc ERROR --include='app.*' --exclude-dir=web": "app.log:2\napp.log.1.gz:1\n",
        "zgrep -h /old app.log*": "09:00 ERROR GET /old 500 1\n",
        "zcat -f app.log* | wc -l": "5\n",
        "grep -c 磁盘 web/access.log": "1\n",
        "sort 'two words.txt' | awk -F, '{print $1}' | sed -n 1p": "a\n",
        "diff -q app.log app.log": "",
    }.items():
        result = await run(line)
        assert (result.stdout, result.stderr) == (expected, ""), line
    for line in ("netstat -tlnp", "dmesg", "top -bn1"):
        assert "Usage" not in (await run(line)).stderr, line
