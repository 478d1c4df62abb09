"""Ground rules over a graph, for inputs and weights that are not known yet.

The engine runs once with two degrees of truth: certain, and "maybe" for whatever rests on an input
or a weight. What is certain is folded away; each "maybe" becomes a node of the circuit.
"""

from collections.abc import Sequence

import numpy as np

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import local_name
from graphattn.logic.engine.clauses import Clause
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import Engine
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.rule_set import RuleSet
from graphattn.logic.language.syntax import (
    ANY,
    STATEMENT,
    Atom,
    Signature,
    is_class,
    located,
    variables_of,
)
from graphattn.logic.layer.circuit import FALSE, TRUE, Circuit

_MAYBE = 0.5  # It is its own negation, and the weakest of a "maybe" and a certainty.


class Grounding:
    """The leaves are TRUE, FALSE, a weight for each rule, the inputs row by row, then the triples.

    Attributes:
        circuit: its roots are the outputs row by row, the violations, then each relation's pairs.
        pairs: for each relation, the sorted ``head * N + tail`` of the pairs that may hold.
    """

    def __init__(
        self,
        rules: RuleSet,
        kg: KnowledgeGraph | None,
        inputs: Sequence[str],
        outputs: Sequence[str],
        relations: Sequence[str],
        *,
        soft_triples: bool,
        strict: bool,
        max_size: int,
    ) -> None:
        graph = KnowledgeGraph([" row"], [], []) if kg is None else kg
        truth = _MAYBE if soft_triples else 1.0
        program = self._program = Program(rules, graph, inputs=inputs, given_truth=truth)
        if kg is None:  # An ontology's rules about relations have nothing to act on.
            program.clauses = [c for c in program.clauses if not _needs_edges(c, rules)]
        self._store = program.store
        self._engine = Engine(program, max_size, weakest=True)
        self._rows = np.arange(len(graph.entities))
        given, classes = self._resolve(inputs, 1), self._resolve(outputs, 1)
        goals = classes + self._resolve(relations, 2)
        constraints = list({c.head.signature: 0 for c in program.clauses if c.is_constraint})
        needed = program.dependencies().needed_for(goals + constraints)
        if kg is None:
            _check_one_variable([program.clauses[number] for number in needed])
        if strict:
            program.check(goals)
            self._check_inputs(given, classes)
        if len(set(given)) < len(given):
            raise InputError(f"inputs name one class twice: {list(inputs)}. Drop one.")

        for goal in goals:
            program.pattern(Atom(goal[0], (ANY,) * goal[1]))
        for signature in given:
            self._store.give(*self._members(signature), _MAYBE)
        self._engine.saturate({n: _weight(program.clauses[n]) for n in needed})

        first_input = FALSE + 1 + len(rules)
        first_triple = first_input + len(self._rows) * len(given)
        self._first_fact = first_triple + soft_triples * len(graph.triple_array)
        self._first_negation = self._first_fact + self._store.size
        self._ground: list[tuple[np.ndarray, np.ndarray]] = []
        self._size = self._width = 0
        self._support(self._class_nodes(given), np.arange(first_input, first_triple))
        if soft_triples:
            self._support_triples(first_triple)
        for number in needed:
            self._add_clause(program.clauses[number])
        self.circuit = self._finish(classes, constraints, goals[len(classes) :])

    def _resolve(self, names: Sequence[str], arity: int) -> list[Signature]:
        return [(self._program.scope.predicate(name, arity), arity) for name in names]

    def _check_inputs(self, inputs: list[Signature], outputs: list[Signature]) -> None:
        """An input that nothing knows is a mistake, and its column would be lost in silence."""
        program = self._program
        used = {atom.signature for clause in program.clauses for atom in clause.resolved.atoms()}
        if used.isdisjoint([(program.scope.type_name, 2), STATEMENT]):
            unary = {name for name, arity in (*used, *outputs) if arity == 1}
            known = program.scope.schema.classes | unary
            for name, _ in inputs:
                if name not in known and (name, 1) not in program.rules._declared:
                    advice = did_you_mean(local_name(name), sorted(map(local_name, known)))
                    if any((other, 2) in used for other in program.scope.readings(name, 2)):
                        raise InputError(
                            f"The input {name!r} is a relation, but inputs are classes. For a "
                            "truth on each triple, pass soft_triples=True."
                        )
                    raise InputError(f"The input {name!r} is in no rule and no output.{advice}")

    def _members(self, signature: Signature) -> tuple[int, np.ndarray]:
        """The predicate and the terms of the facts that put each row in a class."""
        predicate, (_, kind) = self._program.pattern(Atom(signature[0], (ANY,)))
        return predicate, np.stack([self._rows, np.full_like(self._rows, kind)], axis=1)

    def _class_nodes(self, classes: list[Signature]) -> np.ndarray:
        nodes = np.empty((len(self._rows), len(classes)), np.int32)
        for column, signature in enumerate(classes):
            nodes[:, column] = self._nodes(self._store.find(*self._members(signature)))
        return nodes.ravel()

    def _nodes(self, facts: np.ndarray) -> np.ndarray:
        nodes = np.where(
            self._store.truth.take(facts, mode="clip") == 1, TRUE, facts + self._first_fact
        )
        is_dropped = self._store.truth.take(facts, mode="clip") < 0  # By a table.
        return np.where((facts == END) | is_dropped, FALSE, nodes).astype(np.int32)

    def _support(self, heads: np.ndarray, bodies: np.ndarray) -> int:
        """Add ground rules, but none for a head that is certain. Returns how many."""
        open_ = heads != TRUE
        bodies = bodies[:, None] if bodies.ndim == 1 else bodies
        self._ground.append((heads[open_], bodies[open_].astype(np.int32)))
        return int(open_.sum())

    def _support_triples(self, first_triple: int) -> None:
        for (name, arity), number in self._program.predicates.items():
            if arity == 2:
                triples = self._program.triples_of(name)
                facts = self._store.find(number, self._program.kg.triple_array[triples, ::2])
                self._support(self._nodes(facts), first_triple + triples)

    def _add_clause(self, clause: Clause) -> None:
        store, weight = self._store, _weight(clause)
        if weight == 0 or self._is_certain(clause.head):
            return
        negated = [atom.negated for atom in clause.atoms]
        for rows, _ in self._engine.matches(clause):
            parts = self._nodes(rows[:, store.width :])
            parts[:, negated] = self._negations(parts[:, negated])
            if weight < 1 or not clause.atoms:
                leaf = TRUE if clause.origin is None else FALSE + 1 + clause.origin
                parts = np.insert(parts, 0, leaf, axis=1)
            self._size += self._support(self._nodes(store.find_rows(rows)), parts)
            self._width = max(self._width, parts.shape[1])
            # Sorting the rules into stages holds several copies of them.
            self._engine.check_size(
                clause, self._size, 4 * self._size * self._width, "ground rules"
            )

    def _is_certain(self, head: Atom) -> bool:
        """Spares a second join. Classes share one table, which would be slow to ask each time."""
        if head.signature in self._program.tables:
            return True
        if is_class(head.signature) or head.signature == STATEMENT:
            return False
        facts = self._store.facts_of(self._program.number(head.signature))
        return bool((self._store.truth[facts] == 1).all())

    def _negations(self, nodes: np.ndarray) -> np.ndarray:
        return np.where(nodes == FALSE, TRUE, nodes - self._first_fact + self._first_negation)

    def _finish(
        self, classes: list[Signature], constraints: list[Signature], relations: list[Signature]
    ) -> Circuit:
        store, program, size = self._store, self._program, len(self._rows)
        roots = [self._class_nodes(classes)]
        roots += [self._nodes(store.facts_of(program.number(head))) for head in constraints]
        self.num_violations = sum(map(len, roots[1:]))
        self.pairs = []
        for relation in relations:
            facts = store.facts_of(program.number(relation))
            facts = facts[(store.terms(facts, 2) < size).all(axis=1)]
            keys = store.terms(facts, 2) @ np.array([size, 1])
            order = np.argsort(keys)
            self.pairs.append(keys[order])
            roots.append(self._nodes(facts[order]))

        negations = np.unique(
            np.concatenate([b[b >= self._first_negation] for _, b in self._ground])
        )
        self._support(negations, negations - self._first_negation + self._first_fact)
        heads = np.concatenate([heads for heads, _ in self._ground])
        bodies = np.full((len(heads), max(self._width, 1)), TRUE, np.int32)
        start = 0
        for _, block in self._ground:
            bodies[start : start + len(block), : block.shape[1]] = block
            start += len(block)
        self._ground.clear()
        return Circuit(
            heads,
            bodies,
            np.concatenate(roots),
            num_leaves=self._first_fact,
            first_negation=self._first_negation,
        )


def _weight(clause: Clause) -> float:
    rule = clause.resolved
    return _MAYBE if rule.learned or 0 < rule.weight < 1 else rule.weight


def _needs_edges(clause: Clause, rules: RuleSet) -> bool:
    if clause.written.axiom:
        return not _has_one_variable(clause.resolved)
    atoms = (part for part in clause.written.body if isinstance(part, Atom) and not part.negated)
    return any(len(atom.terms) == 2 and atom.signature in rules._declared for atom in atoms)


def _has_one_variable(rule: Rule) -> bool:
    parts = [part for part in (rule.head, *rule.body) if part is not None]
    terms = {term for part in parts for term in part.terms}
    is_unary = all(len(part.terms) == 1 for part in parts)
    return is_unary and len(terms) == 1 and bool(variables_of(*parts))


def _check_one_variable(clauses: list[Clause]) -> None:
    for clause in clauses:
        if not _has_one_variable(clause.resolved):
            message = (
                f"with kg=None each row stands alone, so a rule has classes of one variable only, "
                f"unlike `{clause.written}` Pass a graph, or leave the rule out."
            )
            raise InputError(located(clause.written.position, message))
