import pytest

from bot import settings
from bot.masking import Secrets

SECRETS = Secrets(settings.parse({"LLM_API_KEY": "sk-0123456789", "REDIS_URL": "redis://:p%40ss@localhost"}))


@pytest.mark.parametrize(
    "line",
    [
        "postgres://app:{}@db/shop",
        "mysqldump -u root -p{} shop",
        "app --password={} --port 80",
        "app --api-key {} --port 80",
        "env PGPASSWORD={} psql",
        "redis-cli -h cache -a {} ping",
        "curl -u admin:{} localhost",
        "GET /login?token={}&next=/",
        "Authorization: Bearer {}",
        "app --db-password {}",
        "java -Dspring.datasource.password={} -jar app.jar",
        "7,/login?token={},200",
        "7|api_key={}|200",
        "7\tapp --token {}\t200",
        "app --token {} | 200",
        "1 | token={} | it's",
        "Server=db;Password={};Database=shop",
        "started with --password={}, then failed",
    ],
)
def test_what_is_written_like_a_password_is_masked(line):
    assert SECRETS.mask(line.format("hunter2")) == line.format("***")


def test_known_secrets_are_masked_anywhere_and_ordinary_text_is_left():
    assert SECRETS.mask("xsk-0123456789x p@ss p%40ss") == "x***x *** ***"
    ordinary = "Failed password for root from 10.0.0.1 port 22; ssh -p 22; http://host:80/a@b; byp@ssed"
    assert SECRETS.mask(ordinary) == ordinary


@pytest.mark.parametrize("line", ["app --password={} -v", "PGPASSWORD={} psql", "mysql -p{} shop", "curl -u a:{} b"])
@pytest.mark.parametrize("password", ["a,b;c|d", "no-more", "'two words'"])
def test_a_password_in_a_command_line_is_masked_whole(line, password):
    assert SECRETS.mask(line.format(password)) == line.format("***")


@pytest.mark.parametrize(
    "line",
    [
        "POST /auth/refresh-token 401 12ms",
        "reset-password 500; second-pass done; /api/-token 7",
        "app --token | 200",
        "1,token=,200",
        '"token=",200,"ok"',
        "token='\t200\t'",
        "mysql -p***,200",
        "http://shop:8080,ann@example.com",
        "has_password=true token=null",
        "--password is required; pg_dump --no-password shop",
        "docker run --name mongo -p 27017:27017",
        "mysql 12\tssh -p22",
    ],
)
def test_ordinary_text_and_separators_are_left(line):
    assert SECRETS.mask(line) == line


def test_a_password_that_is_a_plain_word_is_not_masked_inside_others():
    secrets = Secrets(settings.parse({"REDIS_URL": "redis://:postgres@localhost"}))
    assert secrets.mask("postgres postgresql.conf") == "*** postgresql.conf"
