import pytest

from tests.hosts.servers import Server


@pytest.fixture
async def servers(stage):
    """Starts a server, and unless `options` is None adds it with them."""
    started = []

    async def start(name, options=(), **how):
        started.append(server := Server(stage.folder, name, **how))
        await server.start()
        if options is not None:
            code, printed = await stage.run(*server.adding("--yes", *options), HOME=stage.folder)
            assert code == 0, printed
        return server

    yield start
    for server in started:
        await server.stop()
