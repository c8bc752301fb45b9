import gzip
from types import SimpleNamespace

import pytest

from bot import settings
from bot.hosts.config import local_config
from bot.hosts.output import describe
from bot.outpost.outpost import Outpost
from bot.outpost.protocol import Refused, Request
from bot.sandbox.launcher import Launcher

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
def make(root, launcher, tmp_path):
    def make(protected=(), **values):
        defaults = {"COMMAND_ROOTS": str(root), "TIMEZONE": "UTC", "POCKETOPS_HOME": str(tmp_path / "home")}
        return Outpost(local_config(settings.parse(defaults | values), protected), launcher)

    return make


@pytest.fixture
def run(make):
    """Gives the response, with the model's text as `text`. A refusal is raised."""
    default = make()

    async def run(command, outpost=default, **request):
        response = await outpost.handle(Request("command", command, **request))
        if response.status == "refused":
            raise Refused(response.text)
        return SimpleNamespace(**vars(response) | {"text": describe(response)})

    return run
