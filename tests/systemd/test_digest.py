import pytest

from tests.stand_ins.model import use
from tests.systemd.hosts import ACCOUNT

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(1200)]

PROGRAM = """
import syslog, traceback
for order in range(200):
    print(f"order {order} paid", flush=True)
try:
    [][1]
except IndexError:
    syslog.syslog("in one message\\n" + traceback.format_exc())
print("账本只读", flush=True)
{}["region"]
"""


async def test_the_journal_is_digested_with_its_traces_and_says_when_it_is_closed(stage, live_host):
    async def digest(source):
        await stage.ask(f"read {source}", use("read_logs", source=source, host="live1"))
        return stage.model.outputs()[-1]

    (live_host.root / "opt/shop.py").write_text(PROGRAM)
    await live_host.run("systemd-run --unit shop --property RemainAfterExit=yes python3 /opt/shop.py")
    await live_host.until("journalctl -u shop | grep -q 'Failed with result'")
    code, printed = await stage.run(*live_host.adding("--yes"))
    assert code == 0, printed
    await stage.start()
    assert "may not read the system's journal" in await digest("journal")

    await live_host.run(f"usermod -aG systemd-journal {ACCOUNT}")
    await stage.start()  # a new session has the new group
    unit = await digest("journal:shop")
    assert "200× " in unit and unit.count("paid") == 1 and "账本只读" in unit and "nginx" not in unit
    assert "line 10, in <module>\n    KeyError: 'region'" in unit and "NOT READ" not in unit
    assert "in one message\n    File" in unit and "\n    IndexError" in unit

    everything = await digest("all")
    assert "journal (" in everything and "KeyError: 'region'" in everything and len(everything.encode()) < 7000
