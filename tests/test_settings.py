import random
import re
from pathlib import Path

import pytest

from bot import settings
from bot.cli.ignored import ignored
from bot.settings import DEEPSEEK_URL, OPENAI_URL, SetupError

ROOT = Path(__file__).parent.parent
ALL = {*settings.NAMES, "DATABASE_URL"}
CLEAN = {
    "TELEGRAM_BOT_TOKEN": "12:a-B_c",
    "TELEGRAM_ALLOWED_USERS": "1,2,3",
    "LLM_API_KEY": "sk-a$b#c",
    "DATABASE_ALLOW_ADMIN": "true",
    "LOG_LEVEL": "debug",
    "TIMEZONE": "Asia/Shanghai",
}


def loaded(folder, data, **environment):
    (folder / ".env").write_bytes(data if isinstance(data, bytes) else data.encode())
    return settings.load(environment, folder / ".env")


def test_a_file_as_people_type_it_equals_a_clean_one(tmp_path):
    dice = random.Random(1)
    for _ in range(100):
        lines = ["# 注释", "", dice.choice(["MAX_ROUNDS=", "MAX_ROUNDS= # the default", 'MAX_ROUNDS=""'])]
        for name, value in CLEAN.items():
            if name in ("DATABASE_ALLOW_ADMIN", "LOG_LEVEL", "TIMEZONE"):
                value = dice.choice([value, value.upper(), value.title()])
            value = dice.choice(["{}", "'{}'", '"{}"', "“{}”"]).format(value.replace(",", dice.choice(", ;，")))
            start, equals = dice.choice(["", "  ", "export "]), dice.choice(["=", " = ", "=\t"])
            lines.append(start + name + equals + value + dice.choice(["", "  ", " # why"]))
        dice.shuffle(lines)
        text = dice.choice(["", "\ufeff"]) + dice.choice(["\n", "\r\n"]).join(lines)
        assert loaded(tmp_path, text) == settings.parse(CLEAN), text


def test_the_environment_wins_unless_it_is_empty(tmp_path):
    chosen = loaded(tmp_path, "MAX_ROUNDS=3\nTOOL_TIMEOUT=4", MAX_ROUNDS="5", TOOL_TIMEOUT=" ")
    assert (chosen.max_rounds, chosen.tool_timeout) == (5, 4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("\n\nLLM_API_KEY sk-secret", "line 3"),
        ('A=1\nLLM_API_KEY="sk-secret', "line 2"),
        ("LLM_API_KEY=sk-secret".encode("utf-16"), "UTF-8"),
        ("LLM_API_KEY=Bearer sk-secret\nMAX_ROUNDS=many", "(?s)LLM_API_KEY.*MAX_ROUNDS"),
        ("TELEGRAM_ALLOWED_USERS=@name", "TELEGRAM_ALLOWED_USERS"),
        ("REDIS_URL=:sk-secret@localhost", "redis://"),
        ("REDIS_URL=redis://:sk-secret/x@localhost", "%2F"),
        ("DAILY_TOKEN_BUDGET=500.000", "DAILY_TOKEN_BUDGET: is ambiguous"),
        ("TURN_TIMEOUT=1,200", "TURN_TIMEOUT: is ambiguous"),
        ("LLM_BASE_URL=https://me:sk-secret@a.example", "LLM_BASE_URL: .*password"),
        ("TELEGRAM_API_URL=https://a.example?key=sk-secret", "TELEGRAM_API_URL"),
        ("DATABASE_URL=a.db\nDATABASE_URL_MAIN=b.db", "both name the database main"),
        ("LLM_EXTRA_BODY={thinking}", "LLM_EXTRA_BODY"),
        ("TELEGRAM_WEBHOOK_URL=https://a.example", "TELEGRAM_WEBHOOK_SECRET"),
        ("LLM_API_KEY=sk-secret\nOPENAI_BASE_URL=https://a.example", "Set LLM_BASE_URL"),
    ],
)
def test_a_fault_is_named_and_its_value_is_not(tmp_path, data, cause):
    with pytest.raises(SetupError, match=cause) as raised:
        loaded(tmp_path, data)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("values", "key", "url"),
    [
        ({"DEEPSEEK_API_KEY": "d", "OPENAI_API_KEY": "o"}, "d", DEEPSEEK_URL),
        ({"OPENAI_API_KEY": "o"}, "o", OPENAI_URL),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "http://a.example"}, "o", "http://a.example"),
        ({"DEEPSEEK_API_KEY": "d", "OPENAI_BASE_URL": "http://a.example"}, "d", DEEPSEEK_URL),
        ({"OPENAI_API_KEY": "o", "LLM_BASE_URL": "http://a.example"}, "", "http://a.example"),
        ({"OPENAI_API_KEY": "o", "DEEPSEEK_API_KEY": "d", "LLM_BASE_URL": OPENAI_URL}, "o", OPENAI_URL),
    ],
)
def test_a_key_meets_only_its_own_address(values, key, url):
    chosen = settings.parse(values)
    assert (chosen.llm_api_key, chosen.llm_base_url) == (key, url)
    elsewhere = settings.parse(values | {"LLM_FALLBACK_MODEL": "m", "LLM_FALLBACK_BASE_URL": "http://b.example"})
    assert elsewhere.as_fallback().llm_api_key == "none"


def test_the_settings_page_has_every_setting_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text()
    rows = dict(re.findall(r"^\| `([A-Z_]+)` \|.*\|([^|]*)\|$", page, re.MULTILINE))
    assert set(rows) == ALL
    defaults = settings.parse({})
    for name, shown in rows.items():
        if literal := re.fullmatch(r" `(.+)` ", shown):
            assert settings.parse({name: literal[1]}) == defaults, name
        elif not shown.strip():
            assert not getattr(defaults, name.lower(), None), name


def test_the_example_file_has_every_setting_with_a_value_that_works(tmp_path):
    example = (ROOT / ".env.example").read_text()
    assert set(re.findall(r"^(?:# )?([A-Z_]+)=", example, re.MULTILINE)) == ALL
    assert loaded(tmp_path, example) == settings.parse({})
    assert loaded(tmp_path, re.sub(r"(?m)^# (?=[A-Z_]+=)", "", example)).llm_fallback_model


@pytest.mark.parametrize(
    ("text", "environment", "warning"),
    [
        ("DATABASE_URL_SALES-EU=secret", {}, "DATABASE_URL_SALES-EU is ignored"),
        ("", {"DATABASE_URL2": "secret"}, "DATABASE_URL2 is ignored"),
        ("", {"LLM_MODLE": "secret"}, "Did you mean LLM_MODEL"),
        ("LLM_TEMPERATURE=0", {}, "LLM_TEMPERATURE is not a setting"),
        ("LLM_MODEL=secret\nLLM_MODEL=b", {}, "a later line"),
        ("LLM_MODEL=secret\nLLM_MODEL=", {}, "a later line"),
        ("LLM_MODEL=secret", {"LLM_MODEL": "b"}, "the environment gives"),
        ("https_proxy=secret", {}, "only in the environment"),
        ("DATABASE_URL=postgresql://a:${secret}@b/c", {}, "not expanded"),
        ("TRANSCRIBE_MODEL=secret", {}, "without TRANSCRIBE_BASE_URL"),
        ("DEEPSEEK_API_KEY=a\nOPENAI_API_KEY=secret", {}, "OPENAI_API_KEY is ignored"),
        ("LLM_BASE_URL=http://a.example", {"OPENAI_API_KEY": "secret"}, "OPENAI_API_KEY is ignored"),
        ('LLM_EXTRA_BODY={"stream": false}', {}, '"stream" in LLM_EXTRA_BODY'),
    ],
)
def test_a_setting_with_no_effect_is_named(tmp_path, text, environment, warning):
    (only,) = ignored(loaded(tmp_path, text, **environment), environment, tmp_path / ".env")
    assert warning in only and "secret" not in only


def test_settings_that_work_and_other_programs_names_give_no_warning(tmp_path):
    text = "DEEPSEEK_API_KEY=a\nDEEPSEEK_BASE_URL=http://a.example/v1/\nCOMPOSE_PROFILES=b\nMAX_ROUNDS=3"
    environment = {"HOSTNAME": "c", "COMMAND_MODE": "d", "OPENAI_API_KEY": "e", "MAX_ROUNDS": "3"}
    assert not list(ignored(loaded(tmp_path, text, **environment), environment, tmp_path / ".env"))
