import gzip
import json
import lzma
import os
import re
import time

import pytest

from bot.agent.tools import ToolError

NOW = 0


@pytest.fixture(autouse=True)
def now(monkeypatch):
    """For each test, since minutes may pass between collecting and running it."""
    monkeypatch.setitem(globals(), "NOW", int(time.time()))


def at(ago, form="%Y-%m-%dT%H:%M:%SZ", ahead=0):
    return time.strftime(form, time.gmtime(NOW - ago + ahead))


def every(seconds, text, oldest=20_000, newest=0):
    return [f"{at(ago)} {text.format(n=ago * 7919 % 10_007)}\n" for ago in range(oldest, newest, -seconds)]


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(sorted(line for each in lines for line in each)))


def sections(text):
    parts = re.split(r"^([A-Z]{3,})\b.*:$", text, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


async def test_each_pattern_stands_under_its_verdict_and_a_routine_error_is_last(read, root):
    write(
        root / "shop.log",
        every(10, "ERROR no icon for item {n:x}"),
        every(5, "INFO rates fetched status=200"),
        every(5, "INFO rates fetched status=503", 600),
        every(900, "WARN retrying order {n}") + every(4, "WARN retrying order {n}", 500),
        every(10, "INFO mail {n} sent", newest=1500),
        every(10, "INFO query took 12 ms", newest=1200) + every(10, "INFO query took 3400 ms", 1200),
        [f"{at(15_000)} INFO settings reloaded\n", f"{at(700)} INFO settings reloaded\n"],
        *(every(50, f"INFO cart opened by {name}") for name in ("ann", "bob", "joy", "kim", "lou")),
    )
    result = await read("shop.log", end=at(0), start=at(3600))
    found = sections(result.text)
    assert list(found) == ["NEW", "SURGED", "SLOWER", "STOPPED", "RARE", "ROUTINE"]
    assert (
        found["NEW"] == f"\n120× {at(600, '%H:%M:%S')}–{at(5, '%H:%M:%S')}: {at(600)} INFO rates fetched status=503\n"
    )
    assert "retrying" in found["SURGED"] and "mail" in found["STOPPED"] and "(1 before)" in found["RARE"]
    assert "about 3,400" in found["SLOWER"] and "usually 12" in found["SLOWER"]
    assert re.search("360× .*no icon", found["ROUTINE"]) and re.search("360× .*cart opened", found["ROUTINE"])
    assert "New in shop.log since" in result.places[0].summary and not result.notice


async def test_rotated_and_packed_files_are_one_log_and_what_cannot_be_read_is_said(read, root):
    write(root / "app.log", every(10, "INFO tick {n}", 1000))
    write(root / "app.log.1", every(10, "INFO tick {n}", 2000, 1000))
    (root / "app.log.2.gz").write_bytes(gzip.compress("".join(every(10, "INFO tick {n}", 2500, 2000)).encode()))
    (root / "app.log-20200101.xz").write_bytes(lzma.compress(f"{at(3000)} INFO pool resized\n".encode()))
    (root / "app.log.3.gz").write_bytes(gzip.compress(b"x" * 1000)[:-12])
    (root / "app.log.4.zst").write_bytes(b"(\xb5/\xfd....")
    result = await read("app.log")
    assert "250× " in result.text and "pool resized" in result.text and "251 lines" in result.text
    assert "app.log.3.gz could not be read to its end" in result.text and "packed with zstd" in result.text
    assert "were not read" in result.notice
    assert "250× " in (await read("app.log*, app.log")).text


async def test_a_line_with_no_zone_is_in_the_hosts_and_any_encoding_is_read(read, root):
    local = at(60, "%Y-%m-%d %H:%M:%S", ahead=8 * 3600)
    (root / "gbk.log").write_bytes(f"{local} 错误：数据库连接失败\r\n{local} 信息：玩家登录\r\n".encode("gbk"))
    (root / "wide.log").write_bytes(f"{local} \x1b[31m磁盘已满\x1b[0m\r\n".encode("utf-16"))
    (root / "syslog").write_bytes(b"\0" * 5000 + f"{at(60, '%b %e %H:%M:%S', 8 * 3600)} web1 kernel: oom\n".encode())
    (root / "ahead.log").write_text(f"{at(0, '%Y-%m-%d %H:%M:%S', 12 * 3600)} INFO from the future\n")
    (root / "utc-2020-01-01.log").write_text(time.strftime("%Y-%m-%d %H:%M:%S INFO behind\n", time.gmtime()))
    (root / "pool.conf").write_text("size = 4\n")
    (root / "plain.log").write_text("a line without a clock\n")
    (root / "dump.log").write_bytes(b"a\0b\0" * 100)
    text = (await read(str(root))).text
    for expected in ("数据库连接失败", " 磁盘已满\n", "kernel: oom", "dated in the future", "dump.log is not text"):
        assert expected in text
    assert text.count(f"1× {at(60, '%H:%M:%S')} ") == 4 and "size = 4" not in text
    assert "utc-2020-01-01.log was written 8 h after its last line's time" in text
    assert "without a clock" in sections(text)["WITH"]
    matched = (await read("gbk.log", match="连接.*败")).text
    assert "连接失败" in matched and "玩家" not in matched


async def test_json_lines_and_traces_show_their_causes(read, root):
    records = [{"ts": NOW - n, "level": 30, "user": f"u{chr(103 + n % 9)}", "msg": "paid"} for n in range(500, 0, -1)]
    records[9] |= {
        "level": 50,
        "msg": "账本只读",
        "stack": "Error: EROFS\n    at write (fs.js:1)\n    at main (a.js:2)",
    }
    (root / "pay.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    text = (await read("pay.jsonl")).text
    assert "499× " in text and 'error 账本只读 stack="Error: EROFS | at write (fs.js:1)"' in text

    python = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n  File "b.py", line 2\n    g()\n'
    java = (
        "java.io.IOException: no\n\tat a.B.c(B.java:1)\nCaused by: x.Full: disk\n\tat d.E.f(E.java:2)\n\t... 3 more\n"
    )
    causes = [python + "KeyError: 'vat'\n", python + "ValueError: not 2020-01-01 10:00:00\n", java]
    (root / "api.log").write_text("".join(f"{at(60)} ERROR failed\n{cause}" for cause in causes) * 1500)
    text = (await read("api.log")).text
    assert text.count("1,500× ") == 3 and "no time" not in text
    assert 'failed\n    File "b.py", line 2\n    KeyError' in text and "x.Full: disk\n    at d.E.f" in text
    assert (await read("api.log", match="keyerror")).text.count("× ") == 1


@pytest.mark.parametrize("form", ["plain", "json"])
async def test_an_access_log_gives_statuses_and_latency_by_route_and_upstream(read, root, form):
    lines = []
    for ago in range(8000, 0, -2):
        upstream = f"10.0.0.{ago // 2 % 2 + 1}:80"
        path = "/pay" if ago // 4 % 2 else f"/items/{ago}?token=hunter2abc"
        status, took = (504, 30.0) if ago <= 400 and path == "/pay" and "2:" in upstream else (200, 0.02)
        if form == "json":
            record = {"status": status, "uri": path, "method": "GET", "request_time": took, "upstream_addr": upstream}
            lines.append(json.dumps(record | {"time_iso8601": at(ago)}))
        else:
            stamp = at(ago, "%d/%b/%Y:%H:%M:%S +0000")
            lines.append(f'1.2.3.4 - - [{stamp}] "GET {path} HTTP/1.1" {status} 5 "-" "curl/8" {took:.3f} {upstream}')
    (root / "access.log").write_text("\n".join(lines))
    text = (await read("access.log", start=at(1600), end=at(0))).text
    assert "upstream 10.0.0.2:80: 200×350 504×50 p50/p95 20/30,000 ms" in text
    assert "upstream 10.0.0.1:80: 200×400 p50/p95 20/20 ms" in text
    assert "GET /pay: 200×350 504×50" in text and "GET /items/* 200×400" in text and "hunter2" not in text


async def test_several_hosts_share_each_pattern_and_say_which_have_it(read, root, tmp_path):
    write(root / "app.log", every(60, "INFO tick {n}"), every(10, "ERROR pool is exhausted", 300))
    write(tmp_path / "two/app.log", every(60, "INFO tick {n}"))
    (tmp_path / "three").mkdir()
    result = await read("app.log", others={"web2": tmp_path / "two", "web3": tmp_path / "three"})
    assert "[web1; not web2]" in sections(result.text)["NEW"] and result.text.count("INFO tick") == 1
    assert "NOT READ on web3: nothing was read: app.log does not exist" in result.text and "web3" in result.notice
    assert ["exhausted" in place.text for place in result.places] == [True, False, False]


async def test_it_reads_only_what_a_command_may_and_masks_before_it_cuts(read, root, tmp_path):
    secret = f"{at(5)} INFO hunter2hunter2\n"
    for path in (root / ".env", root / "tls.key", tmp_path / "outside.log"):
        path.write_text(secret)
    (root / "link.log").symlink_to(tmp_path / "outside.log")
    (root / "app.log.1").symlink_to(tmp_path / "outside.log")
    (root / "up").symlink_to(tmp_path)
    os.link(tmp_path / "outside.log", root / "hard.log")
    key = "-----BEGIN PRIVATE KEY-----\n" + "hunter2A" * 8 + "\nhunter2==\n-----END PRIVATE KEY-----\n"
    cut = f"{at(5)} INFO {'word ' * 50} mysql://app:{'hunter2' * 8}@db/shop\n"
    huge = f"{at(4)} WARN body {'x' * 900_000}\n{at(3)} INFO after it\n"
    cut += json.dumps({"time": at(5), "msg": "login", "pwd": "a\nhunter2"}) + "\n"
    (root / "app.log").write_text(cut + huge + f"{at(2)} INFO loaded\n{key}")
    for source in (".env", "link.log", "../outside.log", "up/*.log", "hard.log", "/proc/self/environ", "/proc/meminfo"):
        with pytest.raises(ToolError, match="nothing was read"):
            await read(source)
    for source in ("app.log", "*", str(root)):
        text = (await read(source)).text
        assert "hunter2" not in text and "WARN body" in text and "after it" in text and len(text) < 3000

    (tmp_path / "uploads/text").mkdir(parents=True)
    (tmp_path / "uploads/text/sent.txt").write_text("2020-05-01 08:00:00 ERROR long ago\n")
    assert "its lines were 2020-05-01 00:00:00" in (await read("sent.txt", uploads=tmp_path / "uploads")).text
    assert "long ago" in (await read("sent.txt", uploads=tmp_path / "uploads", start="2020-04-30")).text


async def test_bad_arguments_name_their_cause_and_a_deadline_is_said(read, root, monkeypatch):
    write(root / "app.log", every(10, "INFO tick"))
    refusals = {
        "not a regular expression": {"source": "app.log", "match": "("},
        "source is empty": {"source": " "},
        "not the name of a unit": {"source": "journal:-D /tmp"},
        "one journal or one container": {"source": "journal, container:web"},
        "docker": {"source": "container:web"},
        "is not a time": {"source": "app.log", "start": "lately"},
    }
    for cause, arguments in refusals.items():
        with pytest.raises(ToolError, match=cause):
            await read(**arguments)
    monkeypatch.setattr("bot.tools.logs.toolset.BRIEF_READING_SECONDS", 0)
    late = await read("app.log", brief=True)
    assert "time ran out before app.log was read" in late.text and late.notice
    monkeypatch.setattr("bot.tools.logs.toolset.BRIEF_WAIT_SECONDS", 0)
    with pytest.raises(ToolError, match="did not answer within"):
        await read("app.log", brief=True)


async def test_a_briefing_has_the_routine_errors_and_what_departs_on_peers(read, root, tmp_path):
    routine = [every(60, "INFO tick {n}"), every(60, "ERROR favicon is missing")]
    write(root / "app.log", *routine, every(10, "ERROR pool is exhausted", 300))
    write(tmp_path / "two/app.log", *routine, every(60, "ERROR no robots"), every(10, "WARN disk is slow", 300))
    text = (await read("app.log", others={"db1": tmp_path / "two"}, host="web1", peers="db1", brief=True)).text
    assert "[web1; not db1]" in text and "[db1; not web1]: " in text and "disk is slow" in text
    assert "favicon" in sections(text)["ROUTINE"] and "tick" not in text and "robots" not in text


async def test_kinds_of_jobs_are_judged_apart_and_a_mix_that_never_changed_is_routine(read, root):
    took = {"mail": 20, "thumbs": 30, "invoice": 40, "report": 900, "export": 2000, "purge": 25, "sync": 50}
    jobs = [(ago, kind) for ago in range(20000, 0, -20) for kind in took if kind != "sync" or ago > 1800]
    (root / "jobs.log").write_text(
        "".join(f"{at(ago)} job {ago} {kind} done in {took[kind]} ms\n" for ago, kind in jobs)
    )
    found = sections((await read("jobs.log")).text)
    assert "SLOWER" not in "".join(found) and "sync" in found["STOPPED"]


async def test_a_flood_names_its_client_and_shows_a_line_of_its_route(read, root):
    lines = []
    for ago in range(8000, 0, -2):
        stamp = at(ago, "%d/%b/%Y:%H:%M:%S +0000")
        status = 500 if ago % 100 == 0 else 200
        lines.append(f'10.1.{ago % 250}.7 - - [{stamp}] "GET /v1/items/{ago} HTTP/1.1" {status} 5 "-" "Firefox"')
        if ago < 600:
            lines.append(f'203.0.113.9 - - [{stamp}] "GET /v2/search?q=a HTTP/1.1" 200 5 "-" "crawler/2"')
    (root / "access.log").write_text("\n".join(lines))
    text = (await read("access.log", start=at(1600), end=at(0))).text
    assert "top client 203.0.113.9 ~299×; top agent crawler/2 ~299×" in text and "GET /v1/items/*" in text
    assert "GET /v2/search: " in text and "such as: 203.0.113.9" in text and '" 500 ' not in text


async def test_of_errors_that_differ_in_a_peers_name_the_commonest_is_shown(read, root):
    write(root / "app.log", every(300, "ERROR connect to db1 refused"), every(2, "ERROR connect to db2 refused", 500))
    shown, other = sections((await read("app.log")).text)["SURGED"].split("next commonest")
    assert "db2" in shown and "db1" not in shown and "db1" in other


async def test_sudos_indented_line_is_no_trace_of_the_line_before(read, root):
    lines = [f"{at(9)} web1 cron[5]: job ended", f"{at(8)} web1 sudo[7]:     root : PWD=/ ; USER=app ; COMMAND=/bin/id"]
    (root / "auth.log").write_text("\n".join(lines))
    assert "sudo[7]: root : PWD" in (await read("auth.log")).text
