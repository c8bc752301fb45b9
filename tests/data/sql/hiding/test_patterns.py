import pytest

from bot.data.sql.hiding.patterns import Patterns, advice, looks_personal


@pytest.mark.parametrize(
    "entry",
    ["users.phone", "USERS.Phone", "*.phone", "phone", "public.users.phone", '"users"."phone"', "`users`.`phone`",
     "[users].[phone]", "us%.ph*", "users . phone", "orders.note users.phone", "pwd phone", "ｕｓｅｒｓ。phone"],
)  # fmt: skip
def test_an_entry_works_as_people_type_it(entry):
    patterns = Patterns([entry])
    assert patterns.hides(["Users"], ["PHONE"]) and not patterns.hides(["users"], ["nick"])


def test_an_entry_hides_no_more_than_it_says():
    patterns = Patterns(["users.phone", "staff.home address"])
    assert patterns.hides(["staff"], ["Home Address"])
    assert not patterns.hides(["shops"], ["phone", "address"]) and not patterns.hides(["users"], ["phone_model"])


def test_personal_names_are_told_from_their_neighbours():
    personal = ["pwd", "password_hash", "mobileNo", "id_card", "Email", "access_token", "phone2", "手机号", "api_key"]
    assert all(map(looks_personal, personal))
    assert not any(map(looks_personal, ["hotel", "is_mobile", "token_count", "email_sent_at", "compass", "key"]))


def test_advice_names_idle_entries_and_completes_the_list():
    columns = [("users", "pwd"), ("users", "Mobile"), ("users_bak", "Mobile"), ("users", "nick")]
    idle, proposal = advice(["users.mobile", "users.nik"], columns)
    assert "users.nik matches no column" in idle
    assert proposal.endswith("DATABASE_HIDE=users.mobile, users.nik, *.mobile, *.pwd")
    assert advice(["*.mobile", "pwd"], columns) == []
