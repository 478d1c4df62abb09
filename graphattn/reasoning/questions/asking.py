"""The answers to a question, from a graph together with the triples that it probably lacks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg import rows as id_rows
from graphattn.logic import Proof, Rules, Variable
from graphattn.logic.binding.program import Program
from graphattn.logic.evaluation.join import SizeError
from graphattn.logic.inference.questions import Answer, Value
from graphattn.logic.inference.truths import Truths
from graphattn.logic.inference.ways import Projection, premises, weak_statements
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.parser import parse_query
from graphattn.logic.language.rule_set import MAX_SIZE
from graphattn.logic.sparql.text import is_sparql, prefixes_of
from graphattn.reasoning.graph.index import renumbered
from graphattn.reasoning.listing import Suggestion
from graphattn.reasoning.questions.memory import Remembering
from graphattn.reasoning.questions.search import ALMOST, Search
from graphattn.reasoning.view import View

MAX_FACTS = 1_000_000  # What the rule engine may derive from a question's predicted triples.
_EFFORT = 0.05  # The share of `infer`'s budget for probabilities, which takes about a second.


class WideQuestion(UserWarning):
    """The search has run into its budget, so predicted answers may be missing."""


@dataclass(frozen=True)
class Solution:
    """One answer of ``LinkPredictor.ask``.

    Attributes:
        bindings: each variable's value: a full name, a number, or another ``Literal``.
        probability: that the answer holds in any of the ways that the search has found.
        predicted: the triples of its likeliest way that the graph does not state for certain.
    """

    bindings: dict[str, Value]
    probability: float
    predicted: list[Suggestion]
    _answer: Answer = field(repr=False, compare=False)

    @property
    def proofs(self) -> list[Proof]:
        """The likeliest way: a proof for each atom of the question that is not negated."""
        truths = self._answer._truths
        facts = premises(truths.program, self._answer._fact)
        return [Proof(truths, fact) for fact, negated in facts if not negated]


class Asked(NamedTuple):
    """A question that has been parsed and checked. ``shown`` has the name of each variable."""

    body: Body
    shown: dict[Variable, str]

    @staticmethod
    def of(text: str, view: View) -> "Asked":
        rules, shown = view.entailment.rules, None
        if is_sparql(text):
            from graphattn.logic.sparql.select import translate  # Its parser is slow to load.

            body, shown = translate(text, prefixes_of(view.kg, rules.prefixes))
        else:
            body = parse_query(text, rules.prefixes)
        question = Projection(Program(rules, view.kg), body, shown)
        return Asked(body, shown or {v: v.name for v in question.clauses[0].witnesses})


def solutions(
    estimator: Remembering, asked: Asked, top: int | None, min_probability: float, beam: int
) -> tuple[list[Solution], str]:
    """The best answers, and a sentence if the budget has cut the search short."""
    view = estimator.reasoner.view
    rules, kg = view.entailment.without_merging
    try:
        search = Search(estimator, _bound(rules, kg, asked), beam, MAX_FACTS)
        answers = _weighed(rules, _with_predicted(view, kg, *search.run()), asked, MAX_FACTS)
        note = ""
        if search.is_cut:
            note = (
                f"The question is wider than the search, which predicts from {beam:,} entities at "
                "each step. Some predicted answers may be missing: narrow it, or raise beam."
            )
    except SizeError:
        answers = _weighed(rules, kg, asked, MAX_SIZE)
        note = (
            f"With predicted triples, the question takes over {MAX_FACTS:,} facts. So these "
            "answers use none: narrow the question, or lower beam."
        )
    found = []
    for answer in sorted(answers, key=lambda answer: -_probability(answer))[:top]:
        if (probability := _probability(answer)) >= min_probability:
            bindings = {name: answer[variable.name] for variable, name in asked.shown.items()}
            found.append(Solution(bindings, probability, weak_triples(answer), answer))
    return found, note


def _bound(rules: Rules, kg: KnowledgeGraph, asked: Asked) -> Projection:
    with warnings.catch_warnings(action="ignore"):  # `Asked.of` has given them.
        return Projection(Program(rules, kg), asked.body, asked.shown)


def _weighed(rules: Rules, kg: KnowledgeGraph, asked: Asked, size: int) -> Sequence[Answer]:
    question = _bound(rules, kg, asked)
    truths = Truths(question.program, "exact", None, size)
    truths.effort = _EFFORT
    return question.on_demand(truths)


def _with_predicted(
    view: View, kg: KnowledgeGraph, triples: np.ndarray, truth: np.ndarray
) -> KnowledgeGraph:
    """A weighted rule that derives a predicted triple is part of its probability already. The new
    statement is the cause that adds the rest."""
    own = renumbered(triples, view.relations, kg.relations)
    proved = view.probable.truth_of(triples) * (id_rows.find(own, kg.triple_array) < 0)
    is_added = truth > proved
    rest = (truth - proved)[is_added] / (1 - proved[is_added])
    return kg.with_triples(
        np.concatenate([kg.triple_array, own[is_added]]), np.append(kg.triple_truth_array, rest)
    )


def _probability(answer: Answer) -> float:
    """Many likely ways can round to 1, which only a certain way deserves."""
    is_certain = answer._truths.program.store.truth[answer._fact] == 1
    return answer.truth if is_certain else min(answer.truth, ALMOST)


def weak_triples(answer: Answer, *, negated: bool = False) -> list[Suggestion]:
    """The uncertain triples that its likeliest way needs to be true, or else to be false."""
    truths, found = answer._truths, []
    for fact, is_negated in weak_statements(truths.program, answer._fact).items():
        head, relation, tail = truths.program.statement(fact)
        if is_negated == negated and isinstance(tail, str):
            found.append(Suggestion(head, relation, tail, truths.of_one(fact)[0]))
    return found
