"""Seeded fuzzing of rule files: each gives a result or our own error, and nothing else."""

import random
import re

import pytest
import torch

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.kg import Literal

EX = "http://example.org/"
GRAPH = KnowledgeGraph.from_triples(
    [
        (EX + "ann", EX + "parent", EX + "bo"),
        (EX + "bo", EX + "parent", EX + "ann"),
        (EX + "ann", "rdf:type", EX + "Person"),
        (EX + "ann", EX + "nick", Literal("Annie", language="en")),
        (EX + "bo", EX + "age", 40.5),
    ]
)
TEXT = r"""@prefix e: <http://example.org/> . up(X,Y):-parent(X,Y). sure. trio(ann,'b o',7).
    0.9::up(X,Z):-e:parent(X,Y),up(Y,Z),X\=Z. t(_)::old(X):-age(X,A),A>40,\+parent(_,X),sure.
    old(X):-up(X,Y),old(Y),Person(Y). :-nick(X,"Annie"@en),trio(X,N,_),N='b o',not old(X)."""
TOKENS = re.findall(r"""'.*?'|".*?"|<h.*?>|@?\w+|:-|::|\\.|.""", TEXT)
ODD_TOKENS = ["^^", "1e999", "not ", "\0", "/*", "%", "\n", "true", "rdf:type", "''", "'\\u0000a'"]


def damaged(rng):
    tokens = list(TOKENS)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, new = rng.randrange(len(tokens)), rng.choice(rng.choice([TOKENS, ODD_TOKENS]))
        if rng.random() < 0.5:  # Mostly parses, and so reaches the engine.
            place = rng.choice([i for i, token in enumerate(tokens) if token.isalnum()])
            tokens[place] = rng.choice([t for t in TOKENS if t.isalnum()] + ODD_TOKENS[-4:])
        else:
            tokens[place : place + rng.randint(0, 1)] = rng.choice([[], [new]])
    return "".join(tokens)


def use(rules, strict):
    facts = rules.infer(GRAPH, strict=strict)
    assert all(str(violation).startswith("violated") for violation in facts.violations)
    for answer in facts.query("up(X, Y)"):
        assert "[" in str(answer.proofs[0])
    layer = RuleLayer(rules, GRAPH, ["old"], ["old"], strict=strict)
    derived = layer(torch.zeros(len(GRAPH.entities), 1))[:, 0].tolist()
    expected = [facts.truth(name, "old") for name in GRAPH.entities]
    assert derived == pytest.approx(expected, abs=2e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
def test_damaged_rules_give_a_result_or_an_input_error(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(100):
        text = damaged(rng)
        try:
            rules = Rules.parse(text)
        except InputError as error:
            outcomes.add("refused" if re.match(r"line \d+, column \d+: ", str(error)) else text)
            continue
        assert Rules.parse(str(rules)) == rules
        try:
            use(rules, strict=rng.random() < 0.5)
            outcomes.add("ran")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}
