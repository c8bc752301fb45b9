import random
import subprocess

import pytest

from bot.outpost.keyboard import untype
from bot.outpost.parser import parse
from bot.outpost.protocol import Refused

ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
PIECES = [*"aab  ''\"\"\\\\$#=~{},.!%-`\t/", "\\\n", "磁", "' '", '"$"', '"\\$x"', "'|;&'", '"a\nb"', "\\;", "''"]


def test_words_are_read_as_bash_reads_them(tmp_path):
    generator, accepted = random.Random(1), {}
    while len(accepted) < 3000:
        line = "show " + "".join(generator.choices(PIECES, k=generator.randint(1, 9)))
        try:
            pipelines = parse(line)
        except Refused:
            continue
        if len(pipelines) == 1:
            accepted[line] = "".join(f"[{word.text}]" for word in pipelines[0].commands[0].words[1:])
    script = """show() { for w; do printf '[%s]' "$w"; done; }
    while IFS= read -rd '' line; do eval "$line" </dev/null; printf '\\0'; done"""
    lines = "".join(f"{line}\0" for line in accepted)
    bash = subprocess.run(["bash", "-c", script], input=lines, capture_output=True, text=True, cwd=tmp_path)
    assert dict(zip(accepted, bash.stdout.split("\0"), strict=False)) == accepted


async def test_lines_give_what_bash_gives(run, root):
    (root / ".hidden.log").write_text("hidden\n")
    sources = ["echo *", "echo *.log", "echo */*", "echo */", "echo .*g", "echo '*'.log", "echo [a-t]??.*", "echo no*"]
    sources += ["echo [^a]*", 'echo "two "*', "cat app.log", "cat absent", "true", "false", "wc -l < app.log", "pwd"]
    sources += ["ls absent", "grep -c ERROR app.log", "echo a # b\necho c"]
    filters = ["sort -r", "wc -l", "grep -v a", "tr a-z A-Z", "cat -n"]
    redirects = ["", "", "", " 2>&1", " 2>/dev/null", " >/dev/null", " >/dev/null 2>&1", " 2>&1 >/dev/null", " >&2"]
    generator = random.Random(2)
    for _ in range(80):
        line = ""
        for joint in ["", *generator.choices([";", " && ", "||", "\n", " &&\n"], k=generator.randint(0, 3))]:
            if generator.random() < 0.15:
                line += joint + generator.choice([f"cd {root}/web", f"cd {root}", "cd absent", "cd web"])
                continue
            line += joint + generator.choice(sources) + generator.choice(redirects)
            for name in generator.sample(filters, generator.randint(0, 2)):
                line += generator.choice([" | ", "|", " |\n", " |& "]) + name
        bash = subprocess.run(["bash", "-c", line], capture_output=True, text=True, cwd=root, env=ENVIRONMENT)
        result = await run(line)
        assert (result.stdout, result.exit_code) == (bash.stdout, bash.returncode), line


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("", "empty"),
        ("# only a comment", "empty"),
        ("ls |", "missing after"),
        ("; ls", "missing before"),
        ("ls ;; ls", "missing before"),
        ("ls > out", "nothing can be written"),
        ("ls 3>/dev/null", "redirect"),
        ("ls >", "redirect"),
        ("cat <<< text", "redirect"),
        ("cat <(ls)", "redirect"),
        ("ls &", "background"),
        ("(ls)", "subshells"),
        ("echo $HOME", "variables"),
        ('echo "`id`"', "variables"),
        ("echo $\\\n(id)", "subshells"),
        ("ls ~", "full path"),
        ("ls a.{1,2}", "braces"),
        ("ls [[:digit:]]", "named classes"),
        ('echo "a', "left open"),
        ("echo \0", "NUL"),
        ("echo " + "a" * 8000, "longer than"),
        ("true;" * 61, "60 commands"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_the_rest_is_refused_with_a_reason(line, reason):
    with pytest.raises(Refused, match=reason):
        parse(line)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("grep “disk full” app.log", 'grep "disk full" app.log'),
        ("du\xa0—max-depth=1\u3000–h", "du --max-depth=1 -h"),
        ("awk ‘{print $1 “:” $2}’", """awk '{print $1 ":" $2}'"""),
        ("grep “a — b” a—b", 'grep "a — b" a—b'),
        ("grep '“注意”\xa0 —x' \"it’s\"", "grep '“注意”\xa0 —x' \"it’s\""),
    ],
)
def test_a_phones_typing_is_undone(typed, meant):
    assert untype(typed) == meant
