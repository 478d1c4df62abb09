"""A graph together with what follows from it, and the reasons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from graphattn.logic.rules import MAX_SIZE, Rules
from graphattn.logic.safety import check_safety
from graphattn.logic.syntax import HIDDEN, Atom, Comparison, Rule, Variable, variables_of
from graphattn.logic.terms import sort_key, value_of

if TYPE_CHECKING:
    from torch import Tensor

Value = str | int | float | Literal
_MAX_ANSWERS = 5_000_000


class Answer(dict[str, Value]):
    """A value for each variable: a full name, a number, or another ``Literal``."""

    def __init__(
        self, values: dict[str, Value], program: Program, truth: float, facts: list[int]
    ) -> None:
        super().__init__(values)
        self.truth = truth
        self._program = program
        self._facts = facts

    @property
    def proofs(self) -> list[Proof]:
        """One for each atom of the query that is not negated."""
        return [Proof(self._program, fact) for fact in self._facts]

    def __str__(self) -> str:
        """As in ``X = ann, A = 7  [truth 0.9]``."""
        terms = {
            name: v if isinstance(v, str | Literal) else Literal.of(v) for name, v in self.items()
        }
        parts = (self._program.show(Comparison(Variable(name), "=", terms[name])) for name in self)
        return (", ".join(parts) or "yes") + (
            "" if self.truth == 1 else f"  [truth {self.truth:.4g}]"
        )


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
        self._strict = strict
        if strict:
            program.check()
        Engine(program, max_size).saturate(
            {n: clause.resolved.weight for n, clause in enumerate(program.clauses)}
        )
        super().__init__(**grown_graph(program, min_truth))

    @property
    def num_derived(self) -> int:
        """How many triples and attributes the rules have added to the graph."""
        source = self._program.kg
        before = len(source._triples) + len(source._attributes)
        return len(self._triples) + len(self._attributes) - before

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

        Each is a dictionary with ``truth`` and ``proofs``. With no variables, ``[{}]`` means yes.
        """
        program = self._program
        body = parse_query(text, program.rules.prefixes)
        variables = variables_of(*body)
        check_safety(Rule(None, body))
        resolved = self._resolve(Rule(Atom(f"{HIDDEN}query", tuple(variables)), body))
        *helpers, clause = program.compile(Rule(None, body), resolved)
        engine = Engine(program, MAX_SIZE)
        for helper in helpers:
            engine.derive(helper)
        positive = [
            i - len(clause.atoms) for i, atom in enumerate(clause.atoms) if not atom.negated
        ]
        best: dict[tuple[int, ...], tuple[float, list[int]]] = {}
        for rows, truths in engine.matches(clause):
            answers = map(tuple, rows[:, 1 : 1 + len(variables)].tolist())
            reasons = zip(truths.tolist(), rows[:, positive].tolist(), strict=True)
            for terms, reason in zip(answers, reasons, strict=True):
                if terms not in best or reason[0] > best[terms][0]:
                    best[terms] = reason
            if len(best) > _MAX_ANSWERS:
                raise InputError(f"The query has over {_MAX_ANSWERS:,} answers. Narrow it.")
        keys = {term: sort_key(program.terms[term]) for term in set().union(*best)}
        ranked = sorted(best, key=lambda terms: (-best[terms][0], *map(keys.get, terms)))
        return [Answer(self._values(variables, terms), program, *best[terms]) for terms in ranked]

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
            facts = program.store.find(numbers[self._triples[:, 1]], terms[self._triples[:, ::2]])
            truths[facts != END] = program.store.truth[facts[facts != END]]
        return torch.from_numpy(truths)

    def _violations(self, clause: Clause) -> Iterator[Violation]:
        program, variables = self._program, variables_of(clause.head)
        facts = program.store.facts_of(program.number(clause.head.signature))
        witnesses = program.store.terms(facts, len(variables)).tolist()
        for terms, fact in sorted(zip(witnesses, facts.tolist(), strict=True)):
            proof = Proof(program, fact)
            yield Violation(clause.written, self._values(variables, terms), proof.truth, proof)

    def _values(self, variables: list[Variable], terms: Sequence[int]) -> dict[str, Value]:
        values = (self._program.terms[term] for term in terms)
        return {
            variable.name: value if isinstance(value, str) else value_of(value)
            for variable, value in zip(variables, values, strict=True)
        }

    def _resolve(self, question: Rule) -> Rule:
        """A name that nobody knows is a slip in a question, where "no" would mislead."""
        scope = self._program.scope
        resolved = scope.rule(question)
        for part in resolved.body:
            if self._strict and isinstance(part, Atom):
                scope.check_predicate(part)
        if doubts := scope.doubts(resolved):
            raise InputError(doubts[0])
        return resolved

    def _find(self, subject: Value, predicate: str, objects: tuple[Value, ...]) -> int:
        program = self._program
        (atom,) = self._resolve(Rule(None, (_atom(subject, predicate, objects),))).atoms()
        number, terms = program.pattern(atom)
        if len(terms) >= program.store.width:
            return END
        return int(program.store.find(number, np.array([terms]))[0])


def _atom(subject: Value, predicate: str, objects: tuple[Value, ...]) -> Atom:
    terms = []
    for value in (subject, *objects):
        if not isinstance(value, str | Literal | Real):
            raise InputError(f"Expected a name, a number or a Literal, but got {value!r}.")
        plain = value.item() if isinstance(value, np.generic) else value
        terms.append(plain if isinstance(plain, str | Literal) else Literal.of(plain))
    return Atom(predicate, tuple(terms))
