"""How true each of a store's facts is.

The engine leaves each fact with the product along its best proof. That is 1 only for a certain
fact, so all the others are grounded and weighed again, under the semiring that was asked for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from graphattn.logic.engine.clauses import Clause
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.plan import plan
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import Engine, SizeError
from graphattn.logic.engine.store import Store
from graphattn.logic.language.syntax import Atom
from graphattn.logic.probability import options
from graphattn.logic.probability.cone import cone_of, depend_on
from graphattn.logic.probability.ground import TRUE, Ground, ranges, starts
from graphattn.logic.probability.grounder import FIRST_FACT, Grounder, instances
from graphattn.logic.probability.solve import solve

_MAX_GROUND_RULES = 2_000_000
_MAX_OVERRUNS = 3  # After so many recursions have proved too large, no more are grounded.

Weighed = tuple[np.ndarray, np.ndarray]  # Truths, and which of them are approximate.


class Truths:
    """With ``on_demand``, the store has only some of the facts, but all proofs of those.

    With a ``floor``, it lacks the proofs that are weaker, and each fact keeps that of its best.
    """

    def __init__(
        self,
        program: Program,
        semiring: str,
        k: int | None,
        *,
        on_demand: bool = False,
        floor: float = 0,
    ) -> None:
        self.program, self._on_demand, self.floor = program, on_demand, floor
        self._semiring, self._k = semiring, options.checked_k(semiring, k)
        if program.rules._evidence and semiring not in options.PROBABILISTIC:
            raise options.no_evidence(semiring)
        self._queried: list[tuple[Atom, int]] = []
        self._grounder: Grounder | None = None  # While it is None, the store's truths stand.
        self._values, self._approximate = np.empty(0), np.empty(0, bool)
        self._incomplete = [np.arange(0)]
        self._overruns = 0

    def engine(self, max_size: int) -> Engine:
        return Engine(self.program, max_size, weakest=self._semiring == "max-min", floor=self.floor)

    def weigh(self, clauses: Sequence[Clause], max_size: int) -> None:
        """Call it once the engine has run these clauses."""
        program, store, engine = self.program, self.program.store, self.engine(max_size)
        first = len(program.clauses)
        self._queried = list(instances(program, engine, program.rules._queries))
        observed = list(instances(program, engine, program.rules._evidence))
        if self._semiring in ("max-product", "max-min"):
            return
        best = store.truth[: store.size]
        uncertain = np.flatnonzero((best > 0) & (best < 1))
        if self.floor:
            self._values, self._approximate = best.clip(0), (best > 0) & (best < 1)
        if self.floor or not (len(uncertain) or observed):
            return
        may_give_up = self._semiring in options.PROBABILISTIC
        self._max_size = min(max_size, _MAX_GROUND_RULES) if may_give_up else max_size
        self._grounder = Grounder(program)
        self._ground([*clauses, *program.clauses[first:]])
        self._evidence = self._grounder.evidence(observed)
        self._values, self._approximate = best.clip(0), np.zeros(len(best), bool)
        urgent = np.isin(uncertain, [fact for _, fact in self._queried])
        self._values[uncertain], self._approximate[uncertain] = self._solve(
            self._grounder.ground(), FIRST_FACT + uncertain, best[uncertain], urgent
        )

    def _ground(self, clauses: Sequence[Clause]) -> None:
        grounder, engine = self._grounder, self.engine(self._max_size)
        assert grounder is not None
        for numbers in self.program.dependencies(clauses).strata():
            stratum = [clauses[number] for number in numbers]
            if self._on_demand:
                stratum = [replace(clause, guard=clause.head) for clause in stratum]
            if self._overruns < _MAX_OVERRUNS:
                try:
                    grounder.add(stratum, engine)
                    continue
                except SizeError:
                    if self._semiring == "noisy-or":
                        raise
                    self._overruns += 1
            patterns = {(c.head.signature, c.head.terms): c.head for c in stratum}
            self._incomplete += map(grounder.uncertain, patterns.values())

    def _solve(
        self, ground: Ground, roots: np.ndarray, best: np.ndarray, urgent: np.ndarray
    ) -> Weighed:
        """``best`` has the truth of each root's best proof."""
        rules, grounder = self.program.rules, self._grounder
        assert grounder is not None
        leaves = np.concatenate([[1, 0], [rule.weight for rule in rules], grounder.constants])
        values, exact = solve(
            *(ground, leaves, roots, self._semiring, self._k),
            evidence=self._evidence,
            incomplete=FIRST_FACT + np.concatenate(self._incomplete),
            urgent=urgent,
        )
        if len(given := np.concatenate(grounder.approximate)):
            exact &= ~depend_on(ground, cone_of(ground, roots), FIRST_FACT + given)[roots]
        # Where no two things exclude each other, any proof is a lower bound. This one never
        # underflows to 0.
        is_bound = not (len(self._evidence) or (ground.parts < 0).any())
        is_bound &= np.diff(ground.first_outcome).max(initial=0) <= 2
        return np.where(np.isnan(values), best, np.maximum(values, best * is_bound)), ~exact

    def of(self, facts: np.ndarray) -> Weighed:
        """For facts that the store has now. One that a table has dropped has the truth 0."""
        values, approximate = self.program.store.truth[facts].clip(0), np.zeros(len(facts), bool)
        if len(self._values):
            known = facts < len(self._values)
            values[known] = self._values[facts[known]]
            approximate[known] = self._approximate[facts[known]]
        return values, approximate

    def of_one(self, fact: int) -> tuple[float, bool]:
        """Also for END, and for a record that a better proof has replaced."""
        store = self.program.store
        if fact == END:
            return 0.0, self.floor > 0
        facts = np.array([fact])
        if store.truth[fact] < 0:
            facts = store.find(store.predicate(fact), store.terms(facts, store.width - 1))
        values, approximate = self.of(facts)
        return float(values[0]), bool(approximate[0])

    def possible(self, facts: np.ndarray, min_truth: float = 0.0) -> np.ndarray:
        """Without those that have a proof, but hold in no world, or are less true than that."""
        if self._grounder is None and not min_truth:
            return facts
        values, approximate = self.of(facts)
        return facts[((values > 0) | approximate) & (values >= min_truth)]

    @property
    def num_approximate(self) -> int:
        return int(self._approximate.sum())

    def queried(self) -> Iterator[tuple[str, float, bool]]:
        """Each atom of the ``query/1`` directives, its truth, and whether that is approximate."""
        for atom, fact in self._queried:
            truth, approximate = self.of_one(fact)
            yield (
                self.program.show_compactly(atom),
                1 - truth if atom.negated else truth,
                approximate,
            )

    def of_answers(
        self, helpers: Sequence[Clause], clauses: Sequence[Clause], found: Store, ids: np.ndarray
    ) -> Weighed:
        """For the answers ``ids`` of a query, which ``found`` has with their best proofs."""
        values, approximate = found.truth[ids], np.zeros(len(ids), bool)
        grounder = self._grounder
        if self.floor:  # What a query denies may have a proof below the floor.
            denies = any(why for clause in clauses for _, why in clause.reads())
            return values, denies | ((values < 1) & self._approximate.any())
        if grounder is None or (values == 1).all():
            return values, approximate
        try:
            heads, lengths, parts = self._answer_rules(clauses, found)
        except SizeError:
            if self._semiring == "noisy-or":
                raise
            return values, values < 1
        heads = ids.searchsorted(heads)
        counts, first_part = np.bincount(heads, minlength=len(ids)), starts(lengths)[:-1]
        # Most answers are one fact, which has been weighed already.
        single = np.flatnonzero((counts[heads] == 1) & (lengths == 1))
        single = single[parts[first_part[single]] >= FIRST_FACT]
        open_ = values < 1
        open_[heads[single]] = False
        facts = parts[first_part[single]] - FIRST_FACT
        values[heads[single]], approximate[heads[single]] = self.of(facts)
        if open_.any():
            mark = grounder.mark()
            self._ground(() if self._on_demand else helpers)  # Else `weigh` has had them.
            ground = grounder.ground()
            grounder.roll_back(mark)
            order = np.argsort(heads, kind="stable")
            roots = ground.num_nodes + np.flatnonzero(open_)
            parts = parts[ranges(first_part[order], lengths[order])]
            ground = ground.with_nodes(counts, lengths[order], parts)
            urgent = np.ones(len(roots), bool)
            values[open_], approximate[open_] = self._solve(ground, roots, values[open_], urgent)
        return values, approximate

    def _answer_rules(
        self, clauses: Sequence[Clause], found: Store
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For every match of a query: its answer, the number of its parts, and those parts."""
        program, engine, size = self.program, self.engine(self._max_size), 0
        assert self._grounder is not None
        heads, lengths, parts = [], [], []
        for clause in clauses:
            head, steps = [0, *program.encode(clause.head.terms)], plan(program, clause, keep=None)
            for batch in engine.batches(clause, steps, 1.0, 0, program.store.size):
                rows = batch.rows(head, found.width)
                block = self._grounder.parts(clause, rows[:, found.width :])
                heads.append(found.find_rows(rows))
                lengths.append((block != TRUE).sum(axis=1))
                parts.append(block[block != TRUE])
                engine.check_size(clause, size := size + len(rows), 0, "matches")
        return np.concatenate(heads), np.concatenate(lengths), np.concatenate(parts)


def shown_truth(truth: float, approximate: bool) -> str:
    """Nothing for a certainty, and never a rounded 1 for less."""
    digits = f"{truth:.4g}" if f"{truth:.4g}" != "1" or truth == 1 else repr(truth)
    if approximate:
        return f"truth {digits}, approximate"
    return "" if truth == 1 else f"truth {digits}"
