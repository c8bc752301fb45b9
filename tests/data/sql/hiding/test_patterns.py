import pytest

from bot.data.sql.hiding.patterns import ColumnPatterns, HidingRules, advice, looks_personal
from bot.data.sql.hiding.redis_values import RedisMask


@pytest.mark.parametrize(
    "entry",
    ["users.phone", "USERS.Phone", "*.phone", "phone", "public.users.phone", '"users"."phone"', "`users`.`phone`",
     "[users].[phone]", "us%.ph*", "users . phone", "orders.note users.phone", "pwd phone", "ｕｓｅｒｓ。phone"],
)  # fmt: skip
def test_an_entry_works_as_people_type_it(entry):
    patterns = ColumnPatterns([entry])
    assert patterns.match(["Users"], "PHONE") and not patterns.match(["users"], "nick")


def test_an_entry_hides_no_more_than_it_says():
    patterns = ColumnPatterns(["users.phone", "staff.home address"])
    assert patterns.match(["staff"], "Home Address")
    assert not patterns.match(["shops"], "phone") and not patterns.match(["users"], "phone_model")


def test_personal_names_are_told_from_their_neighbours():
    personal = ["mobileNo", "id_card", "Email", "phone2", "手机号"]
    assert all(map(looks_personal, personal))
    assert not any(map(looks_personal, ["hotel", "is_mobile", "token_count", "email_sent_at", "compass", "key"]))


def test_advice_names_idle_entries_and_completes_the_list():
    columns = [("users", "pwd"), ("users", "Mobile"), ("users_bak", "Mobile"), ("users", "nick")]
    idle, proposal = advice(["users.mobile", "users.nik"], columns)
    assert "users.nik matches no column" in idle
    assert proposal.endswith("DATABASE_HIDE=users.mobile, users.nik, *.mobile")
    assert advice(["*.mobile", "pwd"], columns) == []


def test_show_opens_a_credential_but_not_what_hide_lists():
    rules = HidingRules(hide=["users.token"], show=["*.token"])
    assert rules.hides(["users"], "token") and not rules.hides(["coins"], "token")
    assert all(rules.hides(["coins"], name) for name in ("pwd", "upass", "mima", "password_hash"))
    assert not rules.hides(["users"], "tokens_used")
    assert rules.hides(["servers"], "Options", "mysql") and not rules.hides(["servers"], "options", "shop")


def test_a_count_under_a_credentials_key_is_read_and_a_code_is_not():
    mask = RedisMask(HidingRules())
    for key in "rate:token:42", "tokens:used:2026-05-02", "login:password:fail:bob":
        assert mask.value(key, b"1234567") == b"1234567" and mask.value(key, b"hunter2") == b"***"
    assert mask.value("sms:token:42", b"1234567") == b"***"
