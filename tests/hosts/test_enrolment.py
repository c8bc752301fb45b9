import asyncio
import json
import subprocess

import pytest

from bot.agent.tools import Context, Person, ToolError
from bot.cli import _parser
from bot.cli.hosts import manage
from bot.hosts.enrolment import python_of
from bot.hosts.inventory import Inventory
from bot.hosts.login import Handshake, HostSurvey, route
from bot.hosts.pinning import pin
from bot.hosts.ssh import SshHost
from bot.hosts.ssh_words import explain
from bot.outpost.protocol import Request
from bot.settings import SetupError, parse
from tests.hosts.servers import make_key

ASKER = Context(Person(1, "owner"))


async def with_the_bots_key(stage, *arguments):
    folder = stage.folder / "data/hosts/web1"
    command = ["ssh", "-F", "config", *arguments]
    return await asyncio.to_thread(subprocess.run, command, cwd=folder, input="", capture_output=True, text=True)


async def test_a_host_behind_a_jump_host_from_adding_to_removing(stage, servers):
    gate = await servers("gate", None, key_kind="ecdsa")
    web1 = await servers("web1", None, login="ProxyJump gate-login")
    code, printed = await stage.run(*web1.adding(), typed="n\nn\n")
    assert code == 1 and "this will" in printed and "Nothing was changed" in printed
    assert web1.keys.read_text() == web1.own_key.strip() and not (web1.home / ".pocketops").exists()

    code, printed = await stage.run(*web1.adding("--yes"), PROBE_TARGETS="http://127.0.0.1:9/?token=hush")
    assert code == 0 and "ran a command under: allowlist" in printed, printed
    own, added = web1.keys.read_text().splitlines()
    assert own == web1.own_key.strip() and added.startswith(f'restrict,command="exec {web1.programs}/python3 ')
    assert (stage.folder / "data").stat().st_mode & 0o077 == 0
    (there,) = (web1.home / ".pocketops").iterdir()
    assert {file.name for file in there.iterdir()} == {"outpost.pyz", "config.json"}
    assert not any(secret in (there / "config.json").read_text() for secret in ("hush", stage.values["LLM_API_KEY"]))

    for alias in ("outpost", "jump1"):
        await with_the_bots_key(stage, alias, f"touch {stage.folder}/shell")
        forwarded = await with_the_bots_key(stage, "-W", f"127.0.0.1:{gate.port}", alias)
        assert "forwarding failed" in forwarded.stderr
    assert not (stage.folder / "shell").exists()

    settings = stage.settings()
    host = SshHost(Inventory(settings.pocketops_home).read()["web1"], settings)
    assert (await host.ask(Request("command", "cat app.log"), ASKER)).stdout == "written on web1\n"
    assert "The owner sets --root" in (await host.ask(Request("command", "cat ../known"), ASKER)).text
    assert (await stage.run("hosts", "update", "web1", TOOL_TIMEOUT=9))[0] == 0  # which ends the open session
    assert (await host.ask(Request("command", "cat app.log"), ASKER)).stdout == "written on web1\n"
    assert (await stage.run("hosts", "remove", "web1"))[0] == 0
    with pytest.raises(ToolError, match="cannot be reached"):  # even a session that was open
        await host.ask(Request("command", "cat app.log"), ASKER)
    await host.close()
    assert (web1.keys.read_text(), gate.keys.read_text()) == (web1.own_key, gate.own_key)
    assert not there.exists() and not list((stage.folder / "data/hosts").iterdir())


async def test_a_new_host_key_is_refused_until_the_administrator_accepts_it(stage, servers):
    web1 = await servers("web1")
    await web1.stop()
    web1.change_key("rsa")
    await web1.start()
    code, printed = await stage.run("hosts")
    assert code == 1 and "host key has changed" in printed and "hosts update web1" in printed
    code, printed = await stage.run("hosts", "update", "all")
    assert code == 0 and len(web1.keys.read_text().splitlines()) == 2, printed
    printed = (await stage.run("doctor", TOOL_TIMEOUT=7))[1]
    assert "ok    Hosts: web1" in printed and "note  Hosts: web1: it has older code or settings" in printed
    printed = (await stage.run("chat", typed="/run @web1 cat app.log\n/hosts\n"))[1]
    assert "written on web1" in printed and "web1 · connected" in printed

    (login,) = logins = await asyncio.to_thread(route, "web1-login", str(web1.ssh_config))
    login.handshake = Handshake("rsa-sha2-512", "SHA256:another")
    with pytest.raises(SetupError, match="another host key"):
        await asyncio.to_thread(pin, stage.folder / "data/hosts/web1", logins)

    await web1.stop()
    code, printed = await stage.run("hosts", "remove", "web1")
    assert code == 1 and "Delete ~/.pocketops/pocketops-web1-*" in printed and "forgotten" in printed


async def test_whatever_gets_the_administrator_in_gets_the_bot_in(stage, servers):
    gate = await servers("gate", None)
    strict = "Ciphers aes128-cbc\nKexAlgorithms diffie-hellman-group14-sha1\nHostKeyAlgorithms ssh-rsa\n"
    proxy = f"ProxyCommand sh -c 'test %n = web1-login && exec ssh -F {gate.ssh_config} -W %h:%p gate-login'"
    client = f"{strict}FingerprintHash md5\n{proxy}"
    sshd = f'{strict}PubkeyAcceptedAlgorithms ecdsa-sha2-nistp256\nAuthorizedKeysFile "{stage.folder}/web1/a home/keys"'
    web1 = await servers("web1", None, login=client, sshd=sshd, key_kind="rsa")
    (web1.home / "keys").write_text(make_key(web1.folder / "administrator", "ecdsa"))
    code, printed = await stage.run(*web1.adding("--yes"))
    assert code == 0 and "ran a command" in printed and "not checked" not in printed, printed
    assert [line.count("ecdsa-sha2") for line in (web1.home / "keys").read_text().splitlines()] == [1, 1]
    assert "pocketops" not in web1.keys.read_text() and len(list((web1.home / ".pocketops").iterdir())) == 1


async def test_a_proxy_that_needs_the_agent_is_a_jump_host_and_a_failure_leaves_no_key(stage, servers):
    gate = await servers("gate", None, login="BindAddress 127.0.0.7", sshd="AllowUsers *@127.0.0.7")
    only_in_this_shell = 'Match originalhost gate-login !exec "printenv AGENT"\nPubkeyAuthentication no\n'
    gate.ssh_config.write_text(only_in_this_shell + gate.ssh_config.read_text())
    proxy = f"ProxyCommand ssh -q -F {gate.ssh_config} -W %h:%p gate-login"
    web1 = await servers("web1", None, login=proxy, sshd=f"AuthorizedKeysFile {stage.folder}/central")
    (stage.folder / "central").write_text(web1.own_key)
    code, printed = await stage.run(*web1.adding("--yes"), AGENT="yes")
    assert code == 1 and "can only pass on towards web1" in printed, printed
    assert (
        f"port {web1.port} refuses the bot's key. Its sshd found your own key through {stage.folder}/central" in printed
    )
    assert "pocketops" not in web1.keys.read_text() + gate.keys.read_text()
    assert not list((web1.home / ".pocketops").iterdir()) and not list((stage.folder / "data/hosts").iterdir())


def test_a_warning_about_key_exchange_is_not_given_as_the_cause():
    said = b"Connection reset by peer\n** WARNING: connection is not using a post-quantum key exchange\n** a\n** b\n"
    assert explain(said, "web1") == "Connection reset by peer"


@pytest.mark.parametrize(
    ("manager", "old", "line"),
    [("dnf", ["x"], "dnf install python3.12"), ("apt-get", [], "apt-get install"), ("apt-get", ["x"], "uv python")],
)
def test_without_a_recent_python_the_line_that_installs_one_is_given(manager, old, line):
    with pytest.raises(SetupError, match=line):
        python_of(HostSurvey("/home", [], [], [manager], [], has_old_python=bool(old)), "web1")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("add all x", "cannot name"),
        ("add ../up x", "cannot name"),
        ("add web x", "both a host and a group"),
        ("add db1 x --group WEB1", "both a host and a group"),
        ("add db1 x --group ops", "the bot's own machine"),
        ("add OPS x", "the bot's own machine"),
        ("add db1 x --root logs", "absolute"),
        ("add db1 x --action a|b", "one program"),
        ("remove all", "no host all. Known: web1"),
    ],
)
def test_a_mistake_is_named_before_any_host_is_contacted(tmp_path, monkeypatch, typed, cause):
    monkeypatch.delattr("bot.cli.hosts.route")
    (tmp_path / "hosts").mkdir()
    (tmp_path / "hosts/web1.json").write_text('{"format": 1, "name": "web1", "destination": "x", "groups": ["web"]}')
    settings = parse({"POCKETOPS_HOME": str(tmp_path), "HOST_NAME": "Ops"})
    with pytest.raises(SetupError, match=cause):
        manage(_parser().parse_args(["hosts", *typed.split()]), settings)


@pytest.mark.parametrize(("text", "cause"), [(json.dumps({"format": 2}), "newer Pocketops"), ("{", "Cannot read")])
def test_an_inventory_that_cannot_be_read_says_why(tmp_path, text, cause):
    (tmp_path / "hosts").mkdir()
    (tmp_path / "hosts/web1.json").write_text(text)
    with pytest.raises(SetupError, match=cause):
        Inventory(tmp_path).read()
