"""A graph together with what follows from it, and the reasons."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.engine import Engine
from graphattn.logic.export import grown_graph
from graphattn.logic.kernels import END
from graphattn.logic.parser import parse_query
from graphattn.logic.program import Clause, Program
from graphattn.logic.proofs import Proof
from graphattn.logic.safety import check_safety
from graphattn.logic.syntax import HIDDEN, Atom, Rule, Variable, variables_of
from graphattn.logic.terms import sort_key, value_of

if TYPE_CHECKING:
    from torch import Tensor

    from graphattn.logic.rules import Rules

Value = str | int | float | Literal


class Answer(dict[str, Value]):
    """A value for each variable: a full name, a number, or another ``Literal``."""

    truth: float


@dataclass(frozen=True)
class Violation:
    """A constraint that does not hold, for the values in ``witnesses``."""

    constraint: Rule
    witnesses: dict[str, Value]
    truth: float
    proof: Proof

    def __str__(self) -> str:
        return str(self.proof)


class Facts(KnowledgeGraph):
    """What ``Rules.infer`` returns. The source graph's ids are kept, and new names follow them.

    >>> from graphattn import Rules
    >>> kg = KnowledgeGraph.from_triples([("ann", "parent", "bo"), ("bo", "age", 7)])
    >>> facts = Rules.parse("tired(X) :- parent(X, Y), age(Y, A), A < 10.").infer(kg)
    >>> facts.query("tired(X)")
    [{'X': 'ann'}]
    >>> print(facts.proof("ann", "tired"))
    tired(ann)  [by tired(X) :- parent(X, Y), age(Y, A), A < 10.]
    |- parent(ann, bo)  [given]
    |- age(bo, 7)  [given]
    `- 7 < 10
    """

    def __init__(
        self, rules: Rules, kg: KnowledgeGraph, *, min_truth: float, strict: bool, max_size: int
    ) -> None:
        if not 0 <= min_truth <= 1:
            raise InputError(f"min_truth is {min_truth}, but a truth value is between 0 and 1.")
        program = self._program = Program(rules, kg)
        self._engine = Engine(program, max_size)
        self._strict = strict
        if strict:
            program.check()
        self._engine.saturate(
            {n: clause.resolved.weight for n, clause in enumerate(program.clauses)}
        )
        super().__init__(**grown_graph(program, min_truth))

    def truth(self, subject: Value, predicate: str, *objects: Value) -> float:
        """From 0 to 1: ``truth("ann", "parent", "bo")``, or ``truth("ann", "orphan")``."""
        fact = self._find(subject, predicate, objects)
        return 0.0 if fact == END else float(self._program.store.truth[fact])

    def proof(self, subject: Value, predicate: str, *objects: Value) -> Proof:
        """The best proof of a fact. One that does not hold raises an ``InputError``."""
        fact = self._find(subject, predicate, objects)
        if fact == END:
            atom = self._program.show(_atom(subject, predicate, objects))
            raise InputError(f"{atom} has no proof: it is not given, and no rule derives it.")
        return Proof(self._program, fact)

    def query(self, text: str) -> list[Answer]:
        """The answers to conditions such as ``"ancestor(ann, X), \\\\+ male(X)"``, truest first.

        Each is a dictionary with a ``truth`` attribute. With no variables, ``[{}]`` means yes.
        """
        program = self._program
        body = parse_query(text, program.rules.prefixes)
        variables = variables_of(*body)
        check_safety(Rule(None, body))
        resolved = self._resolve(Rule(Atom(f"{HIDDEN}query", tuple(variables)), body))
        *helpers, clause = program.compile(Rule(None, body), resolved)
        for helper in helpers:
            self._engine.derive(helper)
        best: dict[tuple[int, ...], float] = {}
        for rows, truths in self._engine.matches(clause):
            answers = map(tuple, rows[:, 1 : 1 + len(variables)].tolist())
            for terms, truth in zip(answers, truths.tolist(), strict=True):
                best[terms] = max(truth, best.get(terms, 0))
            # An answer is a Python dictionary, some ten times the size of a fact.
            self._engine.check_size(clause, 10 * len(best), 0, "answers")
        keys = {term: sort_key(program.terms[term]) for term in set().union(*best)}
        ranked = sorted(best, key=lambda terms: (-best[terms], *map(keys.get, terms)))
        return [self._answer(variables, terms, best[terms]) for terms in ranked]

    @cached_property
    def violations(self) -> list[Violation]:
        """Each way in which a constraint is broken, in the order of the constraints."""
        constraints = (clause for clause in self._program.clauses if clause.is_constraint)
        return [violation for clause in constraints for violation in self._violations(clause)]

    @cached_property
    def triple_truth(self) -> Tensor:
        """``[T]`` float64: the truth of each of ``triples``."""
        import torch

        program, truths = self._program, np.ones(len(self._triples))
        new_entities = self.entities[len(program.kg.entities) :]
        terms = np.array([*range(len(program.kg.entities)), *map(program.terms.add, new_entities)])
        numbers = np.array([program.predicates.get((name, 2), -1) for name in self.relations])
        if len(truths):
            heads, relations, tails = self._triples.T
            facts = program.store.find(
                np.stack([numbers[relations], terms[heads], terms[tails]], 1)
            )
            truths[facts != END] = program.store.truth[facts[facts != END]]
        return torch.from_numpy(truths)

    def _violations(self, clause: Clause) -> list[Violation]:
        program, store = self._program, self._program.store
        variables, found = variables_of(clause.head), []
        for fact in store.facts_of(program.number(clause.head.signature)).tolist():
            terms = tuple(store.terms(fact, len(variables)).tolist())
            answer = self._answer(variables, terms, float(store.truth[fact]))
            violation = Violation(clause.written, answer, answer.truth, Proof(program, fact))
            found.append((terms, violation))
        return [violation for _, violation in sorted(found, key=lambda pair: pair[0])]

    def _answer(self, variables: list[Variable], terms: tuple[int, ...], truth: float) -> Answer:
        answer = Answer()
        for variable, term in zip(variables, terms, strict=True):
            value = self._program.terms[term]
            answer[variable.name] = value if isinstance(value, str) else value_of(value)
        answer.truth = truth
        return answer

    def _resolve(self, question: Rule) -> Rule:
        """A name that nobody knows is a slip in a question, where "no" would mislead."""
        scope = self._program.scope
        resolved = scope.rule(question)
        for part in resolved.body:
            if self._strict and isinstance(part, Atom):
                scope.check_predicate(part)
        for doubt in scope.doubts(resolved):
            raise InputError(doubt)
        return resolved

    def _find(self, subject: Value, predicate: str, objects: tuple[Value, ...]) -> int:
        program = self._program
        (atom,) = self._resolve(Rule(None, (_atom(subject, predicate, objects),))).atoms()
        number, terms = program.pattern(atom)
        if len(terms) >= program.store.width:
            return END
        return int(program.store.find(np.array([[number, *terms]]))[0])


def _atom(subject: Value, predicate: str, objects: tuple[Value, ...]) -> Atom:
    terms = []
    for value in (subject, *objects):
        if not isinstance(value, str | Literal | Real):
            raise InputError(f"Expected a name, a number or a Literal, but got {value!r}.")
        plain = value.item() if isinstance(value, np.generic) else value
        terms.append(plain if isinstance(plain, str | Literal) else Literal.of(plain))
    return Atom(predicate, tuple(terms))
