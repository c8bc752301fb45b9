import pytest

from tests.systemd.hosts import SystemdHost


@pytest.fixture
async def live_host(stage):
    """A booted host named live1. Mark the test `systemd`, with a time limit that allows for the first build."""
    host = SystemdHost(stage.folder, "live1")
    try:
        await host.start()
        yield host
    finally:
        await host.stop()
