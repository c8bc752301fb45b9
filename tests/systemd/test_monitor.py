import pytest

from tests.stage import OWNER
from tests.systemd.hosts import ACCOUNT

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(1200)]

CRASHING = "systemd-run --unit=shop -p Restart=always -p RestartSec=2.5 sh -c 'echo FATAL: no app.yml; exit 3'"


async def test_a_crash_loop_a_full_disk_and_a_power_cut_arrive_with_their_evidence(stage, live_host):
    await live_host.run(f"usermod -aG systemd-journal {ACCOUNT}")
    await live_host.run("mkdir /srv/data && mount -t tmpfs -o size=32m tmpfs /srv/data && mkdir /srv/data/exports")
    await stage.start(RECORD_SECONDS=1, INVESTIGATIONS_PER_HOUR=0)
    code, printed = await stage.run(*live_host.adding("--yes", "--root=/srv"))
    assert code == 0, printed
    await stage.tap(await stage.shown("live1 was added"), "Turn monitoring on")

    await live_host.run(CRASHING)
    notice = (await stage.shown("🔴 Crash loop: shop.service · live1"))["text"]
    assert "critical" in notice and "exit-code 3" in notice
    await stage.shown("FATAL: no app.yml")
    await live_host.run("systemctl stop shop")
    await stage.shown("✅ Crash loop")

    await live_host.run("head -c 31M /dev/zero >/srv/data/exports/orders.csv")
    await stage.shown("🔴 Disk nearly full: /srv/data · live1")
    await stage.shown("/srv/data/exports")
    await live_host.run("rm /srv/data/exports/orders.csv")
    await stage.shown("✅ Disk nearly full")

    await live_host.power_off()
    await stage.shown("🔴 Host is down · live1")
    await live_host.boot()
    await stage.shown("✅ Host is down")
    assert not any("Host is not being checked" in text for text in stage.telegram.texts(OWNER))
