import random
import shlex
import subprocess

import pytest

from bot.hosts.config import load_policy
from bot.outpost import options
from bot.outpost.policy import Allowed, Policy
from bot.outpost.protocol import Refused
from bot.outpost.scripts import check_awk, check_sed
from bot.settings import SetupError

PROGRAMS = Policy.of(load_policy(["docker", "podman"], None)).programs
ALLOWED = r"""
journalctl -xeu nginx --since '1 hour ago' -p err -n 50 --no-pager
journalctl -b -1 -k _PID=1
systemctl status nginx --no-pager -l
systemctl --failed
systemctl list-units --type service --state=failed
systemctl show nginx -p ActiveState,NRestarts
docker ps -a --format '{{.Names}}'
docker logs --tail 100 --since 1h web
docker stats --no-stream
docker inspect -f '{{.State.Status}} {{json .State.Health}}' web
sar -n DEV -s 09:00:00 -f /var/log/sysstat/sa12
sar -P ALL 1 3
podman logs --tail 5 web
docker events --since 1h --until 0s
docker images -a
systemctl show app -p TimersCalendar,OOMPolicy,WorkingDirectory,Requires
coredumpctl list --since today
timedatectl status
dpkg -V nginx
rpm -q nginx 'kernel*'
rpm -qf /usr/sbin/nginx
git log --oneline --graph --all
ps axo pid,comm
top -bn1 -o %MEM
ip -br addr show
sed -n '/10:01/,+2{s/GET/get/p}'
sed -n '\#/api/#{x;p;x;N;p};h'
sed 's/[^/]*$//; s/[][]//g; s:/a::'
awk '$7 ~ /^\/api\/[^/]+$/'
gunzip -c app.log.1.gz
systemctl show nginx -p ExecMainCode,RestartUSec,User
awk -v n=5 '$6 > n && /a|b/ {s[$4] += $6 / 2} END {for (k in s) printf "%s|%d>\n", k, (s[k] > 1)}'
awk '/systemd/ {print $1; if ($2 > 1) print $2}'
"""
REFUSED = r"""
journalctl --vacuum-size=1M
journalctl -n --rotate
journalctl -fu nginx
journalctl /usr/bin/ls
systemctl restart nginx
systemctl -- stop nginx
docker inspect -f '{{json .}}' web
docker inspect -f '{{.Config.Env}}' web
docker inspect -f '{{json .Config}}' web
docker inspect -f json web
docker events --since 1h
podman inspect -f '{{.Config.Env}}' web
timedatectl set-time 10:00
chronyc tracking makestep
rpm -q --pipe id nginx
rpm -q --qf x nginx
rpm -q some.rpm
rpm -q /etc/shadow
rpm -q '%(id)'
crontab -l -u ../../../etc/shadow
sha256sum -c sums
diff --from-file=a b
git log -Sword
git log --graph -p
git show -U0
git diff --no-index a b
git log --output=out
sar -o out 1 1
sar 1
iconv -f ./map -t utf8
jq -f program
systemctl show nginx
systemctl show -- -pId nginx
systemctl show nginx -p Id,Environment
systemctl show nginx -p ExecStart
docker logs -f web
ps auxe
ps -o pid,environ
top -n 100
vmstat 1
free -s 1
date 010100002030
hostname other
ip link set lo down
ip link s lo down
ip -batch file
ss -K
dmesg -C
sort -uo out
sort --rev
uniq in out
tail -5f
head -n
find -- . -delete
sed -i s/a/b/
sed 's/a/b/w out'
sed 's/a/id/e'
sed -e p -e '1r other'
sed 's/[/]/x/w out/'
sed 's/[\[:alpha:]/]/;s/w out/x/'
sed 's/[\]/x/w out]/y/'
awk -f program
awk '{print $1 > $2}'
awk '{print(1) > "out"}'
awk '{print | "id"}'
awk 'BEGIN {print ENVIRON["A"]}'
awk 'BEGIN {ARGV[1] = "other"}'
awk 'BEGIN {f = "sys" "tem"; @f("id")}'
awk 'BEGIN {x = 1e1system("id")}'
awk '{if (1) /"/; print > "out"; /"/}'
awk '{x = 1 /="/; print > "out"; /"/}'
"""


def check(line):
    argv, programs = shlex.split(line), PROGRAMS
    size = 2 if " ".join(argv[:2]) in programs else 1
    return options.check(Allowed(argv[0], programs[" ".join(argv[:size])], argv[size:]), landlock=True)


@pytest.mark.parametrize("line", ALLOWED.strip().splitlines())
def test_diagnostics_are_allowed(line):
    arguments = check(line)
    assert arguments.options.given or arguments.operands


@pytest.mark.parametrize("line", REFUSED.strip().splitlines())
def test_whatever_changes_leaks_or_never_ends_is_refused(line):
    with pytest.raises(Refused):
        check(line)


def test_a_value_is_joined_to_its_option_so_that_it_cannot_become_one():
    assert check("journalctl -xu --rotate --since -1h").options.spelt() == ["-x", "-u--rotate", "--since=-1h"]


async def test_an_added_program_gets_its_values_apart_and_its_failure_is_put_down_to_the_sandbox(make, run, tmp_path):
    (tmp_path / "policy.toml").write_text(
        '[programs.say]\nrun = "echo"\nvalues = "-x --url"\n[programs.no]\nrun = "false"'
    )
    commands = make(COMMAND_POLICY=str(tmp_path / "policy.toml"))
    assert (await run("say -x1 --url a -x -2", commands)).stdout == "-x 1 --url a -x-2\n"
    assert "cannot use the network" in (await run("no 2>/dev/null", commands)).text


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("curl -s example.com", "probe"),
        ("ping db1", "probe"),
        ("frobnicate", "COMMAND_POLICY"),
        ("Uptime", "Try uptime"),
        ("git push", "git log"),
        ("tail -f app.log", "tail -n 100"),
        ("tail -z app.log", "leave it out.$"),
        ("sort --rev", "write --reverse"),
    ],
)
async def test_a_refusal_gives_one_next_step(run, line, step):
    with pytest.raises(Refused, match=step) as refusal:
        await run(line)
    assert len(str(refusal.value)) < 130


def test_no_accepted_awk_program_writes(tmp_path):
    generator, accepted = random.Random(3), set()
    starts = ["", "x", "1", "x++", "(1)", "if (1)", "length", "print", "$1", "a[1]", '"s"', "/r/", "x =", "1.", "x\n"]
    hiders = ['/"/', '/="/', '/[/"]/', '/\\/"/', '"\\\\"', '"/"', "/ 1", '/[]"]/', '#"\n', '/[\\]"/', ""]
    while len(accepted) < 150:
        first, second = (generator.choice(starts) + " " + generator.choice(hiders) for _ in range(2))
        try:
            check_awk(program := f'BEGIN {{ {first}; print 1 > "out"; {second} }}')
        except Refused:
            continue
        accepted.add(program)
    for program in accepted:
        subprocess.run(["awk", program], cwd=tmp_path, capture_output=True)
        assert not (tmp_path / "out").exists(), program


def test_no_accepted_sed_script_reads_writes_or_runs():
    """GNU sed is the judge: with --sandbox, it names any e, r or w that it finds."""
    generator, accepted, refused = random.Random(4), set(), set()
    starts = ["s/", "s|", "s#", "/", "\\#", "1,/", "1{s/", "p;s,"]
    pieces = [*"////||##,[[]]^\\\\;a{}! \n", "[:alpha:]", "[.", ".]", "[/]", "p", "s/", "w out", "e", ";r x", "/w out"]
    while len(accepted) < 400:
        script = generator.choice(starts) + "".join(generator.choices(pieces, k=generator.randint(2, 9)))
        if any(word in script for word in ("w out", "e", "r x")):
            try:
                check_sed(script)
                accepted.add(script)
            except Refused:
                refused.add(script)

    def reaches_out(script):
        return b"sandbox" in subprocess.run(["sed", "--sandbox", script], input=b"", capture_output=True).stderr

    assert list(filter(reaches_out, accepted)) == []
    assert any(map(reaches_out, sorted(refused)))


def test_a_refused_property_is_named():
    with pytest.raises(Refused, match="'Environment' is not allowed"):
        check("systemctl show nginx -p Id,Environment,User")


def test_only_the_clients_of_a_daemon_get_sockets():
    with_sockets = {name.split()[0] for name, program in PROGRAMS.items() if program.unix_sockets}
    assert with_sockets == {"systemctl", "coredumpctl", "timedatectl", "docker", "podman"}
    assert {name.split()[0] for name, program in PROGRAMS.items() if program.network} == {"chronyc"}
    assert not any(name.startswith("docker") for name in load_policy([], None)["programs"])


async def test_an_owner_extends_the_policy(make, run, root, tmp_path):
    (tmp_path / "motd").write_text("hello\n")
    (tmp_path / "prod.env").write_text("A=1\n")
    text = f"""files = ["{tmp_path}/*"]
    [programs.cksum]
    operands = "file..."
    [programs.ls]
    flags = ["-N"]
    [programs.uptime]
    enabled = false"""
    (tmp_path / "policy.toml").write_text(text, "utf-8-sig", newline="\r\n")
    commands = make(COMMAND_POLICY=str(tmp_path / "policy.toml"))
    assert "cksum" in commands.details and "uptime" not in commands.details
    result = await run(f"cksum app.log && ls -lN && cat {tmp_path}/motd", commands)
    assert result.exit_code == 0 and result.stdout.endswith("hello\n")
    for line in ("uptime", "cksum /etc/passwd", "cksum --debug", f"cat {tmp_path}/prod.env"):
        with pytest.raises(Refused):
            await run(line, commands)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[programs.ls", "TOML"),
        ("[programs.ls]\nflag = '-N'", "programs.ls.flag"),
        ("[programs.ls]\nflags = '-N, -Z'", "programs.ls.flags"),
        ("[programs.x]\noperands = 'path'", "text, name, file"),
        ("[programs.x]\nmatch.a = '('", "regular expression"),
        ("[programs.x]\nlike = 'absent'", "absent"),
        ("files = ['relative']", "files"),
        (None, "No such file"),
    ],
)
def test_a_bad_policy_names_its_fault(tmp_path, text, reason):
    if text:
        (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(SetupError, match=f"COMMAND_POLICY.*{reason}"):
        load_policy([], tmp_path / "policy.toml")


@pytest.mark.timeout(20)  # backtracking would take for ever, and hold up the whole bot
@pytest.mark.parametrize(
    "line",
    [
        "sed '" + "  p ; 1 { " * 700 + "w'",
        "sed 's/" + "[a]\\." * 1500 + "'",
        "systemctl show x -p " + "MemoryState," * 600 + "!",
        "vmstat -S" + "-a" * 3000 + " 1",
    ],
    ids=lambda line: line[:12],
)
def test_a_long_near_miss_is_refused(line):
    with pytest.raises(Refused):
        check(line)
