import pytest

from bot.agent.tools import Context, Person, ToolError
from bot.data.sql.redis_gate import FORMS
from tests.databases import OWNER, opened, redis


@pytest.fixture(scope="module")
def server():
    with redis("--slowlog-log-slower-than", "0") as server:
        server.run(f"""
        eval "for n = 1, 5000 do redis.call('set', 'session:' .. n, n) end" 0
        rpush jobs {" ".join(map(str, range(1500)))}
        hset "user 1" name 星海 raw "\\xff"
        zadd top 1.5 a 2 b
        hset user:2 name ann access_token hunter2x tokens_used 4711
        set token:42 hunter2x
        set token:42:count 7
        set session:hunter2x4f9a8b7c6d5e4f3a2b1c cart
        sadd api_tokens hunter2x
        xadd signups 1-1 name ann password hunter2x
        config set masterauth hunter2x
        set pocketops:1:history private
        acl setuser reader on >p@ss ~* +@all
        """)
        yield server


@pytest.fixture
async def cache(server):
    async with opened(DATABASE_URL=f"redis://reader:p@ss@127.0.0.1:{server.port}/0") as databases:
        yield databases


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("llen jobs;", [["1500"]]),
        ("LRANGE jobs -2 -1", [["1498"], ["1499"]]),
        ('HGETALL "user 1"', [["name", "星海"], ["raw", "<1 bytes, crc ff000000>"]]),
        ("zrange top 0 -1 withscores", [["a", "1.5"], ["b", "2"]]),
        ("ZSCAN top 0 MATCH b", [["b", "2"]]),
        ("GET absent", [[None]]),
        ("SCAN 0 MATCH session:4242 COUNT 1", [["session:4242"]]),
        ("SCAN 0 MATCH *history*", []),
    ],
)
async def test_a_reply_becomes_rows(cache, command, rows):
    assert (await cache.query(command, None, OWNER)).rows == rows


async def test_the_server_is_described_without_the_bots_own_keys(cache):
    assert await cache.start() == []
    slow = await cache.query("SLOWLOG GET 1000", None, OWNER)
    assert "zadd top 1.5 a 2 b" in slow.text and "private" not in slow.text
    info = await cache.query("INFO", None, OWNER)
    assert "used_memory:" in dict(info.rows)["Memory"] and not info.truncated
    schema = await cache.get_schema(OWNER, search="jobs")
    assert "LLEN" in schema and "\njobs\n" in schema


async def test_the_bots_own_commands_do_not_crowd_others_out_of_the_slow_log(cache, server):
    server.run("llen wanted\n" + "get pocketops:1:history\n" * 20)
    slow = await cache.query("SLOWLOG GET", None, OWNER)
    assert len(slow.rows) == 10 and "llen wanted" in slow.text and "history" not in slow.text


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("DEL jobs", "not an allowed read"),
        ("SLOWLOG RESET", "not an allowed read"),
        ("CONFIG SET maxmemory 1", "not an allowed read"),
        ("LLEN jobs\r\nDEL jobs", "one command"),
        ("GET 'open", "left open"),
        ("XINFO STREAM s FULL", "write it as"),
        ("XRANGE s - + COUNT 1001", "write it as"),
        ("LRANGE jobs 0 -1", "1,500 items"),
        ("GET pocket'ops:1':history", "bot's own"),
        ("LLEN top", "WRONGTYPE"),
    ],
)
async def test_anything_else_is_refused(cache, server, command, why):
    with pytest.raises(ToolError, match=why):
        await cache.query(command, None, OWNER)
    assert server.run("llen jobs") == "1500"


def test_redis_itself_calls_no_listed_command_a_write(server):
    writes = set(server.run("acl cat write").upper().split())
    assert "DEL" in writes and not writes & {name.replace(" ", "|") for name in FORMS}


async def test_what_is_kept_under_a_credentials_name_is_masked(cache):
    for command in [
        "HGETALL user:2", "HSCAN user:2 0", "HGET user:2 access_token", "GET token:42", "SMEMBERS api_tokens",
        "XRANGE signups - + COUNT 5", "XINFO STREAM signups", "CONFIG GET master* maxmemory", "SCAN 0 MATCH session:h*",
    ]:  # fmt: skip
        text = (await cache.query(command, None, OWNER)).text
        assert "***" in text and "hunter2x" not in text, command
    assert ["tokens_used", "4711"] in (await cache.query("HGETALL user:2", None, OWNER)).rows
    assert (await cache.query("GET token:42:count", None, OWNER)).rows == [["7"]]
    assert (await cache.query("CONFIG GET maxmemory", None, OWNER)).rows == [["maxmemory", "0"]]


async def test_the_slow_log_marks_the_bots_queries_and_holds_no_secret(cache, server):
    server.run("hset user:2 access_token hunter2x\nsetex token:43 60 hunter2x")
    await cache.query("LLEN jobs", None, OWNER)
    rows = (await cache.query("SLOWLOG GET 20", None, OWNER)).rows
    clients = {command: client for *_, command, client in rows}
    assert "bot's own" in clients["LLEN jobs"] and "bot's own" not in clients["setex token:43 ***"]
    assert "hunter2x" not in str(rows)
    with pytest.raises(ToolError, match="every database"):
        await cache.query("SLOWLOG GET", None, Context(Person(2, "analyst", databases=("main",))))
