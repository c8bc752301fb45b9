import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bot.data.sql import tls, urls
from tests.databases import free_port, mariadb, opened, postgresql, redis


def certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-out", f"{name}.crt", "-subj", f"/CN={name}", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def folder():
    """Two authorities, of which `ours` has signed a certificate for localhost."""
    with tempfile.TemporaryDirectory() as folder:
        certificate(folder, "ours")
        certificate(folder, "other")
        signed = ["-CA", "ours.crt", "-CAkey", "ours.key", "-addext", "basicConstraints=CA:false"]
        certificate(folder, "localhost", *signed, "-addext", "subjectAltName=DNS:localhost")
        if Path(folder).owner() == "root":  # PostgreSQL then runs as nobody
            for path in (folder, f"{folder}/localhost.key"):
                shutil.chown(path, "nobody")
        yield folder


@pytest.fixture(scope="module", params=[postgresql, mariadb, redis])
def url(request, folder):
    cert, key = f"{folder}/localhost.crt", f"{folder}/localhost.key"
    port = free_port()
    options = {
        redis: f"--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no".split(),
        postgresql: ["--ssl=on", f"--ssl-cert-file={cert}", f"--ssl-key-file={key}"],
        mariadb: [f"--ssl-cert={cert}", f"--ssl-key={key}"],
    }
    with request.param(*options[request.param]) as server:
        yield f"rediss://127.0.0.1:{port}" if request.param is redis else server.url()


@pytest.mark.parametrize(
    ("host", "mode", "authority", "accepted"),
    [
        ("localhost", "verify-full", "ours", True),
        ("127.0.0.1", "verify-ca", "ours", True),
        ("127.0.0.1", "require", None, True),
        ("localhost", "true", None, False),
        ("127.0.0.1", "true", "ours", True),
        ("127.0.0.1", "no-verify", "other", True),
        ("127.0.0.1", "verify-full", "ours", False),  # the certificate is for another name
        ("localhost", "verify-full", "other", False),
        ("localhost", "verify-ca", "other", False),
        ("localhost", "require", "other", False),
        ("localhost", "verify-full", None, False),  # the system's authorities do not know it
    ],
)
async def test_a_certificate_is_checked_as_the_url_asks(url, folder, host, mode, authority, accepted):
    url = f"{url.replace('127.0.0.1', host)}?sslmode={mode}"
    url += f"&sslrootcert={folder}/{authority}.crt" if authority else ""
    async with opened(DATABASE_URL=url, DATABASE_ALLOW_ADMIN=True) as databases:
        problem = (await databases.check("main")).problem
    assert not problem if accepted else "certificate" in problem
    if mode == "true" and not accepted:
        assert "sslrootcert=" in problem and "sslmode=no-verify" in problem


@pytest.mark.parametrize("url", [postgresql], indirect=True)
def test_the_systems_authorities_are_found_where_python_knows_only_their_folder(url, folder, tmp_path):
    shutil.copy(f"{folder}/ours.crt", tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    code = f"""
import ssl
from bot.data.sql import postgres
from tests.databases import target_of
paths = ssl.get_default_verify_paths()._replace(cafile=None, capath={str(tmp_path)!r})
ssl.get_default_verify_paths = lambda: paths
target = target_of("{url.replace("127.0.0.1", "localhost")}?sslmode=verify-full")
print(postgres.Connection(target).fetch("select 7"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[('7',)]\n"


@pytest.mark.parametrize(
    ("address", "mode"),
    [
        ("postgres://u@db.test/d", "verify-full"),
        ("postgres://u@db.test/d?sslmode=require", "verify-full"),
        ("postgres://u@db.test/d?sslmode=prefer", "verify-full"),
        ("postgres://u@10.0.0.5,db.test/d", "verify-full"),
        ("redis://db.test", "verify-full"),
        ("mysql://u@[::ffff:93.184.216.34]/d", "verify-full"),
        (f"mysql://u@db.test/d?ssl_ca={__file__}", "verify-ca"),
        ("mysql://u@db.test/d?sslmode=no-verify", "require"),
        ("mysql://u@db.test/d?useSSL=true&verifyServerCertificate=false", "require"),
        ("mysql://u@db.test/d?ssl=false", "disable"),
        ("mysql://u@10.0.0.5/d?ssl=true", "verify-full"),
        ("mysql://u@10.0.0.5/d?sslmode=require", "require"),
        ("mysql://u@10.0.0.5/d", None),
        ("mysql://u@100.64.0.7/d", None),
        ("mysql://u@[::1]/d", None),
        ("postgres://u@/d?host=/run/postgresql", None),
    ],
)
def test_a_public_address_is_verified_unless_the_url_declines(address, mode, monkeypatch):
    def resolve(host, *_, **__):
        return [(0, 0, 0, "", ("93.184.216.34" if host == "db.test" else host, 0))]

    monkeypatch.setattr("socket.getaddrinfo", resolve)
    assert tls.settled(urls.parse(address).options).get("sslmode") == mode
