import pytest
from mcp import types

from bot.tools.mcp.results import MAX_CHARS, read_result


def text_of(texts, structured):
    content = [types.TextContent(type="text", text=text) for text in texts]
    return read_result("tool", types.CallToolResult(content=content, structured_content=structured), "en").text


def test_structured_content_is_kept_when_the_text_only_sums_it_up():
    assert text_of(["Found 1."], {"ids": ["工单-77"]}) == 'Found 1.\n{"ids": ["工单-77"]}'
    assert text_of([], {"n": 0}) == '{"n": 0}'


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{\n  "n": 1\n}'], {"n": 1}),
        (["paid"], {"result": "paid"}),
        (["42"], {"result": "42"}),
        (["42"], {"result": 42}),
        (["a", '{"n": 1}'], {"result": ["a", {"n": 1}]}),
    ],
)
def test_it_is_not_given_twice(texts, structured):
    assert text_of(texts, structured) == "\n".join(texts)


def test_a_huge_result_is_bounded_before_anything_reads_it():
    huge = "line\n" * 2_000_000
    assert text_of([huge, huge], {"result": huge}) == huge[:MAX_CHARS]
