"""Rules of the code's style that no linter checks."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SEQUENCES = (ast.List, ast.Tuple, ast.ListComp, ast.JoinedStr)
TRUTH_FUNCTIONS = {"bool", "any", "all", "isinstance", "startswith", "endswith"}
COUNT_FUNCTIONS = {"len", "int", "max", "min", "round", "sum", "count"}


@cache
def modules():
    return {str(file.relative_to(ROOT)): ast.parse(file.read_text("utf-8")) for file in (ROOT / "bot").rglob("*.py")}


def name_of(node):
    node = getattr(node, "func", node)
    return getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)


def is_truth(node):
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    is_test = isinstance(node, ast.Call) and name_of(node) in TRUTH_FUNCTIONS
    return is_negation or is_test or isinstance(node, ast.Compare)


def is_sequence(node):
    return isinstance(node, SEQUENCES) or (isinstance(node, ast.Constant) and isinstance(node.value, str | bytes))


def is_count(node, names=()):
    if isinstance(node, ast.Constant | ast.BinOp):
        return True
    name = name_of(node) or ""
    return name in COUNT_FUNCTIONS or name.isupper() or name in names


def names_of_counts(nodes):
    """Those that are declared as int, or are given what is plainly a number."""
    for node in nodes:
        if name_of(getattr(node, "annotation", None)) == "int":
            yield name_of(getattr(node, "target", node))
        elif isinstance(node, ast.Assign) and is_count(node.value) and not isinstance(node.value, ast.Constant):
            yield name_of(node.targets[0])
        elif isinstance(node, ast.For | ast.comprehension) and name_of(node.iter) in ("range", "widths"):
            yield name_of(node.target)


def truth_multiplications(tree):
    """The lines that multiply by a truth value, or multiply a list or text by what is not plainly a count."""
    nodes = list(ast.walk(tree))
    counts = set(names_of_counts(nodes))
    for node in nodes:
        if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mult):
            sides = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
            for one, other in (sides, sides[::-1]):
                if is_truth(other) or (is_sequence(one) and not is_count(other, counts)):
                    yield node.lineno


@pytest.mark.parametrize(
    ("code", "is_found"),
    [
        ("['a'] * (n > 1)", True),
        ("bool(x) * 'a'", True),
        ("words * (not quiet)", True),
        ("words *= a in b", True),
        ("[x] * (a and b)", True),
        ("'x' * watch.paused", True),
        ("def f(loud: bool): return [bell] * loud", True),
        ("group = id < 0\n[window] * group", True),
        ("def pad(width: int): return ' ' * width", False),
        ("[None] * (len(a) - len(b))", False),
    ],
)
def test_the_search_for_truth_multiplications_tells_them_from_repetition(code, is_found):
    assert bool(list(truth_multiplications(ast.parse(code)))) == is_found


def test_nothing_is_multiplied_by_a_truth_value():
    found = [f"{name}:{line}" for name, tree in modules().items() for line in truth_multiplications(tree)]
    assert found == [], "write `if`; if it is a count, declare it as an int"


def test_no_two_public_classes_have_one_name():
    places = defaultdict(list)
    for name, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(name)
    del places["Connection"]  # each SQL driver has its own, of one kind
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
