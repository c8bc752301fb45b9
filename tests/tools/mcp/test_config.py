import json

import pytest

from bot.settings import SetupError
from bot.tools.mcp.config import load

CLEAN = json.dumps({"mcpServers": {"监控": {"command": "run", "allow": ["a"]}}}, ensure_ascii=False, indent=2)


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(content, **environment):
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": {"one": content}})
        (tmp_path / "mcp.json").write_bytes(content.encode() if isinstance(content, str) else content)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return load(tmp_path / "mcp.json")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(CLEAN.replace("\n", "\r\n").encode(encoding))["监控"].offered == ["a"]


def test_other_programs_files_are_taken_but_not_their_trust(read):
    entry = {"command": "run", "args": ["--port", 80], "env": {"N": 1, "ON": True}, "autoApprove": ["a"]}
    servers = read(json.dumps({"mcpServers": {"one": entry, "off": {"type": "sse", "disabled": True}}}))
    assert list(servers) == ["one"] and servers["one"].offered == []
    assert (servers["one"].args, servers["one"].env) == (["--port", "80"], {"N": "1", "ON": "true"})


def test_variables_are_filled_in_and_count_as_secrets(read):
    entry = {
        "url": "https://me:p%40ss@mcp.example/${AREA:-eu}?key=in-query",
        "headers": {"Authorization": "Bearer ${env:TOKEN}", "X-Key": "Basic in-header", "X-On": "true"},
    }
    server = read(entry, TOKEN="from-outside")["one"]
    assert "/eu?" in server.url and server.headers["Authorization"] == "Bearer from-outside"
    assert {"p@ss", "in-query", "from-outside", "in-header"} <= set(server.secrets) and "true" not in server.secrets


def test_only_secrets_are_secrets(read):
    env = {"FASTMCP_LOG_LEVEL": "ERROR", "PORT": 5432, "AWS_REGION": "us-east-1", "SHOP_TOKEN": "in-env"}
    args = ["--api-key", "in-args", "--port", "8080", "postgres://app:in-address@db/shop", "aB3" * 8]
    server = read({"command": "run", "args": args, "env": env})["one"]
    assert sorted(server.secrets) == ["aB3" * 8, "in-address", "in-args", "in-env"]
    assert read({"url": "https://mcp.example/v1?team=shop", "headers": {"X-Tenant": "shop"}})["one"].secrets == []


def test_a_tilde_is_the_home_folder(read):
    entry = {"command": "~/run", "args": ["~/a.py", "--config=~/b", "~c", "d~/"], "cwd": "~", "env": {"DATA": "~/e"}}
    server = read(entry, HOME="/home/ann")["one"]
    assert (server.command, server.cwd, server.env) == ("/home/ann/run", "/home/ann", {"DATA": "/home/ann/e"})
    assert server.args == ["/home/ann/a.py", "--config=/home/ann/b", "~c", "d~/"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "line 1"),
        (CLEAN.replace('"run",', '"run", // why'), "line 4"),
        (CLEAN.encode("gbk"), "UTF-8"),
        ("[]", "must look like"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', '"a" is given twice'),
        ({"env": {"TOKEN": "hunter22"}}, 'either "command"'),
        ({"command": "run", "env": ["hunter22"]}, "one.env"),
        ({"command": "run", "allow": "a"}, "one.allow"),
        ({"command": "${ABSENT}"}, "ABSENT"),
        ({"url": "mcp.example"}, "http://"),
        ({"url": "https://mcp.example", "type": "sse"}, "streamable HTTP"),
    ],
)
def test_a_fault_is_named_without_quoting_secrets(read, content, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        read(content)
    assert "hunter22" not in str(caught.value)
