import pytest

from bot import settings
from bot.agent.tools import Context, Person
from bot.hosts.config import local_config
from bot.hosts.fleet import Fleet
from bot.hosts.local import LocalHost
from bot.masking import Secrets
from bot.outpost.outpost import Outpost
from bot.sandbox.launcher import Launcher
from bot.tools.logs.toolset import Logs


@pytest.fixture
def root(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
async def read(root, tmp_path, monkeypatch):
    """read_logs on real outposts, whose zone is Shanghai's. `others` are more hosts, by name, with their roots."""
    monkeypatch.setenv("TZ", "Asia/Shanghai")

    def settings_of(folder, values):
        defaults = {"COMMAND_ROOTS": str(folder), "TIMEZONE": "UTC", "POCKETOPS_HOME": str(tmp_path / "home")}
        return settings.parse(defaults | values)

    async def read(source, others=None, uploads=None, values=None, **arguments):
        hosts = []
        for name, folder in {"web1": root, **(others or {})}.items():
            hosts.append(LocalHost(name, Outpost(local_config(settings_of(folder, values or {}), []), launcher)))
        chosen = settings_of(root, {})
        fleet = Fleet(chosen, Secrets(chosen), hosts[0])
        fleet.select = lambda name: [host for host in hosts if name is None or host.name in name.split(",")]
        context = Context(Person(1, "owner"), uploads=uploads)
        (tool,) = Logs(fleet, chosen, Secrets(chosen).mask).tools(context)
        assert "brief" not in tool.parameters["properties"]
        assert not Logs(fleet, chosen, str).tools(Context(Person(2, "analyst")))
        return await tool.run({"source": source, **arguments}, context)

    async with Launcher() as launcher:
        yield read
