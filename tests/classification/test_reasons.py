import pytest

from graphattn import Rules
from graphattn.classification.api import Task
from tests.classification.test_classification import CLUES, task

CLUES = CLUES | {
    "friend": lambda n, k: [(f"e{n}", "knows", f"e{(n + d) % 100}") for d in (2, 14, 40)]
}


@pytest.mark.parametrize("clue", CLUES)
def test_reasons_are_the_clue_and_their_counts_are_the_rule_engine_s(clue):
    kg, train, test = task(CLUES[clue])
    result = Task(kg, train).solve(test, steps=2)
    right = [why for why in result.reasons(top=1) if why.label == test[why.entity] and why.rules]
    assert sum("noise" not in why.rules[0].rule for why in right) >= 0.8 * len(test)

    why = max(right, key=lambda why: why.confidence)
    [use] = why.rules
    head, body = use.rule.split("::")[1].split(":-")
    facts = "".join(f"label({entity}, {label}). " for entity, label in train.items())
    derived = Rules.parse(f"{facts} fires(X) :- {body} {'. '.join(use.edges)}.").infer(kg)
    found = {row["X"] for row in derived.query("fires(X)")}
    assert why.entity in found
    assert head.strip() == f"label(X, {why.label})"
    matches = [train[entity] for entity in found & set(train)]
    assert (use.support, use.matches) == (matches.count(why.label), len(matches))


def test_without_its_edges_a_label_is_in_doubt():
    kg, train, test = task(CLUES["neighbour"])
    result, entity = Task(kg, train).solve(test), next(iter(test))
    why = result.explain(entity, top=1)
    assert why.edges == why.rules[0].edges == [f"in({entity}, group{int(entity[1:]) % 2})"]
    assert why.confidence > 0.9
    assert why.confidence_without < 0.75
