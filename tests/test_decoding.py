import pytest

from bot.display.decoding import decode, plain_lines

LOG = "".join(f"10:00:{n:02} WARN 库存不足，稍后重试 item={n}\n" for n in range(5))


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_short_texts_decode(encoding, saved):
    for text in ["游戏,金额\n北斗,1\n", "a,b\n" + "x,1\n" * 5000 + "李雷,2\n", "a,b\n1,2\n", "", LOG]:
        assert decode(text.encode(encoding), saved=saved).text == text


def test_western_text_and_the_name_of_a_guess():
    assert decode("name,fee\nMüller,€5\n".encode("cp1252"), saved=True) == ("name,fee\nMüller,€5\n", "Windows-1252")
    assert decode("25°C".encode()) == ("25°C", "UTF-8")


@pytest.mark.parametrize(("codec", "name"), [("utf-8", "UTF-8"), ("gbk", "GBK")])
def test_a_cut_anywhere_spoils_only_its_own_line(codec, name):
    data = LOG.encode(codec)
    for cut in range(1, data.index(b"\n")):
        for part in data[cut:], data[:-cut]:
            text, encoding = decode(part)
            assert encoding == name and text.count("库存不足，稍后重试") >= 4, cut


def test_a_log_whose_every_line_is_cut_is_still_utf8():
    for width in range(18, 41):
        text, encoding = decode(b"".join(line[:width] + b"\n" for line in LOG.encode().splitlines()))
        assert encoding == "UTF-8" and text.count("库") == 5, width


def test_a_stray_byte_spoils_only_itself():
    assert decode(LOG.encode() + b"\xff\n" + LOG.encode()).text == f"{LOG}\ufffd\n{LOG}"


def test_plain_lines():
    assert plain_lines("\0\x1b[1;31ma\x1b[0m\x1b[K\r\nb\r") == "a\nb\n"
