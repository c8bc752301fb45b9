import random

from bot.data.sql.statement import Statement
from bot.data.sql.terms import grouped_terms, named_terms, terms
from bot.data.sql.times import Times, counts_servers_days, follow_names

WORDS = "select with from where and between as group by ( ) ( ) , at x date extract - >= generate_series '2026-05-02'"


def test_any_mixture_of_tokens_is_cut_up_and_judged():
    dice = random.Random(3)
    verdicts = set()
    for _ in range(500):
        statement = Statement(" ".join(dice.choices(WORDS.split(), k=dice.randrange(25))), "postgres")
        times = Times(statement, {"at"}, set(), gap=28800)
        follow_names(times)
        indexes = [index for term in terms(statement) for index in term]
        assert len(indexes) == len(set(indexes))
        assert {index for index, word in enumerate(statement.words) if word == "at"} <= set(indexes)
        found = [*terms(statement), *grouped_terms(statement), *(each.term for each in named_terms(statement))]
        verdicts |= {counts_servers_days(times, term) for term in found}
    assert verdicts == {True, False}
