"""From the engine's facts to the ground program of those that are not certain."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import ANY_RELATION, Program
from graphattn.logic.engine.kernels import END, groups
from graphattn.logic.engine.store import View
from graphattn.logic.evaluation.batch import Batch
from graphattn.logic.evaluation.rounds import Engine
from graphattn.logic.language.rule import Rule, disjunctions
from graphattn.logic.language.rule_set import ROUNDING
from graphattn.logic.language.syntax import ANY, Atom, Directive, Term, Variable, located
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground, ranges, starts
from graphattn.logic.values.reading import sort_key

FIRST_FACT = FIRST_WEIGHT = FALSE + 1


class _Block(NamedTuple):
    """Ground rules. Those of one ``group`` with equal ``keys`` share a choice; others have one."""

    heads: np.ndarray
    parts: np.ndarray
    leaves: np.ndarray
    group: int | None = None
    keys: np.ndarray | None = None


class Grounder:
    """Gathers ground rules over a saturated store. Fact ``f`` is node ``FIRST_FACT + f``.

    The leaves are TRUE, FALSE, each rule's weight, the inputs, then ``constants``.

    Attributes:
        weak: the fact for each of ``program.weak``.
        derivations: for each fact, the ``derivation`` of a rule that concludes it, or else 0.
    """

    def __init__(self, program: Program, num_inputs: int = 0) -> None:
        self._program, self._store = program, program.store
        self.first_input = FIRST_WEIGHT + len(program.rules)
        self.num_leaves = self.first_input + num_inputs
        self._constants = [np.empty(0)]
        self._weight_leaves: dict[int, dict[float, int]] = {}  # For each rule like `P :: head`.
        self._first_alternative = {n: d.start for d in disjunctions(program.rules) for n in d}
        self._blocks = [_Block(np.array([TRUE]), np.empty((1, 0), np.int32), np.array([NO]))]
        self._size = self._cells = 0
        self._cure = "" if num_inputs else ", ask for best proofs with semiring='max-product'"
        self.weak = program.weak_facts()
        self._recorded, self.derivations = np.zeros((2, self._store.size), np.int64)
        self._recorded[self.weak] = program.weak["derivation"]

    def copy(self) -> Self:
        """One that can take more rules without changing this one."""
        other = copy(self)
        other._blocks = list(self._blocks)
        return other

    @property
    def is_repeated(self) -> np.ndarray:
        """Which of ``weak`` came from one of these rules before, and are no new cause."""
        recorded = self._program.weak["derivation"]
        return (self.derivations[self.weak] == recorded) & (recorded != 0)

    @property
    def constants(self) -> np.ndarray:
        return np.concatenate(self._constants)

    def constant_leaves(self, values: np.ndarray) -> np.ndarray:
        self._constants.append(values)
        self.num_leaves += len(values)
        return np.arange(self.num_leaves - len(values), self.num_leaves)

    def nodes(self, facts: np.ndarray) -> np.ndarray:
        truth = self._store.truth.take(facts, mode="clip")
        nodes = np.where(truth == 1, TRUE, facts + FIRST_FACT)
        is_dropped = truth < 0  # By a table.
        return np.where((facts == END) | is_dropped, FALSE, nodes).astype(np.int32)

    def parts(self, clause: Clause, premises: np.ndarray) -> np.ndarray:
        """``[matches, atoms]``, with TRUE for a condition that always holds."""
        parts, negated = self.nodes(premises), [atom.negated for atom in clause.atoms]
        parts[:, negated] = np.where(parts[:, negated] == FALSE, TRUE, ~parts[:, negated])
        return parts[:, :-1] if clause.guard else parts

    def give(self, facts: np.ndarray, leaves: np.ndarray, *, exclusive: bool = False) -> None:
        """Each fact holds with the probability of its leaf: independently, or one at most."""
        nothing = np.empty((len(facts), 0), np.int32)
        block = _Block(self.nodes(facts), nothing, leaves)
        self._add(block._replace(group=-len(self._blocks), keys=nothing) if exclusive else block)

    def add(self, clauses: Iterable[Clause], engine: Engine) -> None:
        """Add their ground rules. The first call also adds the graph's weak statements."""
        is_first = len(self._blocks) == 1
        for clause in clauses:
            if clause.resolved.weight or clause.resolved.learned:
                self._add_clause(clause, engine)
                for goal in islice(clause.with_goals(), 1, None):  # Those in negated brackets.
                    self._add_clause(replace(goal, guard=goal.head), engine)
        if is_first:
            weak = self._program.weak
            priors = np.where(self.is_repeated, weak["prior"], weak["probability"])
            self.give(self.weak[priors > 0], self.constant_leaves(priors[priors > 0]))

    def _add_clause(self, clause: Clause, engine: Engine) -> None:
        store = self._store
        facts = matching(self._program, *self._program.pattern(clause.head))
        if (store.truth[facts] == 1).all():  # Then the join is not needed.
            return
        for rows, batch in engine.matches(clause):
            heads = self.nodes(facts := store.find_rows(rows))
            if derivation := self._program.derivation(clause):
                is_new = (self.derivations[facts] == 0) | (self._recorded[facts] == derivation)
                self.derivations[facts[is_new]] = derivation
            parts = self.parts(clause, rows[:, store.width :])
            block = _Block(heads, parts, self._leaves(clause, engine, batch))
            if clause.instance is not None and clause.origin is not None:
                terms = self._program.encode(clause.instance)
                bound = [t if isinstance(t, int) or t in batch.values else END for t in terms]
                group = self._first_alternative[clause.origin]
                keys = self._program.terms.canonical(batch.table(bound, len(bound)))
                block = block._replace(group=group, keys=keys)
            self._add(block)
            engine.check_weak(clause, max(self._size, self._cells // 4), self._cure)

    def _leaves(self, clause: Clause, engine: Engine, batch: Batch) -> np.ndarray:
        if clause.origin is None or not clause.resolved.is_weighted:
            return np.full(len(batch), NO)
        if clause.weight_from is None:
            return np.full(len(batch), FIRST_WEIGHT + clause.origin)
        # Equal instances in two alternatives of a body must meet in one leaf.
        weights, which = np.unique(engine.weights_of(clause, batch), return_inverse=True)
        known = self._weight_leaves.setdefault(clause.origin, {})
        new = [weight for weight in weights.tolist() if weight not in known]
        known.update(zip(new, self.constant_leaves(np.array(new)).tolist(), strict=True))
        return np.array([known[weight] for weight in weights.tolist()], np.int64)[which]

    def _add(self, block: _Block) -> None:
        open_ = block.heads >= FIRST_FACT
        keys = None if block.keys is None else block.keys[open_]
        heads, parts, leaves = (array[open_] for array in block[:3])
        self._blocks.append(_Block(heads, parts, leaves, block.group, keys))
        self._size += len(heads)
        self._cells += parts.size + len(heads)

    def ground(self) -> Ground:
        blocks = self._blocks
        heads = np.concatenate([block.heads for block in blocks])
        outcome, choice, leaf = self._outcomes()
        needed = [block.parts != TRUE for block in blocks]
        lengths = np.concatenate([mask.sum(axis=1) for mask in needed])
        parts = np.concatenate([b.parts[mask] for b, mask in zip(blocks, needed, strict=True)])
        order = np.argsort(heads, kind="stable")
        ground = Ground(
            starts(np.bincount(heads, minlength=FIRST_FACT + self._store.size)),
            starts(lengths[order]),
            parts[ranges(starts(lengths)[order], lengths[order])].astype(np.int64),
            outcome[order],
            choice,
            leaf,
            starts(np.bincount(choice)),
        )
        self._check_disjunctions(ground)
        return ground

    def _known_leaves(self) -> np.ndarray:
        """The value of each leaf, with 0 for the inputs."""
        leaves = np.zeros(self.num_leaves)
        leaves[: self.first_input] = [1, 0, *(rule.weight for rule in self._program.rules)]
        leaves[self.num_leaves - len(self.constants) :] = self.constants
        return leaves

    def weighted(self) -> tuple[Ground, np.ndarray, np.ndarray]:
        """Without inputs: the program, its outcomes' probabilities, and each node's place in it.

        The facts are sorted by name, so that what is exact, and each sampled world, does not depend
        on whether they came from a graph or from rules, nor on their order.
        """
        ground, store, program = self.ground(), self._store, self._program
        facts = np.flatnonzero((store.truth[: store.size] > 0) & (store.truth[: store.size] < 1))
        rows = store.rows(facts)
        terms, which = np.unique(rows[:, 1:], return_inverse=True)
        names = [sort_key(program.terms[t] if len(program.terms) else "") for t in terms.tolist()]
        columns = _ranks(names)[which].reshape(len(rows), store.width - 1).T
        order = np.lexsort((*columns[::-1], _ranks(list(program.predicates))[rows[:, 0]]))
        nodes = np.append([TRUE, FALSE], FIRST_FACT + facts[order])
        place = np.zeros(ground.num_nodes, np.int64)
        place[nodes] = np.arange(len(nodes))
        return *ground.renumbered(nodes, ground.probabilities(self._known_leaves())), place

    def _outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each rule's outcome, and each outcome's choice and leaf."""
        leaves = np.concatenate([block.leaves for block in self._blocks])
        choices = np.arange(len(leaves))
        shared: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
        bounds = starts(np.array([len(block.heads) for block in self._blocks]))
        for block, start in zip(self._blocks, bounds, strict=False):
            if block.group is not None and block.keys is not None:
                rules = np.arange(start, start + len(block.heads))
                shared.setdefault(block.group, []).append((rules, block.keys))
        for pieces in shared.values():
            rules, keys = map(np.concatenate, zip(*pieces, strict=True))
            group, first = groups(keys)
            choices[rules] = rules[first[group]]

        weighted = np.flatnonzero(leaves != NO)
        span = self.num_leaves + 1  # The last place is for "none of the others".
        pairs = choices[weighted] * span + leaves[weighted]
        distinct = _sorted_distinct(np.append(pairs, choices[weighted] * span + span - 1))
        outcome = np.full(len(leaves), NO)
        outcome[weighted] = distinct.searchsorted(pairs)
        leaf = np.where(distinct % span == span - 1, NO, distinct % span)
        return outcome, starts(leaf == NO)[:-1], leaf

    def _check_disjunctions(self, ground: Ground) -> None:
        """Weights that come from variables are known only now, and may add up past 1."""
        if not self._weight_leaves:
            return
        totals = np.bincount(ground.choice, np.append(self._known_leaves(), 0)[ground.leaf])
        too_likely = set(ground.leaf[totals[ground.choice] > 1 + ROUNDING].tolist())
        for number, known in self._weight_leaves.items():
            if too_likely.intersection(known.values()):
                problem = (
                    f"the weights of this annotated disjunction add up to {totals.max():g}, but at "
                    "most one of its heads holds. Lower them."
                )
                raise InputError(located(self._program.rules[number].position, problem))

    def evidence(self, observed: list[tuple[Atom, int]]) -> np.ndarray:
        """The parts that all hold where the ``instances`` of the evidence do."""
        nodes = self.nodes(np.array([fact for _, fact in observed], np.int64)).astype(np.int64)
        parts = np.where([atom.negated for atom, _ in observed], ~nodes, nodes)
        return parts[(parts != TRUE) & (parts != ~FALSE)]


def _ranks(keys: list[Any]) -> np.ndarray:
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _sorted_distinct(numbers: np.ndarray) -> np.ndarray:
    numbers = np.sort(numbers, kind="stable")  # They come in long runs.
    return numbers[np.diff(numbers, prepend=-1) > 0]


def matching(program: Program, predicate: int, terms: list[int | Variable]) -> np.ndarray:
    """The current facts that fit a pattern. For ``rdf/3`` it is all of them."""
    store = program.store
    if predicate == ANY_RELATION:
        return np.flatnonzero(store.truth[: store.size] > 0)
    if all(isinstance(term, int) for term in terms):
        facts = store.find(predicate, np.array([terms]))
        return facts[(facts != END) & (store.truth[facts] > 0)]
    if keys := tuple(place for place, term in enumerate(terms) if isinstance(term, int)):
        # All classes are one predicate, so a scan for each would take quadratic time.
        values = program.terms.canonical(np.array([[terms[key] for key in keys]], np.int32))
        pairs = store.index(View(predicate), keys, store.size).search(values, 0, store.size)
        facts = np.sort(np.concatenate([np.arange(0), *(facts for _, facts in pairs)]))
        facts = facts[store.truth[facts] > 0]
    else:
        facts = store.facts_of(predicate)
    found, fits = store.terms(facts, len(terms)), np.ones(len(facts), bool)
    for column, term in enumerate(terms):
        if term != ANY:
            wanted = np.array(term) if isinstance(term, int) else found[:, terms.index(term)]
            fits &= program.terms.canonical(found[:, column]) == program.terms.canonical(wanted)
    return facts[fits]


def instances(
    program: Program, engine: Engine, directives: Iterable[Directive]
) -> Iterator[tuple[Atom, int]]:
    """The ground atoms that directives are about, each with its fact or END.

    What was observed to be false is negated.
    """
    for directive in directives:
        atom = program.scope.atom(directive.atom)
        atom = replace(atom, negated=True) if directive.observed is False else atom
        for values in _solutions(program, engine, directive):
            terms = tuple(values.get(term, term) for term in atom.terms)
            predicate, pattern = program.pattern(ground := replace(atom, terms=terms))
            if predicate == ANY_RELATION:
                raise InputError(located(atom.position, "name the relation in this directive."))
            facts = matching(program, predicate, pattern).tolist()
            if not any(isinstance(term, Variable) for term in terms):
                yield ground, facts[0] if facts else END
            else:
                for fact in facts:
                    found = program.store.terms(fact, len(terms)).tolist()
                    yield replace(atom, terms=tuple(program.terms[t] for t in found)), fact


def _solutions(
    program: Program, engine: Engine, directive: Directive
) -> Iterator[dict[Term, Term]]:
    if not directive.body:
        yield {}
        return
    helpers, clauses = program.compiler.rule(Rule(None, directive.body), None)
    engine.run(helpers)
    for clause in clauses:
        for rows, _ in engine.matches(clause):
            for row in np.unique(rows[:, 1 : 1 + len(clause.witnesses)], axis=0).tolist():
                yield {v: program.terms[t] for v, t in zip(clause.witnesses, row, strict=True)}
