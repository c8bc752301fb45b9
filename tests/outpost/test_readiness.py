import pytest

from bot.outpost.readiness import needs_no_password

LISTING = """Matching Defaults entries for ops on web1:
    env_reset, use_pty

User ops may run the following commands on web1:

Sudoers entry:
    RunAsUsers: root
    Options: !authenticate
    Commands:
\t/usr/bin/systemctl stop nginx

Sudoers entry:
    RunAsUsers: ALL
    Commands:
\tALL

Sudoers entry:
    RunAsUsers: root
    Options: !authenticate
    Commands:
\t/usr/bin/systemctl restart app-*
\t/usr/bin/kill ^-HUP [0-9]+$
\t/usr/sbin/reboot ""
\t/usr/bin/touch a\\,b
\t/opt/ops/
"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/usr/bin/systemctl restart app-1", True),
        ("/usr/bin/systemctl restart nginx", False),
        ("/usr/bin/systemctl stop nginx", False),  # a later rule asks for the password
        ("/usr/bin/kill -HUP 12", True),
        ("/usr/bin/kill -9 12", False),
        ("/usr/sbin/reboot", True),
        ("/usr/sbin/reboot -f", False),
        ("/usr/bin/touch a,b", True),
        ("/opt/ops/clear-cache now", True),
    ],
)
def test_the_last_rule_that_covers_a_command_says_whether_it_needs_a_password(command, expected):
    program, *arguments = command.split()
    assert needs_no_password(LISTING, program, arguments) is expected
