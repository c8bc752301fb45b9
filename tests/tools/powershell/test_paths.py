"""Windows' paths, with a stand-in for wslpath. These need no PowerShell."""

import gzip
import os

import pytest

from bot.outpost.files import Files
from bot.tools.powershell.gate import FileGate


def refusal_of(path, files, windows, read_as="utf8", line=""):
    return FileGate(files, windows, line).refusal(path, read_as)


@pytest.fixture
def files(tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    for name in ("logs/app.log", "logs/.env", "logs/ENV~1", "logs/a:b", "logs/a.", "logs/a\\b", "other.txt"):
        (tmp_path / name).write_text("text")
    wslpath = tmp_path / "wslpath"
    wslpath.write_text(
        f"#!/bin/sh\ncase $2 in C:*) printf '%s\\n' \"{tmp_path}${{2#C:}}\" | tr '\\\\' / ;; *) exit 1 ;; esac\n"
    )
    wslpath.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return Files([str(tmp_path / "logs")], [], [], "")


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (r"C:\logs\.env", "secrets"),
        (r"C:\other.txt", "outside"),
        (r"C:\logs\ENV~1", "another file"),
        (r"C:\logs\a:b", "another file"),
        (r"C:\logs\a.", "another file"),
        (r"C:\logs\unseen.log", "cannot be opened"),
        (r"Z:\logs\app.log", "cannot translate"),
    ],
)
def test_a_windows_path_is_judged_by_its_wsl_path(files, path, reason):
    assert refusal_of(r"C:\logs\app.log", files, windows=True) == ""
    assert reason in refusal_of(path, files, windows=True)


def test_elsewhere_a_backslash_is_refused(files, tmp_path):
    assert refusal_of(f"{tmp_path}/logs/a:b", files, windows=False) == ""
    assert "another file" in refusal_of(f"{tmp_path}/logs/a\\b", files, windows=False)


def test_a_file_that_could_be_mistaken_for_an_upload_gets_a_note(files, tmp_path):
    files.uploads = str(tmp_path / "uploads")
    os.mkdir(files.uploads)
    (tmp_path / "uploads/app.log").write_text("uploaded")
    for name in ("uploads/app.log", "logs/app.log"):
        assert refusal_of(f"{tmp_path}/{name}", files, windows=False) == ""
    [note] = files.notes
    assert "the server's file" in note


def test_a_search_that_could_not_match_is_refused_with_the_way_on(files, tmp_path):
    gbk, packed = tmp_path / "logs/pay.log", tmp_path / "logs/old.gz"
    gbk.write_bytes("支付回调超时\n".encode("gbk") * 3)
    packed.write_bytes(gzip.compress(b"text"))
    assert "-Encoding gb18030" in refusal_of(str(gbk), files, False, line="sls 支付回调 pay.log")
    assert refusal_of(str(gbk), files, False, "given", line="sls 支付回调 pay.log") == ""
    assert refusal_of(str(gbk), files, False, line="sls ERROR pay.log") == ""
    assert "zgrep" in refusal_of(str(packed), files, False)
    assert refusal_of(str(packed), files, False, "bytes") == ""
