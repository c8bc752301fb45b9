import pytest

from tests.stand_ins.model import use
from tests.systemd.hosts import ACCOUNT

pytestmark = [pytest.mark.systemd, pytest.mark.timeout(1200)]


async def test_the_printed_lines_mend_the_journal_and_sudo_and_then_an_action_runs(stage, live_host):
    # An administrator's usual rights: everything, but only with a password.
    await live_host.run(f"usermod -aG sudo {ACCOUNT}")
    actions = [
        "sudo systemctl restart {nginx,cron}",
        "sudo -n -u www-data touch '/tmp/a b,c=d'",
        "sudo kill -HUP {int}",
    ]
    code, printed = await stage.run(*live_host.adding("--yes", *(f"--action={each}" for each in actions)))
    assert code == 0 and printed.count("FAIL  live1: sudo will not run") == 3, printed
    assert "may not read the system's journal" in printed and "with every value" in printed
    journal, first, *others = sorted(line.strip() for line in printed.splitlines() if line.startswith(" " * 8))[::-1]
    assert journal == f"sudo usermod -aG systemd-journal {ACCOUNT}"

    await live_host.run(first)  # now sudo lists the others too, though they still need the password
    printed = (await stage.run("doctor"))[1]
    assert printed.count("Hosts: live1: sudo will not run") == 3, printed
    for line in [journal, *others]:
        await live_host.run(line)
    code, printed = await stage.run("hosts", "list")
    assert code == 0 and "sudo" not in printed and "journal" not in printed, printed

    await stage.start()
    before = await live_host.run("systemctl show nginx --property=InvocationID")
    restart = use("run_command", command="sudo systemctl restart nginx", host="live1")
    await stage.tap(await stage.approval("restart it", restart), "Approve")
    await stage.shown("re: restart it")
    assert await live_host.run("systemctl show nginx --property=InvocationID") != before
    await stage.say("/run @live1 journalctl -u nginx -n 5", "Started")
