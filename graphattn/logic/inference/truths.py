"""How true each of a store's facts is.

The engine leaves each fact with the product along its best proof. That is 1 only for a certain
fact, so all the others are grounded and weighed again, under the semiring that was asked for.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import Program
from graphattn.logic.engine.kernels import END
from graphattn.logic.evaluation.rounds import Engine
from graphattn.logic.language.syntax import ANY, Atom
from graphattn.logic.probability import options
from graphattn.logic.probability.cone import cone_of, depend_on
from graphattn.logic.probability.grounder import FIRST_FACT, Grounder, instances
from graphattn.logic.probability.marginals import marginals

Weighed = tuple[np.ndarray, np.ndarray]  # Truths, and which of them are approximate.


class Truths:
    """Derives a program's facts, and weighs them."""

    def __init__(self, program: Program, semiring: str, k: int | None, max_size: int) -> None:
        self.program, self.max_size = program, max_size
        self._options = semiring, k, max_size
        self._semiring, self._k = semiring, options.checked_k(semiring, k)
        if program.rules._evidence and semiring not in options.PROBABILISTIC:
            raise options.no_evidence(semiring)
        self._queried: list[tuple[Atom, int]] = []
        self._grounder: Grounder | None = None  # While it is None, the store's truths stand.
        self._values, self._approximate = np.empty(0), np.empty(0, bool)

    def anew(self) -> "Truths":
        """The same rules on the same graph, before anything has been derived."""
        return Truths(Program(self.program.rules, self.program.kg), *self._options)

    def engine(self) -> Engine:
        return Engine(self.program, self.max_size, weakest=self._semiring == "max-min")

    def derive(self, clauses: Sequence[Clause], demanded: Sequence[Clause] | None = None) -> None:
        """Run the clauses, or a rewriting of them that finds all proofs of some of their facts."""
        program, store, engine = self.program, self.program.store, self.engine()
        engine.run(clauses if demanded is None else demanded)
        first = len(program.ran)
        self._queried = list(instances(program, engine, program.rules._queries))
        observed = list(instances(program, engine, program.rules._evidence))
        best = store.truth[: store.size]
        uncertain = np.flatnonzero((best > 0) & (best < 1))
        if self._semiring in ("max-product", "max-min") or not (len(uncertain) or observed):
            return
        if demanded is not None:
            clauses = [replace(clause, guard=clause.head) for clause in clauses]
        self._grounder = grounder = Grounder(program)
        grounder.add([*clauses, *program.ran[first:]], engine)
        self._evidence = grounder.evidence(observed)
        values, self._approximate = best.clip(0), np.zeros(len(best), bool)
        urgent = np.isin(uncertain, [fact for _, fact in self._queried])
        values[uncertain], self._approximate[uncertain] = self._weigh(grounder, uncertain, urgent)
        # A conclusion keeps its number even if some of its causes were not saved with it.
        repeated = grounder.is_repeated
        np.maximum.at(values, grounder.weak[repeated], program.weak["probability"][repeated])
        self._values = values

    def _weigh(self, grounder: Grounder, facts: np.ndarray, urgent: np.ndarray) -> Weighed:
        (ground, probabilities), roots = grounder.weighted(), FIRST_FACT + facts
        values, approximate = marginals(
            ground, probabilities, roots, self._evidence, urgent, semiring=self._semiring, k=self._k
        )
        if len(
            estimated := grounder.weak[self.program.weak["approximate"] & ~grounder.is_repeated]
        ):
            approximate |= depend_on(ground, cone_of(ground, roots), FIRST_FACT + estimated)[roots]
        # Where no two things exclude each other, any proof is a lower bound. The engine's best
        # proof never underflows to 0.
        is_bound = not (len(self._evidence) or (ground.parts < 0).any())
        is_bound &= np.diff(ground.first_outcome).max(initial=0) <= 2
        return np.maximum(values, self.program.store.truth[facts] * is_bound), approximate

    def of(self, facts: np.ndarray) -> Weighed:
        """For facts that the store has now. One that a table has dropped has the truth 0."""
        values, approximate = self.program.store.truth[facts].clip(0), np.zeros(len(facts), bool)
        known = facts < len(self._values)
        values[known] = self._values[facts[known]]
        approximate[known] = self._approximate[facts[known]]
        return values, approximate

    def of_one(self, fact: int) -> tuple[float, bool]:
        """Also for END, and for a record that a better proof has replaced."""
        store = self.program.store
        if fact == END:
            return 0.0, False
        facts = np.array([fact])
        if store.truth[fact] < 0:
            facts = store.find(store.predicate(fact), store.terms(facts, store.width - 1))
        values, approximate = self.of(facts)
        return float(values[0]), bool(approximate[0])

    def of_answers(self, clauses: Sequence[Clause], facts: np.ndarray) -> Weighed:
        """For the facts that a query's clauses have derived since all the others were weighed."""
        store, atoms = self.program.store, [atom for clause in clauses for atom in clause.atoms]
        values, approximate = self.of(facts)
        if self._grounder is None or not (weak := values < 1).any():
            return values, approximate
        if len(clauses) == len(atoms) == 1 and not (atoms[0].negated or ANY in atoms[0].terms):
            # Each answer is one fact, which has been weighed already.
            return self.of(np.array([store.premises(fact)[0] for fact in facts.tolist()]))
        grounder = self._grounder.copy()
        grounder.add(clauses, self.engine())
        values[weak], approximate[weak] = self._weigh(grounder, facts[weak], weak[weak])
        return values, approximate

    def possible(self, facts: np.ndarray) -> np.ndarray:
        """Without those that have a proof, but are known to hold in no world."""
        values, approximate = self.of(facts)
        return facts[(values > 0) | approximate]

    def reaching(self, facts: np.ndarray, min_truth: float) -> np.ndarray:
        if self._grounder is None and not min_truth:
            return facts
        return facts[self.of(facts)[0] >= max(min_truth, math.ulp(0))]

    def derivations(self, facts: np.ndarray) -> np.ndarray:
        """For each weak fact, the ``derivation`` of a rule that concludes it, or else 0."""
        if self._grounder is not None:
            return self._grounder.derivations[facts]
        numbers, which = np.unique(self.program.store.rules(facts), return_inverse=True)
        clauses = (None if n == END else self.program.ran[n] for n in numbers)
        return np.array([self.program.derivation(c) if c else 0 for c in clauses], int)[which]

    @property
    def num_approximate(self) -> int:
        return int(self._approximate.sum())

    def queried(self) -> Iterator[tuple[str, float, bool]]:
        """Each atom of the ``query/1`` directives, its truth, and whether that is approximate."""
        for atom, fact in self._queried:
            truth, approximate = self.of_one(fact)
            shown = self.program.show_compactly(atom)
            yield shown, 1 - truth if atom.negated else truth, approximate


def shown_truth(truth: float, approximate: bool) -> str:
    """Nothing for a certainty, and never a rounded 1 for less."""
    digits = f"{truth:.4g}" if f"{truth:.4g}" != "1" or truth == 1 else repr(truth)
    if approximate:
        return f"truth {digits}, approximate"
    return "" if truth == 1 else f"truth {digits}"
