"""A graph together with what follows from it, and the reasons."""

from __future__ import annotations

import warnings
from functools import cached_property
from numbers import Real

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import WeakRecursionError
from graphattn.logic.inference.export import exported_truths, given_rows, grown_graph, row_truths
from graphattn.logic.inference.proofs import Proof
from graphattn.logic.inference.questions import Answer, Question, Value, Violation, violations
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.rule_set import MAX_SIZE, RuleSet
from graphattn.logic.language.syntax import Atom
from graphattn.logic.probability.grounder import matching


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
        self,
        rules: RuleSet,
        kg: KnowledgeGraph,
        *,
        semiring: str,
        k: int | None,
        min_truth: float,
        strict: bool,
        max_size: int,
    ) -> None:
        if not (isinstance(min_truth, Real) and 0 <= min_truth <= 1):
            raise InputError(f"min_truth is {min_truth!r}, but a truth value is between 0 and 1.")
        self._truths: Truths = Truths(Program(rules, kg), semiring, k)
        self._strict: bool = strict
        self._min_truth: float = min_truth
        if strict:
            self._program.check()
        try:
            self._derive(max_size)
        except WeakRecursionError:
            if not (min_truth and rules.is_monotonic):
                raise
            self._truths = Truths(Program(rules, kg), semiring, k, floor=min_truth)
        if self._truths.floor:
            self._derive(max_size)
            warnings.warn(
                f"These rules have too many proofs, so those below min_truth={min_truth} were left "
                "out, and each fact has the truth of its best proof.",
                stacklevel=3,
            )
        super().__init__(**grown_graph(self._truths, min_truth))

    def _derive(self, max_size: int) -> None:
        clauses = list(self._program.clauses)
        weights = {number: clause.resolved.weight for number, clause in enumerate(clauses)}
        self._truths.engine(max_size).saturate(weights)
        self._truths.weigh(clauses, max_size)

    @property
    def _program(self) -> Program:
        return self._truths.program

    @property
    def num_derived(self) -> int:
        """How many triples and attributes the rules have added to the graph."""
        before = sum(map(len, given_rows(self._truths, self._min_truth)))
        return len(self.triple_array) + len(self.attribute_array) - before

    def truth(self, subject: Value, predicate: str | None = None, *objects: Value) -> float:
        """As in ``truth("ann", "parent", "bo")``, ``truth("ann", "orphan")``, ``truth("rain")``."""
        return self._truths.of_one(self._find(subject, predicate, objects))[0]

    def is_approximate(self, subject: Value, predicate: str | None = None, *objects: Value) -> bool:
        """Whether a fact's ``truth`` comes from its best proofs, and is not its probability."""
        return self._truths.of_one(self._find(subject, predicate, objects))[1]

    @property
    def num_approximate(self) -> int:
        """How many facts have only the value of their best proofs."""
        return self._truths.num_approximate

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """For the ``query/1`` directives: each ground atom, as ProbLog prints it, and its truth."""
        return {atom: truth for atom, truth, _ in self._truths.queried()}

    @cached_property
    def approximate(self) -> list[str]:
        """Those of ``probabilities`` that have only the value of their best proofs."""
        return [atom for atom, _, approximate in self._truths.queried() if approximate]

    def proof(self, subject: Value, predicate: str | None = None, *objects: Value) -> Proof:
        """The best proof of a fact. One that does not hold raises an ``InputError``."""
        fact = self._find(subject, predicate, objects)
        if fact == END:
            atom = self._program.show(_atom(subject, predicate, objects))
            why = "none reaches min_truth" if self._truths.floor else "no rule derives it"
            raise InputError(f"{atom} has no proof: it is not given, and {why}.")
        return Proof(self._truths, fact)

    def query(self, text: str) -> list[Answer]:
        """The answers to conditions such as ``"ancestor(ann, X), \\\\+ male(X)"``, truest first.

        Each is a dictionary with ``truth`` and ``proofs``. With no variables, ``[{}]`` means yes.
        """
        question = Question.parse(self._program, text, strict=self._strict)
        engine = self._truths.engine(MAX_SIZE)
        engine.run(question.helpers)
        return question.answers(engine, self._truths)

    @cached_property
    def violations(self) -> list[Violation]:
        """Each way in which a constraint is broken, in the order of the constraints."""
        return violations(self._truths)

    def only_derived(self) -> KnowledgeGraph:
        """The statements that the rules have added, without those of the source graph."""
        graph = KnowledgeGraph(**grown_graph(self._truths, self._min_truth, given=False))
        graph._row_truths = exported_truths(row_truths(self._truths, graph), self._min_truth)
        return graph

    @cached_property
    def _row_truths(self) -> np.ndarray | None:  # type: ignore[override]
        return exported_truths(row_truths(self._truths, self), self._min_truth)

    def _find(self, subject: Value, predicate: str | None, objects: tuple[Value, ...]) -> int:
        program = self._program
        question = Question(program, (_atom(subject, predicate, objects),), strict=self._strict)
        if not question.clauses[0].atoms:
            raise InputError(
                f"{predicate or subject!r} is a built-in, which has no facts. Use query()."
            )
        number, terms = program.pattern(question.clauses[0].atoms[0])
        facts = self._truths.possible(matching(program, number, terms))
        return int(facts[0]) if len(facts) else END


def _atom(subject: Value, predicate: str | None, objects: tuple[Value, ...]) -> Atom:
    if predicate is None:
        if objects:
            raise InputError("A predicate's name is text, but got None.")
        return Atom(str(subject))
    terms = []
    for value in (subject, *objects):
        if not isinstance(value, str | Literal | Real):
            raise InputError(f"Expected a name, a number or a Literal, but got {value!r}.")
        terms.append(value if isinstance(value, str | Literal) else Literal.of(value))
    return Atom(predicate, tuple(terms))
