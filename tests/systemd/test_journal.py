import pytest

from tests.stage import OWNER
from tests.stand_ins.model import use
from tests.systemd.hosts import ACCOUNT

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(1200)]


async def test_the_journal_gives_its_newest_lines_and_each_new_one_once(stage, live_host):
    await live_host.run(f"usermod -aG systemd-journal {ACCOUNT}")
    await live_host.run("for n in 1 2 3 4; do logger -t shop entry-$n; done; journalctl --sync")
    await stage.run(*live_host.adding("--yes"))
    await stage.start(WATCH_MIN_SECONDS="1", INVESTIGATIONS_PER_HOUR="0")
    for command, expected in {
        "journalctl -t shop --since '1 hour ago' -n 2 -o cat": "entry-3\nentry-4\n",
        "journalctl -g 'entry-[12]' -n 1 -o cat": "entry-2\n",
        "journalctl -t absent | wc -l": "0\n",
    }.items():
        await stage.ask(command, use("run_command", command=command, host="live1"))
        assert stage.model.outputs()[-1].startswith(expected), command

    command = "journalctl -t shop -n 1 -o cat"
    watch = use("create_watch", name="shop", schedule="every 1s", command=command, host="live1", when="new_lines")
    await stage.tap(await stage.approval("watch it", watch), "Approve")
    await stage.shown("re: watch it")
    known = len(stage.telegram.chats[OWNER])
    await live_host.run("logger -t shop entry-5; logger -t other entry-0; journalctl --rotate; logger -t shop entry-6")
    await stage.shown("entry-6")
    await live_host.run("logger -t shop entry-7")
    await stage.shown("entry-7")
    sent = "\n".join(stage.telegram.texts(OWNER)[known:])
    assert [sent.count(f"entry-{n}") for n in range(8)] == [0, 0, 0, 0, 0, 1, 1, 1]
