import gzip

import pytest

from bot import settings
from bot.agent.tools import Context, Person
from bot.sandbox.launcher import Launcher
from bot.tools.shell.toolset import Commands

LOG = """10:00 INFO GET /a 200 12
10:01 ERROR GET /b 500 340
10:02 WARN POST /a 200 90
10:03 ERROR GET /b 500 410
"""


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "logs"
    (root / "web").mkdir(parents=True)
    (root / "app.log").write_text(LOG)
    (root / "app.log.1.gz").write_bytes(gzip.compress(b"09:00 ERROR GET /old 500 1\n"))
    (root / "web/access.log").write_text("GET /b 磁盘\n")
    (root / "two words.txt").write_text("b,2\na,1\n")
    return root


@pytest.fixture
async def launcher():
    async with Launcher() as launcher:
        yield launcher


@pytest.fixture
def make(root, launcher):
    def make(protected=(), **values):
        return Commands(settings.parse({"COMMAND_ROOTS": str(root), "TIMEZONE": "UTC"} | values), launcher, protected)

    return make


@pytest.fixture
def run(make):
    default = make()

    def run(command, commands=default, **context):
        return commands.tool.run({"command": command}, Context(Person(1, "owner"), **context))

    return run
