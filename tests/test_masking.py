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
    ],
)
def test_what_is_written_like_a_password_is_masked(line):
    assert SECRETS.mask(line.format("hunter2")) == line.format("***")


def test_known_secrets_are_masked_anywhere_and_ordinary_text_is_left():
    assert SECRETS.mask("xsk-0123456789x p@ss p%40ss") == "x***x *** ***"
    ordinary = "Failed password for root from 10.0.0.1 port 22; ssh -p 22; http://host:80/a@b; byp@ssed"
    assert SECRETS.mask(ordinary) == ordinary
