import json
from dataclasses import asdict

import pytest

from bot.outpost.once import spend
from bot.outpost.protocol import Response, read
from bot.outpost.secret_files import is_secret


def test_a_response_survives_json_with_bytes_that_are_not_text():
    response = Response("done", stdout=b"\xb4\xc5ok".decode(errors="surrogateescape"), notes=["a"], exit_code=1)
    assert read(Response, json.loads(json.dumps(asdict(response) | {"newer": 1}))) == response


@pytest.mark.parametrize(
    "data", [None, [], {}, {"status": "fine"}, {"status": "done", "stdout": 1}, {"status": "done", "notes": [1]}]
)
def test_a_malformed_response_is_an_error(data):
    with pytest.raises(ValueError, match="not a Response"):
        read(Response, data)


def test_an_approval_is_spent_once(tmp_path):
    assert [spend(tmp_path / "spent", each) for each in ("a", "../b", "a", "../b")] == [True, True, False, False]
    assert [path.name for path in tmp_path.iterdir()] == ["spent"]


def test_secret_names():
    secret = """.env .envrc prod.env env.production app/.env.d/prod server.key.new .git-credentials .pgpass.bak
    pgbouncer/userlist.txt privkey.pem id_rsa shadow- TLS.KEY.1.gz"""
    ordinary = "env.py environment.txt shadowsocks.log id_rsa.pub fullchain.pem keys.csv api.key.log.1 env/app.log"
    assert [name for name in secret.split() if not is_secret(name)] == []
    assert [name for name in ordinary.split() if is_secret(name)] == []
