import hashlib


async def test_the_digest_covers_what_was_cut(run):
    result = await run("seq 100000", watch=True)
    whole = "".join(f"{n}\n" for n in range(1, 100_001))
    assert result.truncated and result.digest == hashlib.sha256(whole.encode()).hexdigest()


async def test_a_watch_that_cannot_see_says_so(run):
    for line in ("grep -s a gone", "grep a *.gone &>/dev/null", "ls gone 2>&1 | wc -l", "cd gone 2>/dev/null && ls"):
        assert "gone" in (await run(line, watch=True)).blind, line
    assert not (await run("grep absent app.log 2>/dev/null", watch=True)).blind
