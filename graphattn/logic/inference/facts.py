"""A graph together with what follows from it, and the reasons."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.binding.terms import sort_key, value_of
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Clause, Program
from graphattn.logic.engine.rounds import Engine
from graphattn.logic.engine.store import Store
from graphattn.logic.inference.export import grown_graph
from graphattn.logic.inference.proofs import Proof
from graphattn.logic.language.parser import parse_query
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.syntax import Atom, Comparison, Rule, Variable, variables_of
from graphattn.logic.rules import MAX_SIZE, Rules

if TYPE_CHECKING:
    from torch import Tensor

Value = str | int | float | Literal
_MAX_ANSWERS = 5_000_000


class Answer(dict[str, Value]):
    """A value for each variable: a full name, a number, or another ``Literal``."""

    def __init__(
        self, terms: dict[Variable, int], program: Program, truth: float, facts: list[int]
    ) -> None:
        super().__init__(_values(terms, program))
        self._terms = terms
        self.truth = truth
        self._program = program
        self._facts = facts

    @property
    def proofs(self) -> list[Proof]:
        """One for each atom of the query that is not negated."""
        return [Proof(self._program, fact) for fact in self._facts]

    def __str__(self) -> str:
        """As in ``X = ann, A = 7  [truth 0.9]``."""
        program = self._program
        parts = (program.show(Comparison(v, "=", program.terms[t])) for v, t in self._terms.items())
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

    def __repr__(self) -> str:
        return f"<Violation of `{self.constraint}` by {self.witnesses}>"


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
        if not (isinstance(min_truth, Real) and 0 <= min_truth <= 1):
            raise InputError(f"min_truth is {min_truth!r}, but a truth value is between 0 and 1.")
        program = Program(rules, kg)
        self._program: Program = program
        self._strict: bool = strict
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
        before = len(source.triple_array) + len(source.attribute_array)
        return len(self.triple_array) + len(self.attribute_array) - before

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
        question = Rule(None, parse_query(text, program.rules.prefixes))
        check_safety(question)
        *helpers, clause = program.compile(question, self._resolve(question))
        engine = Engine(program, MAX_SIZE)
        for helper in helpers:
            engine.derive(helper)
        variables = variables_of(*question.body)
        found = Store(max(program.store.width - 1, len(variables)))  # Keeps each one's best proof.
        for rows, truths in engine.matches(clause):
            found.add(rows, truths, None)
            if found.size > _MAX_ANSWERS:
                raise InputError(f"The query has over {_MAX_ANSWERS:,} answers. Narrow it.")

        ids = found.facts_of(program.number(clause.head.signature))
        terms, truths = found.terms(ids, len(variables)).tolist(), found.truth[ids].tolist()
        keys = {term: sort_key(program.terms[term]) for term in set().union(*terms)}
        positive = [not atom.negated for atom in clause.atoms]
        return [
            Answer(
                dict(zip(variables, terms[i], strict=True)),
                program,
                truths[i],
                list(compress(found.premises(ids[i]), positive)),
            )
            for i in sorted(range(len(ids)), key=lambda i: (-truths[i], *map(keys.get, terms[i])))
        ]

    @cached_property
    def violations(self) -> list[Violation]:
        """Each way in which a constraint is broken, in the order of the constraints."""
        constraints = (clause for clause in self._program.clauses if clause.is_constraint)
        return [violation for clause in constraints for violation in self._violations(clause)]

    @cached_property
    def triple_truth(self) -> Tensor:
        """``[T]`` float64: the truth of each of ``triples``."""
        import torch

        program, truths = self._program, np.ones(len(self.triple_array))
        new_entities = self.entities[len(program.kg.entities) :]
        terms = np.array([*range(len(program.kg.entities)), *map(program.terms.add, new_entities)])
        numbers = np.array([program.predicates.get((name, 2), -1) for name in self.relations])
        if len(truths):
            facts = program.store.find(
                numbers[self.triple_array[:, 1]], terms[self.triple_array[:, ::2]]
            )
            truths[facts != END] = program.store.truth[facts[facts != END]]
        return torch.from_numpy(truths)

    def _violations(self, clause: Clause) -> Iterator[Violation]:
        program, variables = self._program, variables_of(*clause.written.body)
        facts = program.store.facts_of(program.number(clause.head.signature))
        witnesses = program.store.terms(facts, len(variables)).tolist()
        for terms, fact in sorted(zip(witnesses, facts.tolist(), strict=True)):
            proof = Proof(program, fact)
            values = _values(dict(zip(variables, terms, strict=True)), program)
            yield Violation(clause.written, values, proof.truth, proof)

    def _resolve(self, question: Rule) -> Rule:
        """A name that nobody knows is a slip in a question, where "no" would mislead."""
        slips, resolved = self._program.slips, self._program.scope.rule(question)
        for atom in resolved.atoms() if self._strict else ():
            slips.check_predicate(atom)
        if unknown := slips.unknown_entities(resolved):
            raise InputError(unknown[0])
        for doubt in (*slips.misfit_values(resolved), *slips.misreadings(question)):
            warnings.warn(doubt, stacklevel=3)
        return resolved

    def _find(self, subject: Value, predicate: str, objects: tuple[Value, ...]) -> int:
        program = self._program
        (atom,) = self._resolve(Rule(None, (_atom(subject, predicate, objects),))).atoms()
        number, terms = program.pattern(atom)
        if len(terms) >= program.store.width:
            return END
        return int(program.store.find(number, np.array([terms]))[0])


def _values(terms: Mapping[Variable, int], program: Program) -> dict[str, Value]:
    values = {variable.name: program.terms[term] for variable, term in terms.items()}
    return {name: v if isinstance(v, str) else value_of(v) for name, v in values.items()}


def _atom(subject: Value, predicate: str, objects: tuple[Value, ...]) -> Atom:
    terms = []
    for value in (subject, *objects):
        if not isinstance(value, str | Literal | Real):
            raise InputError(f"Expected a name, a number or a Literal, but got {value!r}.")
        terms.append(value if isinstance(value, str | Literal) else Literal.of(value))
    return Atom(predicate, tuple(terms))
