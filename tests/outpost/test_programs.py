import base64
import random
import subprocess

import pytest

from bot.hosts.config import load_policy
from bot.hosts.output import decode
from bot.outpost.protocol import Refused

KEY = "-----BEGIN EC PRIVATE KEY-----\nHUSH{}\n-----END EC PRIVATE KEY-----\n"


@pytest.fixture
def git(root):
    def git(*words):
        argv = ["git", "-C", root, "-c", "user.name=T", "-c", "user.email=t@example.com", *words]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()

    git("init")
    (root / ".env.d").mkdir()
    for version in "12":
        for name in (".env", ".env.d/prod", "my 密.key", 'a"b.key', "shop.db"):
            (root / name).write_text(f"A=HUSH\rHUSH\n\n\nB=HUSH{version}")
        (root / "deploy.txt").write_text(KEY.format(version))
        (root / "pool.py").write_text(f"POOL = {version}\n")
        git("add", "-A")
        git("commit", "-m", f"Deploy {version}")
    git("rm", "deploy.txt")
    git("mv", ".env", "moved.key")
    git("commit", "-m", "Tidy")
    (root / "moved.key").write_text("HUSH3\n")
    settings = {"diff.noprefix": "true", "color.ui": "always", "diff.suppressBlankEmpty": "true", "diff.context": "0"}
    for key, value in (settings | dict.fromkeys(("core.fsmonitor", "diff.external"), "touch CANARY")).items():
        git("config", key, value)
    return git


async def test_git_shows_history_but_no_secret_in_it(git, make, run, root):
    commands = make(protected=[root / "shop.db"])
    for line, expected in {
        "git log -p": "+POOL = 2",
        "git log -p --oneline --reverse": "Deploy 2",
        "git log -p --pretty=format:%s": "+POOL = 2",
        "git log -p --format=": "+POOL = 2",
        "git log -p --pretty=format:x%n%-b": "+POOL = 2",
        "git --no-pager -C web log -n 2 --stat --date=iso": "pool.py",
        "git show HEAD~1": "content left out",
        "git show HEAD~2:pool.py": "POOL = 1",
        "git show HEAD~1:deploy.txt": "private key is left out",
        "git diff HEAD~2..HEAD -- pool.py": "-POOL = 1",
        "git diff": "moved.key",
        "git status -s": "moved.key",
        "git blame -L1,1 pool.py": "POOL = 2",
    }.items():
        result = await run(line, commands)
        assert expected in result.stdout and "HUSH" not in result.text and not result.stderr, line
    blob, tree = git("rev-parse", "HEAD~1:.env", "HEAD~1:.env.d").split()
    for line in (f"git show {blob}", f"git show {tree}:prod", f"git diff {blob} {git('rev-parse', 'HEAD:pool.py')}"):
        result = await run(line, commands)
        assert result.exit_code and "HUSH" not in result.text, line
    for rest in (
        "show HEAD~1:.env",
        "show :moved.key",
        "show HEAD:shop.db",
        "blame HEAD~1 .env",
        "diff -- pool.py /etc/hosts",
    ):
        with pytest.raises(Refused):
            await run(f"git {rest}", commands)
    assert not (root / "CANARY").exists()


async def test_a_secret_in_history_has_no_second_name(git, run, root):
    blob = git("rev-parse", "HEAD~1:.env")
    (root / ".env").mkdir()  # as a virtual environment is often called
    for line in (
        f"git show HEAD:x-g{blob[:8]}",
        f"git show 'HEAD:x-g{blob}^{{}}'",
        f"git show HEAD:pool.py..{blob}",
        "git show HEAD~1:.env",
        "git blame HEAD~1 -- .env",
        rf"printf '\037\213\010\0\0\0\0\0' | cat - .git/objects/{blob[:2]}/{blob[2:]} | zcat",
    ):
        with pytest.raises(Refused):
            await run(line)
    assert "HUSH" not in (await run("git log -p -- .env")).text
    assert (await run("git -C web show HEAD:../pool.py")).stdout == "POOL = 2\n"


async def test_the_middle_of_a_key_is_left_out_and_talk_of_one_hides_nothing(git, run, root):
    body = [base64.b64encode(random.Random(seed).randbytes(48)).decode() for seed in range(5)]
    (root / "old.pem").write_text(KEY.format("\n" + "\n".join(body)))
    (root / "check.py").write_text('MARK = "-----BEGIN PRIVATE KEY-----"\n' + "pass\n" * 100)
    git("add", "-A")
    git("commit", "-m", "Look for BEGIN RSA PRIVATE KEY")
    git("rm", "old.pem", "check.py")
    assert (await run("git blame -L 3,7 HEAD -- old.pem")).text == "[what may be a private key is left out: 5 line(s)]"
    assert (await run("git log --format=%s | wc -l")).text == "4"
    assert "60 line(s)]\npass" in (await run("git show HEAD:check.py")).text


async def test_git_needs_landlock_and_a_repository_inside_the_roots(git, make, run, root, launcher):
    with pytest.raises(Refused, match="outside the readable"):
        await run("git log", make(COMMAND_ROOTS=str(root / "web")))
    launcher.landlock = 0
    with pytest.raises(Refused, match="Landlock"):
        await run("git log")


async def test_jq_reads_only_its_operands(run, root):
    (root / "a.jsonl").write_text('{"path": "/pay"}\n' * 2)
    (root.parent / "outside.json").write_text('"HUSH"')
    assert (await run("jq -rc .path a.jsonl | uniq -c")).stdout.split() == ["2", "/pay"]
    assert "HUSH" not in (await run(f"""jq -n 'import "outside" as $x {{search: "{root.parent}"}}; $x'""")).text


async def test_a_certificate_file_is_read_but_not_its_key(run, root):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=shop.test -keyout k.pem -out c.pem"
    subprocess.run(make.split(), cwd=root, check=True, capture_output=True)
    for line in ("openssl x509 -in c.pem -noout -subject -checkend 60", "openssl x509 -subject < c.pem"):
        assert "shop.test" in (await run(line)).stdout
    with pytest.raises(Refused, match="private key"):
        await run("openssl x509 -in k.pem")


def test_a_units_environment_is_left_out():
    unit = "[Service]\nEnvironment=A=HUSH \\\n  B=HUSH\n# Environment = C=HUSH\nEnvironmentFile=/etc/a\n"
    screen = load_policy([], None)["programs"]["systemctl cat"]["then"]
    shown = subprocess.run(screen, input=unit, text=True, capture_output=True).stdout
    assert shown == "[Service]\nEnvironment=[left out]\n# Environment =[left out]\nEnvironmentFile=/etc/a\n"


async def test_head_ends_awk_in_silence(run):
    assert (await run("seq 1000000 | awk '{print $1}' | head -1")).text == "1"


async def test_odd_bytes_drop_no_match(run, root):
    (root / "odd.log").write_bytes(
        b"\0" * 4096 + b"ERROR a end\nERROR \xff end\n\x1b[31mERROR\x1b[0m \xe8\xb6\x85 end\r\n"
    )
    for search in ("grep ERROR", "egrep 'ERROR.+end'", "zgrep 'ERROR.*end'"):
        assert (await run(f"{search} odd.log | wc -l")).text == "3"
    assert (await run("sed -n '1p;3p' odd.log")).text == "ERROR a end\nERROR 超 end"


async def test_stray_bytes_and_a_hole_of_nuls_cost_no_line(run, root):
    (root / "stray.log").write_bytes("ERROR 磁盘 ".encode() + b"\xff full\n")
    for search in ("grep '磁盘.*full'", "sed -n '/ERROR.*full/p'", "awk '/ERROR.*full/'"):
        assert (await run(f"{search} stray.log | wc -l")).text == "1", search
    assert (await run("grep -o 'E.*[磁]' stray.log")).text == "ERROR 磁"
    assert (await run(r"sed -E 's/.* (\w+)/\1/' web/access.log")).text == "磁盘"
    (root / "hole.log").write_bytes(b"\0" * 3_000_000 + b"ERROR after truncation\n")
    assert (await run("grep ERROR hole.log")).text == "ERROR after truncation"


async def test_a_refusal_names_the_next_step(run):
    for line, step in {
        "git rev-parse HEAD": "git log -1",
        "openssl s_client -connect localhost:1": "probe",
        "crontab -u root -l": "crontab -l -u",
        "bzcat a.bz2": "Only gzip and xz",
        "cat /proc/1/cmdline": "Use ps",
    }.items():
        with pytest.raises(Refused, match=step):
            await run(line)


def test_whatever_a_host_sends_becomes_text():
    assert decode("a\ud800b\0c") == "a\ufffdb␀c"
