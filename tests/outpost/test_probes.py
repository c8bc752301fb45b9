import asyncio
import contextlib
import socket
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from bot.outpost import probes, targets
from bot.outpost.protocol import Refused, Request
from bot.settings import SetupError


@contextlib.asynccontextmanager
async def site(reply, tls=None, hang=False):
    """Gives its address, and the requests that it has had."""
    asked = []

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(reply[asked[-1].split()[1]] if isinstance(reply, dict) else reply)
            await (reader.read() if hang else writer.drain())

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", asked


@pytest.fixture
def probe(make):
    return lambda target, **values: make(PROBE_TARGETS=target, **values).handle(Request("probe", target))


def certificate(folder, days):
    make = f"openssl req -x509 -newkey ed25519 -nodes -days {days} -subj /CN=shop.test -keyout k -out c"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "c", folder / "k")
    return tls


async def test_an_unlisted_target_waits_for_an_approval(make):
    async with site(b"HTTP/1.1 302 Found\r\nLocation: /next\r\nContent-Length: 5\r\n\r\nmoved") as (address, asked):
        outpost, target = make(PROBE_TARGETS=f"http://{address}/"), f"http://{address}/?q=磁"
        waiting = await outpost.handle(Request("probe", target))
        assert (waiting.status, waiting.text, asked) == ("needs_approval", target, [])
        first = await outpost.handle(Request("probe", target, may_probe=True))
    assert "HTTP 302" in first.stdout and "/next" in first.stdout and first.stdout.endswith("\nmoved")
    assert not first.failing
    assert [request.split("\r\n")[:2] for request in asked] == [["GET /?q=%E7%A3%81 HTTP/1.1", f"Host: {address}"]]


async def test_a_watch_follows_five_redirects_on_the_same_host(make):
    def to(location):
        return f"HTTP/1.1 302 Found\r\nLocation: {location}\r\n\r\n".encode()

    pages = {f"/{n}": to(n - 1) for n in range(1, 7)}
    pages["/0"] = b"HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/html\r\n\r\n<div>"
    pages |= {"/loop": to("/loop"), "/file": to("file:///a")}
    outpost = make()
    async with site(pages) as (address, asked):
        pages["/away"] = to(f"http://{address.replace('127.0.0.1', 'localhost')}/0")

        def watch(path):
            return outpost.handle(Request("probe", f"http://{address}{path}", may_probe=True, watch=True))

        assert "another host" in (await watch("/away")).blind and len(asked) == 1
        broken = await watch("/5")
        assert (broken.failing, broken.blind) == ("HTTP 502 Bad Gateway", "") and "<div>" not in broken.stdout
        for path in ("/6", "/loop", "/file"):
            assert "redirect" in (await watch(path)).blind


async def test_an_error_status_is_failing_and_only_the_start_of_a_body_is_read(probe):
    async with site(b"HTTP/1.1 503 Busy\r\n\r\n" + b"word " * 9000, hang=True) as (address, _):
        result = await probe(f"http://{address}")
        assert (result.exit_code, result.failing) == (0, "HTTP 503 Busy") and len(result.stdout) < 2300
        assert "connected" in (await probe(address)).stdout


async def test_only_a_final_http_status_counts_as_the_answer(probe):
    async with site(b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\nHTTP/1.1 500 Oops\r\n\r\nbroken") as (address, _):
        response = await probe(f"http://{address}")
        assert response.failing == "HTTP 500 Oops" and response.stdout.endswith("broken")
    async with site(b"SSH-2.0-x\r\n") as (address, _):
        assert (await probe(f"http://{address}")).failing == "the answer is not HTTP: SSH-2.0-x"


async def test_a_body_that_breaks_off_is_not_shown_as_whole(probe):
    async with site(b"HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\nthe start") as (address, _):
        assert "was not read" in (await probe(f"http://{address}")).stdout


async def test_a_target_that_is_down_or_silent_is_a_result(probe):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = await probe(f"127.0.0.1:{closed.getsockname()[1]}")
    async with site(b"", hang=True) as (address, _):
        silent = await probe(f"http://{address}/", TOOL_TIMEOUT="1")
    assert (down.status, down.exit_code) == (silent.status, silent.exit_code) == ("done", 1)
    assert "refused" in down.failing and "no answer" in silent.failing


async def test_an_untrusted_certificate_still_gives_its_subject_and_expiry(probe, tmp_path):
    async with site(b"HTTP/1.1 200 OK\r\n\r\nfine", certificate(tmp_path, 30)) as (address, _):
        result = await probe(f"https://{address}/")
    assert "shop.test" in result.stdout and result.stdout.endswith("fine") and "not valid" in result.failing
    expiry = datetime.fromisoformat(result.stdout.split("expires: ")[1][:20])
    assert abs(expiry - datetime.now(UTC) - timedelta(30)) < timedelta(hours=1)
    found = result.data["certificate"]
    assert found["end"] == expiry.timestamp() and found["fault"] in result.failing and result.data["status"] == 200
    assert found["fault"] and "shop.test" in found["about"]


async def test_a_teams_own_authority_is_trusted(probe, tmp_path, monkeypatch):
    async with site(b"HTTP/1.1 200 OK\r\n\r\n", certificate(tmp_path, 90)) as (address, _):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c"))
        assert (await probe(f"https://{address}/")).failing == ""


async def test_a_trusted_certificate_fails_only_near_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "BUNDLES", [tmp_path / "c"])
    monkeypatch.setattr(probes, "note", print)
    async with site(b"HTTP/1.1 200 OK\r\n\r\n", certificate(tmp_path, 90)) as (address, _):
        assert (await asyncio.to_thread(probes.probe, f"https://{address}/", 20))["failing"] == ""
        later = (datetime.now(UTC) + timedelta(80)).timestamp()
        monkeypatch.setattr("time.time", lambda: later)
        assert "expires soon" in (await asyncio.to_thread(probes.probe, f"https://{address}/", 20))["failing"]


def test_link_local_and_metadata_addresses_are_forbidden():
    forbidden = "169.254.169.254 fe80::1%eth0 ::ffff:169.254.0.1 64:ff9b::a9fe:a9fe 100.100.100.200 fd00:ec2:0::254"
    forbidden += " fd00:ec2::254%2 fd00:ec2::23 64:ff9b:1::a9fe:a9fe"
    assert all(map(targets.is_forbidden, forbidden.split()))
    assert not any(map(targets.is_forbidden, ["127.0.0.1", "10.0.0.8", "::1", "100.100.100.201", "2001:db8::1"]))


@pytest.mark.parametrize(
    "target",
    [
        "db1",
        "file:///etc/passwd",
        "http://a:b@c/",
        "http://a/\r\nX: 1",
        "http://a/\u202e",
        "a:99999",
        "a:1/b",
        "http://",
    ],
)
def test_a_bad_target_is_refused(target):
    with pytest.raises(Refused):
        targets.read_target(target)


async def test_a_bad_listed_target_stops_the_start(make):
    with pytest.raises(SetupError, match="PROBE_TARGETS, entry 2"):
        make(PROBE_TARGETS="db1:5432, db2")
