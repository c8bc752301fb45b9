import random
from urllib.parse import quote

import pytest

from bot.data.sql.urls import parse

APP = {"user": "u", "password": "pw", "host": "db", "dbname": "app"}


@pytest.mark.parametrize(
    ("url", "engine", "options"),
    [
        ("postgres://u:pw@db/app", "postgres", APP),
        ("PostgreSQL+asyncpg://u:pw@db:6432/app?ssl=true", "postgres", APP | {"port": "6432", "sslmode": "verify"}),
        ("jdbc:postgresql://db/app?user=u&password=pw&currentSchema=s", "postgres", APP | {"schema": "s"}),
        ("postgres://db:1/app?user=a@b&password=pw", "postgres", APP | {"port": "1", "user": "a@b"}),
        ("postgres://u:pw@[::1]:1,b:2/app", "postgres", APP | {"host": "::1,b", "port": "1,2"}),
        ("postgres://u:pw@%2Frun%2Fpg/app", "postgres", APP | {"host": "/run/pg"}),
        ("postgres://u@azure:pw@db/app", "postgres", APP | {"user": "u@azure"}),
        ("mysql+pymysql://u:pw@db/app?charset=gbk&ssl-mode=VERIFY_CA", "mysql", APP | {"sslmode": "verify-ca"}),
        ("mariadb://u:pw@/app?unix_socket=/run/my.sock", "mysql", APP | {"host": "/run/my.sock"}),
        ("mysql://u:100%25%zz@db/app", "mysql", APP | {"password": "100%25%zz"}),
        ("sqlite:////srv/a b.db", "sqlite", {"path": "/srv/a b.db"}),
        ("sqlite:///srv/a%20b.db?mode=rw", "sqlite", {"path": "/srv/a b.db"}),
        ("/srv/a.db", "sqlite", {"path": "/srv/a.db"}),
    ],
)
def test_urls_as_people_paste_them(url, engine, options):
    assert (parse(url).engine, parse(url).options) == (engine, options)


def test_a_relative_file_is_found_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("a.db", "sqlite:///a.db", "sqlite:///./a.db", "sqlite:a.db", "file:a.db"):
        assert parse(url).options == {"path": str(tmp_path / "a.db")}


def test_any_password_works_escaped_or_not():
    dice = random.Random(1)
    for _ in range(2000):
        password = "x" + "".join(dice.choices("aZ1@:/?#&[]+ 密\\'", k=dice.randint(1, 12)))
        for written in (password, quote(password, safe="")):
            source = parse(f"mysql://u:{written}@db/app?charset=utf8")
            assert source.options == APP | {"password": password}
            assert set(source.secrets) == {password, written}


def test_a_password_that_is_also_a_name_is_not_a_secret():
    assert parse("postgres://app:app@db/shop").secrets == parse("postgres://u:shop@db/shop").secrets == ()


@pytest.mark.parametrize(
    ("option", "zone"),
    [
        ("timezone=Asia%2FShanghai", "Asia/Shanghai"),
        ("TimeZone=+08:00", "+08:00"),
        ("time_zone=%27%2B8%3A00%27", "+08:00"),
        ("timezone=GMT-0330", "-03:30"),
        ("timezone=Z", "+00:00"),
        ("timezone=local", None),
    ],
)
def test_a_time_zone_as_other_clients_write_it(option, zone):
    assert parse(f"mysql://u@h/d?{option}").options.get("timezone") == zone


@pytest.mark.parametrize("url", ["mysql://h/d?timezone=Shanghai", "mysql://h/d?timezone=../x", "redis://h/cache"])
def test_an_unknown_zone_or_redis_database_is_named(url):
    with pytest.raises(ValueError, match=r"timezone|as a number"):
        parse(url)
