import sys

import pytest

from bot.display.decoding import decode, plain_lines
from bot.hosts import output

LOG = "".join(f"10:00:{n:02} WARN 库存不足，稍后重试 item={n}\n" for n in range(5))


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_short_texts_decode(encoding, saved):
    for text in ["游戏,金额\n北斗,1\n", "a,b\n" + "x,1\n" * 60_000 + "李雷,2\n", "a,b\n1,2\n", "", LOG]:
        assert decode(text.encode(encoding), saved=saved).text == text


def test_western_text_and_the_name_of_a_guess():
    assert decode("name,fee\nMüller,€5\n".encode("cp1252"), saved=True) == ("name,fee\nMüller,€5\n", "Windows-1252")
    assert decode("25°C".encode()) == ("25°C", "UTF-8")


def test_a_utf8_log_that_is_cut_anywhere_loses_only_that_character():
    data = LOG.encode()
    for cut in range(1, data.index(b"\n")):
        for part in data[cut:], data[:-cut]:
            assert decode(part) == (part.decode(errors="replace"), "UTF-8"), cut


def test_only_a_saved_table_may_be_windows_1252():
    assert decode("Müller, 5".encode("cp1252")) == ("M\ufffdller, 5", "UTF-8")
    assert decode(b"a,b\n1,2\n", saved=True).encoding == "UTF-8"


def test_a_stray_byte_spoils_only_itself():
    assert decode(LOG.encode() + b"\xff\n" + LOG.encode()).text == f"{LOG}\ufffd\n{LOG}"


def test_plain_lines():
    assert plain_lines("\0\x1b[1;31ma\x1b[0m\x1b[K\r\nb\r") == "a\nb\n"


def test_a_hosts_text_is_not_decoded_again_but_its_bytes_are(monkeypatch):
    for encoding in ("gbk", "utf-16", "utf-8-sig"):
        assert output.decode(LOG.encode(encoding).decode(errors="surrogateescape")) == LOG
    monkeypatch.setitem(sys.modules, "chardet", None)  # importing it now fails
    assert output.decode(LOG) == LOG
