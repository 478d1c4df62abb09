"""A graph together with what follows from it, and the reasons."""

from __future__ import annotations

from functools import cached_property
from numbers import Real

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.binding.program import Program
from graphattn.logic.engine.kernels import END
from graphattn.logic.inference.export import grown_graph
from graphattn.logic.inference.on_demand import answers_on_demand
from graphattn.logic.inference.proofs import Proof
from graphattn.logic.inference.questions import Answer, Question, Value, Violation, violations
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.parser import parse_query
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

    def __init__(self, truths: Truths, min_truth: float, strict: bool) -> None:
        self._truths: Truths = truths
        self._program: Program = truths.program
        self._strict: bool = strict
        self._min_truth: float = min_truth
        arguments, self._num_given = grown_graph(truths, min_truth)
        super().__init__(**arguments)

    @property
    def num_derived(self) -> int:
        """How many triples and attributes the rules have added to the graph."""
        return len(self.triple_array) + len(self.attribute_array) - self._num_given

    def truth(self, subject: Value, predicate: str | None = None, *objects: Value) -> float:
        """As in ``truth("ann", "parent", "bo")``, ``truth("ann", "orphan")``, ``truth("rain")``."""
        return self._find(subject, predicate, objects).truth

    def is_approximate(self, subject: Value, predicate: str | None = None, *objects: Value) -> bool:
        """Whether a fact's ``truth`` is an estimate, or with ``"top-k"`` a lower bound."""
        return self._find(subject, predicate, objects).approximate

    def interval(
        self, subject: Value, predicate: str | None = None, *objects: Value
    ) -> tuple[float, float]:
        """It holds the probability in 95% of cases. Both ends are ``truth`` where that is exact."""
        return self._find(subject, predicate, objects).interval

    @property
    def num_approximate(self) -> int:
        """How many facts are approximate."""
        return self._truths.num_approximate

    @cached_property
    def probabilities(self) -> dict[str, float]:
        """For the ``query/1`` directives: each ground atom, as ProbLog prints it, and its truth."""
        return {atom: weighed.truth for atom, weighed in self._truths.queried()}

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The ``interval`` for each of ``probabilities`` that is approximate."""
        return {atom: each[1:] for atom, each in self._truths.queried() if each.approximate}

    @property
    def approximate(self) -> list[str]:
        """Those of ``probabilities`` that are approximate."""
        return list(self.intervals)

    def proof(self, subject: Value, predicate: str | None = None, *objects: Value) -> Proof:
        """The best proof of a fact. One that does not hold raises an ``InputError``."""
        proof = self._find(subject, predicate, objects)
        if proof._id == END:
            atom = self._program.show(_atom(subject, predicate, objects))
            raise InputError(f"{atom} has no proof: it is not given, and no rule derives it.")
        return proof

    def query(self, text: str) -> list[Answer]:
        """The answers to conditions such as ``"ancestor(ann, X), \\\\+ male(X)"``, truest first.

        Each is a dictionary with ``truth`` and ``proofs``. With no variables, ``[{}]`` means yes.
        """
        body = parse_query(text, self._program.rules.prefixes)
        question = Question(self._program, body, strict=self._strict)
        if question.demands:  # Nobody may have called for its facts yet.
            return answers_on_demand(self._truths.anew(), body, strict=False)
        return question.answers(self._truths, question.helpers)

    @cached_property
    def violations(self) -> list[Violation]:
        """Each way in which a constraint is broken, in the order of the constraints."""
        return violations(self._truths)

    def only_derived(self) -> KnowledgeGraph:
        """The statements that the rules have added, without those of the source graph."""
        return KnowledgeGraph(**grown_graph(self._truths, self._min_truth, given=False)[0])

    def _find(self, subject: Value, predicate: str | None, objects: tuple[Value, ...]) -> Proof:
        program = self._program
        body = (_atom(subject, predicate, objects),)
        question = Question(program, body, strict=self._strict)
        if not question.clauses[0].atoms:
            raise InputError(
                f"{predicate or subject!r} is a built-in, which has no facts. Use query()."
            )
        number, terms = program.pattern(question.clauses[0].atoms[0])
        facts = self._truths.possible(matching(program, number, terms))
        if question.demands and not len(facts):  # Nobody may have called for it yet.
            for answer in answers_on_demand(self._truths.anew(), body, strict=False):
                return answer.proofs[0]
        return Proof(self._truths, int(facts[0]) if len(facts) else END)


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
