import json
import random

import pytest

from bot import settings
from bot.masking import Secrets, is_credential_name, is_credential_value, mask_credentials, mask_value, secrets_in
from tests.stand_ins.model import use

SECRETS = Secrets(settings.parse({"LLM_API_KEY": "sk-0123456789", "REDIS_URL": "redis://:p%40ss@localhost"}))

# § stands for the secret, and ¶ for a line break.
FORMS = r"""
production:¶  password: §¶  pool: 5
  - api_key: "§"  # rotated
{user: ann, password: §}
password: |¶  §¶user: ann
api_keys:¶  - §¶  - '§'¶port: 80
- name: DB_PASSWORD¶  value: §
{"name": "API_TOKEN", "value": "§"}
{"apiKey": "§", "n": 1}
{"clientSecret":"§"}
{"password":¶  "§"}
{"body": "{\"password\": \"§\", \"n\": 1}"}
"a:\n  password: §\n  pool: 5"
1,"{""token"": ""§""}",2
{"headers": {"Authorization": ["Bearer §"], "Cookie": ["§"]}}
{'secret_key': b'§'}
{"api_keys": [null, "§", ["Bearer §"]], "n": "x"}
{"token": [{"id": 7, "value": "§"}, {"value": "§", "type": "read"}], "n": 1234567}
{"password": {"plain": "§"}, "user": "ann"}
{"token": {"github": "§"}}
{"api_key": {"id": 7, "key": "§"}}
{"secret": {¶  "expires_at": 1767225600,¶  "current": {"hex": "§"}¶}}
{"api_keys": {"stripe": "§", "mail": "§"}}
{'password': {'old': b'§', 'new': "§"}}
{ token: { scope: 'all', raw: '§' } }
{"body": "{\"token\": {\n \"raw\": \"§\", \"id\": \"a\"}, \"n\": \"x\"}"}
1,"{""api_keys"": [""§"", ""§""], ""n"": ""x""}",2
""password""=>""§"", ""user""=>""ann""
{"api_keys":¶  ["§", "§"]}
"password"=>"§", "user"=>"ann", "token"=>NULL
[client]¶password = §¶port = 3306
spring.datasource.password=§
/etc/shop.conf:12:db_pass = §
-password = §¶+password = §
# smtp_pwd = §
token = '''§'''
<password>§</password>
<db:Password type="text"><![CDATA[§]]></db:Password>
<user name="ann" password="§"/>
<add key="ApiKey" value="§" />
<property name="connection.password">§</property>
<name>fs.secret.key</name>¶<value>§</value>
export AWS_SECRET_ACCESS_KEY=§
Environment="DB_PASS=§" "PORT=80"
SECRET_KEY_BASE=§
//registry.example.com/:_authToken=§
define('DB_PASSWORD', '§');
'password' => env('DB_PASSWORD', '§'),
$cfg['password'] = '§';
a:1:{s:8:"password";s:7:"§";}
{User:ann Password:§}
User(name=ann, password=§)
requirepass §
"shop" "§"¶"stats" ""
/etc/pgbouncer/users.txt:2:"shop" "§"
masterauth "§"
CONFIG SET requirepass §
user app on >§ ~* +@all
sentinel auth-pass main §
    auth_pass §
proxy_set_header Authorization "Basic §";
proxy_set_header X-Api-Key §;
fastcgi_param DB_PASSWORD §;
set $token "§";
stats auth admin:§
machine example.com login ann password §
db:5432:shop:app:§
ALTER ROLE app WITH PASSWORD '§';
CREATE USER app IDENTIFIED BY '§';
GRANT USAGE ON *.* TO app IDENTIFIED VIA ed25519 USING '§'
A temporary password is generated for root@localhost: §
INFO connecting with password: § (attempt 2)
API Key: §
数据库密码：§，请保存
postgres://app:§@db/shop
redis://:§@cache:6379/0
exporter --dsn shop:§@tcp(db:3306)/shop
jdbc:oracle:thin:app/§@db:1521/shop
Server=db;Password=§;Database=shop
UID=sa;PWD=§;Database=shop
host=db password=§ dbname=shop
mysqldump -u root -p§ shop
app --password=§ --port 80
app --api-key § --port 80
app -db-password §
app --basic_auth=§
app --auth admin:§
["redis-server", "--requirepass", "§"]
env PGPASSWORD=§ psql
redis-cli -h cache -a § ping
sshpass -p § ssh -p 22 web1
docker login -u ci -p § registry
sqlcmd -S db -U sa -P §
ldapsearch -D cn=admin -w § -b dc=shop
openssl enc -k §
curl -su admin:§ localhost
curl -H "X-Auth-Token: §" localhost
java -Dspring.datasource.password=§ -jar app.jar
GET /login?token=§&next=/
user[password]=§&commit=1
Authorization: Bearer §
Cookie: §
7,/login?token=§,200
7|api_key=§|200
app --token § | 200
1 | token=§ | it's
started with --password=§, then failed
password:¶  §¶user: ann
{"url": "redis:\/\/ann:§@cache"}
--dsn app:§@db/shop
body=password%3D§%26user%3Dann
redis-cli AUTH §
rabbitmqctl add_user ann §
htpasswd -bc users ann §
vault login §
lftp -u ann,§ files.example
app -u admin -p § --user admin:§
{"jwt": "§"}
machine files.example login ann password §
DB_PASSWORD_PRIMARY=§¶PASSWORD_DB=§¶邮箱授权码：§¶mail.auth_code=§
"""
ORDINARY = r"""
Failed password for root from 10.0.0.1 port 22; ssh -p 22; http://host:80/a@b; byp@ssed
FATAL: password authentication failed for user "shop"
Access denied for user 'app'@'10.0.0.1' (using password: YES)
tokens_used: 5¶input_tokens: 4711¶max_token=4096¶token: 12
PasswordAuthentication no¶PermitEmptyPasswords no¶password_encryption = scram-sha-256
ann : TTY=pts/0 ; PWD=/home/ann ; USER=root ; COMMAND=/usr/bin/passwd bob
ann ALL=(ALL) NOPASSWD: /usr/bin/systemctl
cat: /etc/passwd: Permission denied
passwd:         files systemd
password required pam_unix.so sha512
ERROR failed to refresh token: connection refused
cannot get secret: context deadline exceeded; secret "db-creds" not found
SyntaxError: Unexpected token: }
Password changed¶Token expired¶Secret Garden¶Cookie 12-pack¶password manager
--- PASS: TestLogin (0.01s)¶pass=12 fail=0
proxy_pass http://shop;¶fastcgi_pass 127.0.0.1:9000;¶ssl_certificate_key /etc/ssl/shop.key;
proxy_set_header Authorization $http_authorization;
password: ${DB_PASSWORD}¶token: "{{ vault_token }}"¶password_file: /run/secrets/db¶password: ""
    token = request.headers.get("X-Token")
"credentials": {¶  "user": "ann"¶}
{"max_tokens": 4096, "token_count": 12, "tokens": [101, 2023456], "token": [12, true, null], "api_keys": []}
{"password": {"min_length": 8}, "credentials": {"user": "ann"}, "secret": {"secretName": "tls", "optional": true}}
{"authorization": {"amount": 1200000, "currency": "usd"}, "password": {{ vault }}, "cookie": {}}
{"authorization": {"decision": "allow"}, "password": {"message": "too short"}, "token": {"total": 1234567}}
{"authorization": {"amount": 199900, "code": "approved"}}
Enter password:¶[1234] started
secret:¶  secretName: shop-tls
users(id int, password varchar(255), api_token text)¶password_hash text
select 1 from u join s on u.token = s.token where password = $1
insert into users ("password", "email") values (?, ?)
id | password | email¶name,password,email
POST /auth/refresh-token 401 12ms¶POST /reset-password HTTP/1.1
reset-password 500; second-pass done; /api/-token 7
app --token | 200¶1,token=,200¶"token=",200,"ok"
mysql -p***,200
http://shop:8080,ann@example.com
has_password=true token=null token= user=ann
--password is required; pg_dump --no-password shop
docker run --name mongo -p 27017:27017 shop:1.2@sha256:9f86d081884c7d65
commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b cache_key=9f86d081884c7d65 token_id=9f86d081884c7d65
Accepted publickey for ann from 10.0.0.1 port 5 ssh2: ED25519 SHA256:9f86d081884c7d659a2feaa0
token:42¶user:1:password¶GET /ping/load-balancer-check
awk '{print $1$2$3$4$5$6}'; SCRAM-SHA-256; disk-usage-of-the-main-volume
修改密码：成功
client:ann@10.0.0.1:5432 disconnected; redis:7@sha256:1234
Authorization: failed for user ann¶cookie: too large¶refresh_token: invalid_grant
journalctl -u nginx -p warning; docker run --user 1000:1000 -u app -p 8080:80 shop
token: 2026-01-01¶token: 2026-01-01T10:00:00Z¶secret: 10.0.0.5:8200¶token: refreshed¶密码: 错误次数过多
GET /items?code=200&page=2 /items?code=SKU-1234 /pay?code=ORDER-20260101-0000123456 exit code=137
PWD=/www/wwwroot/MyApp¶existingSecret: shop-db¶imagePullSecret: regcred
passwd[123]: pam_unix(passwd:chauthtok): password changed for bob¶passwd: password updated successfully
secret:¶  items:¶  - a
auth_request_trace=9f86d081884c7d65 session=9f86d081884c7d65
"""
PREFIXED = [
    "$2b$12$" + "aB3./" * 10,
    "$argon2id$v=19$m=65536,t=3,p=4$c2FsdHNhbHQ$aGFzaGhhc2g",
    "$6$saltsalt$" + "aB3" * 20,
    "SCRAM-SHA-256$4096:c2FsdA==$c3RvcmVk:c2VydmVy",
    "pbkdf2_sha256$600000$salt$aGFzaGhhc2g=",
    "{SSHA}" + "aB3" * 10,
    "md5" + "0f" * 16,
    "*" + "0F" * 20,
    "sk_live_" + "aB3" * 8,
    "sk-" + "aB3" * 12,
    "ghp_" + "aB3" * 12,
    "xoxb-" + "123-aB3" * 4,
    "AKIA" + "A2" * 8,
    "123456789:AA" + "aB3" * 11,
    "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln",
]


def lines(block):
    return [line.replace("¶", "\n") for line in block.strip("\n").splitlines()]


@pytest.mark.parametrize("secret", ["hunter2", "Zk3-9fQ_x81LmN0pTt"])
def test_each_form_loses_its_secret_and_nothing_else(secret):
    for ending in ("", "\n", "\r\n"):
        got = [mask_credentials(form.replace("§", secret) + ending) for form in lines(FORMS)]
        assert got == [form.replace("§", "***") + ending for form in lines(FORMS)]


def test_ordinary_text_and_what_is_already_masked_are_left():
    texts = [*lines(ORDINARY), *lines(FORMS.replace("§", "***")), "token='\t200\t'", "mysql 12\tssh -p22"]
    assert [mask_credentials(text) for text in texts] == texts


@pytest.mark.parametrize("password", ["a,b;c|d", "no-more", "p@ss:w/rd!", "123456", "swordfish"])
def test_a_password_is_masked_whole_whatever_it_holds(password):
    forms = ["app --password=§ -v", "PGPASSWORD=§ psql", "mysql -p§ shop", "curl -u a:§ b", "password: §"]
    forms += ["at=1 password=§ user=ann", '{"pwd": "§"}', "requirepass §", "<pass_word>§</pass_word>"]
    got = [mask_credentials(form.replace("§", password)) for form in forms]
    assert got == [form.replace("§", "***") for form in forms]


def test_a_number_is_masked_in_a_list_or_an_object_as_it_is_alone():
    forms = ['{"password": §}', '{"api_keys": [§, §], "n": 7654321}', '{"pwd": [\n  §,\n  §\n]}', '{"jwt": {"a": §}}']
    masked = [form.replace("§", "***") for form in forms]
    assert [mask_credentials(form.replace("§", "123456")) for form in forms] == masked
    assert list(map(mask_credentials, masked)) == masked


async def test_a_commands_output_loses_the_secrets_of_a_document(bot):
    document = {"pwd": 7319004, "api_keys": [7319004, "x7319004"], "token": {"raw": "x7319004"}, "max_tokens": 4096}
    (bot.logs / "app.log").write_text(f"{json.dumps(document)}\n{json.dumps(document, indent=2)}\n")
    await bot.ask("show the log", use("run_command", command="cat app.log"))
    (output,) = bot.model.outputs()
    assert "7319004" not in output and output.count("***") == 8 and output.count('"max_tokens": 4096') == 2


def test_a_list_that_was_cut_ends_with_its_cell():
    assert mask_credentials('{"pwd": [1, "ab… | 7\n8 | x') == '{"pwd": [***, "*** | 7\n8 | x'


@pytest.mark.parametrize("piece", ['"token": {', '"token": [1, ', '"token": {"id": [', '"pwd": [[[" ', "token: {a:, "])
def test_brackets_that_never_close_are_read_once(piece):
    assert mask_credentials(piece * 20_000 + "\nend").endswith("\nend")


def test_spaces_quotes_and_marks_of_an_address_do_not_end_a_password():
    assert mask_credentials("app --password='two words' -v") == "app --password='***' -v"
    assert mask_credentials("password = two words # note") == "password = *** # note"
    assert mask_credentials(json.dumps({"password": 'a"b c', "n": 1})) == '{"password": "***", "n": 1}'
    assert mask_credentials("amqp://a:p@ss@mq/ x://a:p/ss@db") == "amqp://a:***@mq/ x://a:***@db"
    assert mask_credentials("Cookie: theme=dark; sid=abc\nHost: shop") == "Cookie: ***\nHost: shop"


def test_hashes_and_keys_are_known_by_their_prefix():
    assert [mask_credentials(f"ann:{value} seen") for value in PREFIXED] == ["ann:*** seen" for _ in PREFIXED]
    assert [value for value in PREFIXED if not is_credential_value(value)] == []
    assert not any(map(is_credential_value, ["0f" * 16, "0f" * 32, "$2.50", "sk-learn", "SCRAM-SHA-256", ""]))


def test_an_address_that_is_its_own_password():
    token = "0f" * 16
    text = f"/alerts/12345678{token} /ping/{token} https://{token}@sentry.example/1 /send?key={token}&sig={token}"
    text += f" /back?code={token}&state=1 /login?js_code={token} /a?b=1&ticket={token} oss.sk={token}"
    assert mask_credentials(text) == text.replace(token, "***")


def test_a_private_key_is_masked_even_when_an_end_of_it_is_missing():
    begin, end = "-----BEGIN RSA PRIVATE KEY-----\n", "-----END RSA PRIVATE KEY-----\n"
    body = ("aB3+" * 16 + "\n") * 2
    for text in (begin + body + end + "after", begin + body, body + end):
        assert mask_credentials(text) == text.replace("aB3+" * 16, "***")
    assert "aB3" not in mask_credentials(json.dumps({"pem": begin + body + end}))
    certificate = (begin + body + end).replace("RSA PRIVATE KEY", "CERTIFICATE")
    assert mask_credentials(certificate) == certificate


def test_names():
    credentials = """password password_hash PasswordHash passwd pwd upass user_pass mima 登录密码 api_token apiKey
        APIKEY reset_password_token reset_token secret_key_base client_secret private_key rolpassword
        authentication_string encrypted_password password2 otp_secret DB_PASSWORD_PROD x-api-key pass
        user:1:token"""
    others = """tokens_used token_count input_tokens password_changed_at has_password must_change_password passenger
        PasswordAuthentication passport bypass battle_pass key hash primary_key public_key secretary author token_type
        next_page_token api_key_id session_id keyword used_token 是否修改密码"""
    assert [name for name in credentials.split() if not is_credential_name(name)] == []
    assert [name for name in others.split() if is_credential_name(name)] == []


def test_a_value_that_stands_apart_from_its_name():
    assert mask_value("access_token", "abc def") == "***"
    assert mask_value("url", "redis://:hunter2@cache") == "redis://:***@cache"
    assert [mask_value("requirepass", ""), mask_value("tokens_used", "5")] == ["", "5"]


def test_only_the_secret_parts_of_a_setting_are_secrets():
    plain = {"LOG_LEVEL": "ERROR", "PORT": "5432", "AWS_PROFILE": "default", "KEY_FILE": "/etc/shop/a.pem"}
    assert not any(secrets_in(name, value) for name, value in plain.items())
    assert secrets_in("SHOP_TOKEN", "abcdef") == ["abcdef"]
    assert secrets_in("Authorization", "Bearer abcdef") == ["abcdef"]
    assert secrets_in("DATABASE", "postgres://app:hunter2@db/shop") == ["hunter2"]
    assert secrets_in("SHOP", "aB3" * 8) == ["aB3" * 8]


def test_known_secrets_are_masked_anywhere():
    assert SECRETS.mask("xsk-0123456789x p@ss p%40ss byp@ssed") == "x***x *** *** byp@ssed"


def test_a_password_that_is_a_plain_word_is_not_masked_inside_others():
    secrets = Secrets(settings.parse({"REDIS_URL": "redis://:postgres@localhost"}))
    assert secrets.mask("postgres postgresql.conf") == "*** postgresql.conf"


def test_no_cut_shows_a_part_of_a_secret():
    text = "a sk-0123456789 b postgres://app:ZZZZZZ@db c ghp_" + "Z" * 36 + " d"
    whole = SECRETS.mask(text)
    assert whole == "a *** b postgres://app:***@db c *** d"
    assert all(whole.startswith(SECRETS.mask_start(text, limit)) for limit in range(len(text) + 1))


def test_any_mixture_keeps_its_lines():
    chance = random.Random(1)
    pieces = [piece for form in lines(FORMS) for piece in form.split("§")]
    for _ in range(500):
        text = "".join(chance.choices([*pieces, "hunter2", "\n", '"', "\\"], k=6))
        assert mask_credentials(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("piece", ["x_key=", "token:", "a://b:", "eyJ-", "mysql ", "<token>", "token ", "x_key=['"])
def test_text_that_almost_matches_everywhere_ends(piece):
    """Time that grew with the square of the length would pass the limit on a test."""
    assert mask_credentials(piece * 10_000 + "\nend").endswith("\nend")
