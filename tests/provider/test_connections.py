"""Broken servers, through both of the SDK's HTTP clients. A proxy in the environment picks the second."""

import asyncio
import contextlib
import json
import re
import socket

import pytest

from bot.agent.model import ModelError
from bot.masking import Secrets
from bot.provider.provider import Provider
from tests.outpost.test_probes import certificate
from tests.provider.test_provider import reply
from tests.stand_ins.model import chunk

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(autouse=True, params=["direct", "with a proxy for other addresses"])
def client(request, monkeypatch):
    monkeypatch.setattr("bot.provider.provider.BACKOFF", ())
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    if request.param != "direct":
        monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
        monkeypatch.setenv("no_proxy", "127.0.0.1")


def framed(*events):
    lines = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return b"".join(b"%x\r\n%s\r\n" % (len(line), line) for line in lines)


@contextlib.asynccontextmanager
async def hanging_up_after(data, tls=None):
    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        writer.write(data)
        writer.close()

    with contextlib.closing(await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls)) as server:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


@pytest.mark.parametrize("pieces", [1, 100, 300, 20_000])
async def test_a_whole_reply_counts_though_its_connection_ends_badly(stage, pieces):
    async with hanging_up_after(HEAD + framed(*[chunk(content="a")] * pieces, chunk("stop"))) as url:
        assert (await reply(stage, LLM_BASE_URL=url)).text == "a" * pieces


@pytest.mark.parametrize(
    "data",
    [b"", b"SSH-2.0-OpenSSH\r\n\r\n", HEAD, HEAD + framed(chunk(content="half")), HEAD + b"not a size\r\n\r\n"],
    ids=["nothing", "no HTTP", "only a head", "half a reply", "bad framing"],
)
async def test_a_broken_reply_counts_as_an_outage(stage, data):
    async with hanging_up_after(data) as url:
        with pytest.raises(ModelError) as caught:
            await reply(stage, LLM_BASE_URL=url)
    assert caught.value.kind == "unavailable"
    assert "LLM_TIMEOUT" not in caught.value.detail


async def test_a_certificate_is_verified(stage, tmp_path, monkeypatch):
    async with hanging_up_after(HEAD + framed(chunk(content="a"), chunk("stop")), certificate(tmp_path, 1)) as url:
        with pytest.raises(ModelError) as caught:
            await reply(stage, LLM_BASE_URL=url)
        assert "certificate verify failed" in caught.value.detail
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c"))
        assert (await reply(stage, LLM_BASE_URL=url)).text == "a"


async def test_a_port_where_nothing_listens_counts_as_an_outage(stage):
    with socket.socket() as deaf, pytest.raises(ModelError) as caught:
        deaf.bind(("127.0.0.1", 0))
        await reply(stage, LLM_BASE_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
    assert caught.value.kind == "unavailable"
    assert "connect" in caught.value.detail.lower()


async def test_a_transcriber_that_speaks_no_http_counts_as_an_outage(stage):
    async with hanging_up_after(b"SSH-2.0-OpenSSH\r\n\r\n") as url:
        settings = stage.settings(TRANSCRIBE_BASE_URL=url)
        async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
            with pytest.raises(ModelError) as caught:
                await provider.transcribe("voice.ogg", b"sound")
    assert caught.value.kind == "unavailable"
