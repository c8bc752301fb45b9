import re
import shlex
from urllib.parse import urlsplit

import pytest

from tests.alerting import Sender, alert
from tests.stage import OWNER
from tests.stand_ins.model import use
from tests.systemd.hosts import ACCOUNT, CHECKOUT

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(1200)]

IN_CHECKOUT = f"cd '{CHECKOUT}' &&"
POCKETOPS = ".venv/bin/python -m bot"


async def test_the_service_carries_on_where_the_terminal_left_off_through_an_upgrade_and_a_reboot(stage, live_host):
    host = live_host
    await host.install_bot()
    await host.hand_in(urlsplit(stage.url).port)
    await host.run(f"echo '{ACCOUNT} ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/{ACCOUNT}")
    saved = {name: stage.values[name] for name in ("TELEGRAM_BOT_TOKEN", "TELEGRAM_API_URL", "LLM_BASE_URL")}
    saved |= {"ALERT_LISTEN": "9095", "WATCH_MIN_SECONDS": "1", "INVESTIGATIONS_PER_HOUR": "0"}
    await host.login(f"{IN_CHECKOUT} cat >.env", "".join(f"{name}={value}\n" for name, value in saved.items()))
    shell = f"{IN_CHECKOUT} export XDG_DATA_HOME=~/data LLM_API_KEY={stage.values['LLM_API_KEY']} &&"
    own_key = "ssh-keygen -qN '' -t ed25519 -f .ssh/id_ed25519 && cat .ssh/id_ed25519.pub >>.ssh/authorized_keys"
    await host.login(f"{own_key} && ssh-keyscan localhost >.ssh/known_hosts")
    code, printed = await host.login(f"{shell} {POCKETOPS} hosts add loop localhost --yes")
    assert code == 0, printed

    await host.login(f"{shell} {{ {POCKETOPS} >terminal.log 2>&1 & echo $! >pid; }}")
    await host.until(f"grep start= '{CHECKOUT}/terminal.log'")
    code = re.search(r"start=([\w-]+)", await host.run(f"cat '{CHECKOUT}/terminal.log'"))[1]
    await stage.say(f"/start {code}", "/ask")
    path = re.search(r"/alerts/[\w-]+", (await stage.say("/alerts new", "/alerts/"))["text"])[0]
    watch = use("create_watch", name="kernel", schedule="every 1s", command="uname", host="loop", when="changed")
    await stage.tap(await stage.approval("watch it", watch), "Approve")
    await stage.shown("re: watch it")
    assert "still running in a terminal" in (await host.login(f"{shell} {POCKETOPS} service install --yes"))[1]
    await host.run(f"pid=$(cat '{CHECKOUT}/pid') && kill $pid && tail --pid=$pid -f /dev/null")
    assert "without sudo" in (await host.login(f"{shell} sudo {POCKETOPS} service install --yes"))[1]
    quiet_from = len(stage.telegram.chats[OWNER])

    code, printed = await host.login(f"{shell} {POCKETOPS} service install", "y\n")
    assert code == 0 and "only in this shell: LLM_API_KEY" in printed and "Running as @pocket_bot" in printed, printed
    assert stage.values["LLM_API_KEY"] not in printed

    newer = "s/^VERSION = [0-9]*/VERSION = 999/"
    await host.run(f"sed -i {shlex.quote(newer)} '{CHECKOUT}/bot/outpost/protocol.py'")
    code, printed = await host.login(f"{IN_CHECKOUT} {POCKETOPS} service install --yes")  # a shell with no exports
    assert code == 0 and "update these hosts through your own ssh: loop" in printed, printed
    await stage.ask("the journal", use("run_command", command="journalctl -u ssh -n 3"))
    assert "sshd" in stage.model.outputs()[-1] and "re: watch it" in stage.model.seen()
    await stage.say("/run @loop uname", "Linux")
    assert len(stage.telegram.chats[OWNER]) == quiet_from + 2, stage.telegram.texts(OWNER)[quiet_from:]

    await host.power_off()
    await host.boot()
    await stage.say("/watches", "kernel")
    await Sender(f"http://127.0.0.1:{await host.hand_out(9095)}{path}").send(alert("AfterTheReboot"))
    await stage.shown("AfterTheReboot")

    code, printed = await host.login(
        f"{IN_CHECKOUT} echo TELEGRAM_BOT_TOKEN=7001:wrong >>.env && {POCKETOPS} service install --yes"
    )
    assert code == 1 and "Telegram rejected" in printed and "stopped just after it started" in printed, printed
