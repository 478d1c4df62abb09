"""How true each of a store's facts is.

The engine leaves each fact with the product along its best proof. That is 1 only for a certain
fact, so all the others are grounded and weighed again, under the semiring that was asked for.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import Program
from graphattn.logic.engine.kernels import END
from graphattn.logic.evaluation.rounds import Engine
from graphattn.logic.language.rule_set import MAX_SIZE
from graphattn.logic.language.syntax import ANY, Atom, variables_of
from graphattn.logic.probability import options
from graphattn.logic.probability.cone import cone_of, depend_on
from graphattn.logic.probability.ground_program import renamed
from graphattn.logic.probability.grounder import FIRST_FACT, Grounder, instances
from graphattn.logic.probability.marginals import marginals


class Weighed(NamedTuple):
    """A truth, and the ends of its interval. They are the truth itself where that is exact."""

    truth: float
    low: float
    high: float

    @property
    def approximate(self) -> bool:
        return self.low < self.high

    def negated(self) -> "Weighed":
        return Weighed(1 - self.truth, 1 - self.high, 1 - self.low)

    def ends(self) -> str:
        return " to ".join(f"{end:.3g}" if end < 0.99 else f"{end:.6g}" for end in self[1:])

    def __str__(self) -> str:
        """Nothing for a certainty, and never a rounded 1 for less."""
        digits = f"{self.truth:.4g}" if f"{self.truth:.4g}" != "1" else repr(self.truth)
        note = f", approximate: {self.ends()}" * self.approximate
        return f"truth {digits}{note}" * (self.low < 1)


class Truths:
    """Derives a program's facts, and weighs them with the share ``effort`` of the budget."""

    effort = 1.0

    def __init__(self, program: Program, semiring: str, k: int | None, max_size: int) -> None:
        self.program, self._max_size = program, max_size
        self._options = semiring, k, max_size
        self._semiring, self._k = semiring, options.checked_k(semiring, k, program.rules)
        self._queried: list[tuple[Atom, int]] = []
        self._grounder: Grounder | None = None  # While it is None, the store's truths stand.
        self._values = np.empty((3, 0))  # The fields of `Weighed`, for each fact.

    def anew(self) -> "Truths":
        """The same rules on the same graph, before anything has been derived."""
        return Truths(Program(self.program.rules, self.program.kg), *self._options)

    def engine(self, max_size: int = MAX_SIZE) -> Engine:
        return Engine(self.program, max_size, weakest=self._semiring == "max-min")

    def derive(self, clauses: Sequence[Clause], demanded: Sequence[Clause] | None = None) -> None:
        """Run the clauses, or a rewriting of them that finds all proofs of some of their facts."""
        program, store, engine = self.program, self.program.store, self.engine(self._max_size)
        engine.run(clauses if demanded is None else demanded)
        first = len(program.ran)
        self._queried = list(instances(program, engine, program.rules._queries))
        observed = list(instances(program, engine, program.rules._evidence))
        if self._semiring in ("max-product", "max-min") or (store.is_certain and not observed):
            return
        if demanded is not None:
            clauses = [replace(clause, guard=clause.head) for clause in clauses]
        self._grounder = grounder = Grounder(program)
        grounder.add([*clauses, *program.ran[first:]], engine)
        self._evidence = grounder.evidence(observed)
        best = store.truth[: store.size]
        values, urgent = np.tile(best.clip(0), (3, 1)), [fact for _, fact in self._queried]
        uncertain = np.flatnonzero((best > 0) & (best < 1))
        values[:, uncertain] = self._weigh(grounder, uncertain, np.isin(uncertain, urgent))
        # A conclusion keeps its number even if some of its causes were not saved with it.
        facts, before = grounder.weak[grounder.is_repeated], program.weak[grounder.is_repeated]
        is_lower = values[2, facts] < before["probability"]
        values[:, facts[is_lower]] = before["probability"][is_lower]
        self._values = values

    def _weigh(self, grounder: Grounder, facts: np.ndarray, urgent: np.ndarray) -> np.ndarray:
        ground, probabilities, place = grounder.weighted()
        roots, evidence = place[FIRST_FACT + facts], renamed(self._evidence, place)
        values = marginals(
            ground,
            probabilities,
            roots,
            evidence,
            urgent,
            semiring=self._semiring,
            k=self._k,
            effort=self.effort,
        )
        # An estimate in the graph has lost its interval, so that of what rests on it is unknown.
        estimated = grounder.weak[self.program.weak["approximate"] & ~grounder.is_repeated]
        if len(estimated):
            is_vague = depend_on(ground, cone_of(ground, roots), place[FIRST_FACT + estimated])
            values[1:, is_vague[roots]] = [[0], [1]]
        # Where no two things exclude each other, any proof is a lower bound. The engine's best
        # proof never underflows to 0.
        is_bound = not (len(evidence) or (ground.parts < 0).any())
        is_bound &= np.diff(ground.first_outcome).max(initial=0) <= 2
        return np.maximum(values, self.program.store.truth[facts] * is_bound)

    def of(self, facts: np.ndarray) -> np.ndarray:
        """``[3, facts]``, the fields of ``Weighed``. A fact that a table has dropped has 0."""
        values = np.tile(self.program.store.truth[facts].clip(0), (3, 1))
        known = facts < self._values.shape[1]
        values[:, known] = self._values[:, facts[known]]
        return values

    def of_one(self, fact: int) -> Weighed:
        """Also for END, and for a record that a better proof has replaced."""
        store, facts = self.program.store, np.array([fact])
        if fact == END:
            return Weighed(0.0, 0.0, 0.0)
        if store.truth[fact] < 0:
            facts = store.find_rows(store.rows(facts))
        return Weighed(*self.of(facts)[:, 0].tolist())

    def of_answers(self, clauses: Sequence[Clause], facts: np.ndarray) -> np.ndarray:
        """For the facts that a query's clauses have derived since all the others were weighed."""
        store, atoms = self.program.store, [atom for clause in clauses for atom in clause.atoms]
        values = self.of(facts)
        if self._grounder is None or not (weak := values[0] < 1).any():
            return values
        forgotten = {ANY, *variables_of(*atoms)} - {*clauses[-1].head.terms}
        is_one_atom = len(clauses) == len(atoms) == 1 and not atoms[0].negated
        if is_one_atom and forgotten.isdisjoint(atoms[0].terms):
            # Each answer is one fact, which has been weighed already.
            return self.of(np.array([store.premises(fact)[0] for fact in facts.tolist()]))
        grounder = self._grounder.copy()
        grounder.add(clauses, self.engine())
        values[:, weak] = self._weigh(grounder, facts[weak], weak[weak])
        return values

    def possible(self, facts: np.ndarray) -> np.ndarray:
        """Without those that have a proof, but are known to hold in no world."""
        return facts[self.of(facts)[2] > 0]

    def reaching(self, facts: np.ndarray, min_truth: float) -> np.ndarray:
        if self._grounder is None and not min_truth:
            return facts
        return facts[self.of(facts)[0] >= max(min_truth, math.ulp(0))]

    def derivations(self, facts: np.ndarray) -> np.ndarray:
        """For each weak fact, the ``derivation`` of a rule that concludes it, or else 0."""
        if self._grounder is not None:
            return self._grounder.derivations[facts]
        program, numbers = self.program, map(self.program.store.rule, facts.tolist())
        return np.array([0 if n is None else program.derivation(program.ran[n]) for n in numbers])

    @property
    def num_approximate(self) -> int:
        return int((self._values[1] < self._values[2]).sum())

    def queried(self) -> Iterator[tuple[str, Weighed]]:
        """Each atom of the ``query/1`` directives, with its truth."""
        for atom, fact in self._queried:
            weighed = self.of_one(fact)
            yield self.program.show_compactly(atom), weighed.negated() if atom.negated else weighed
