"""Connects the columns of a layer to ground rules, whose inputs and weights are not known yet.

The engine runs once with two degrees of truth: certain, and "maybe" for whatever rests on an input
or a weight. What is certain is folded away; each "maybe" becomes a node of the circuit.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from graphattn.errors import InputError, did_you_mean, one_slip_from
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import local_name
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import Program
from graphattn.logic.evaluation.rounds import Engine
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.rule_set import RuleSet
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.syntax import (
    ANY,
    STATEMENT,
    Atom,
    Signature,
    Variable,
    is_class,
    located,
    reads,
    variables_of,
)
from graphattn.logic.probability.ground_program import FALSE
from graphattn.logic.probability.grounder import FIRST_FACT, Grounder, instances, matching

_MAYBE = 0.5  # It is its own negation, and the weakest of a "maybe" and a certainty.

Rows = tuple[int, np.ndarray]  # A predicate, and the terms of some of its facts.


class Wiring:
    """Grounds what some goals, the constraints and the evidence need.

    Attributes:
        evidence: the parts that are known to hold.
        roots: the nodes that the layer gives, in groups.
    """

    grounder: Grounder
    evidence: np.ndarray
    roots: list[np.ndarray]

    def __init__(self, program: Program, goals: Sequence[Signature], max_size: int) -> None:
        self._program, self._store = program, program.store
        self._engine = Engine(program, max_size, weakest=True)
        observed = [
            program.scope.atom(atom).signature
            for each in program.rules._evidence
            for atom, _ in reads((each.atom, *each.body))
        ]
        dependencies = program.dependencies(program.clauses)
        needed = dependencies.needed_for([*goals, *program.constraints, *observed])
        self._needed = [program.clauses[number] for number in needed]
        self._used = {a.signature for clause in program.clauses for a in clause.resolved.atoms()}
        self._reads_any_class = not self._used.isdisjoint([(program.scope.type_name, 2), STATEMENT])

    def _run(self, inputs: Sequence[Rows], num_leaves: int) -> None:
        """Derive and ground the facts. The caller must then give each input its leaf."""
        program, engine = self._program, self._engine
        for rows in inputs:
            self._store.give(*rows, _MAYBE)
        engine.run(clauses := _with_one_subclass_rule(program, self._needed), _weight)
        observed = list(instances(program, engine, program.rules._evidence))
        self.grounder = Grounder(program, num_leaves)
        self.grounder.add(clauses, engine)
        self.evidence = self.grounder.evidence(observed)

    def _nodes(self, rows: Rows) -> np.ndarray:
        return self.grounder.nodes(self._store.find(*rows))

    def _violations(self) -> np.ndarray:
        facts = (self._store.facts_of(self._program.number(c)) for c in self._program.constraints)
        return np.concatenate([np.arange(0), *facts])


class FactWiring(Wiring):
    """For ``RuleFunction``. Its ``roots`` are the facts of each output, then the violations."""

    def __init__(
        self,
        rules: RuleSet,
        kg: KnowledgeGraph,
        inputs: Mapping[str, list[Atom]],
        outputs: Mapping[str, list[Atom]],
        exclusive: Collection[str],
        *,
        strict: bool,
        max_size: int,
    ) -> None:
        program = Program(rules, kg, inputs=[atoms[0].signature for atoms in inputs.values()])
        given, wanted = (
            {name: list(map(program.scope.atom, atoms)) for name, atoms in each.items()}
            for each in (inputs, outputs)
        )
        goals = list({atom.signature: 0 for atoms in wanted.values() for atom in atoms})
        asked = (atom for atoms in wanted.values() for atom in atoms if program.callers.inputs)
        program.clauses += program.calls([Clause(a, (a,), None, Rule(a), Rule(a)) for a in asked])
        super().__init__(program, goals, max_size)
        if strict:
            for atom in (atom for atoms in given.values() for atom in atoms):
                program.diagnostics.note(Rule(atom))
            program.check(goals)
            self._check_used([atoms[0] for atoms in given.values()], goals)
        rows = {name: self._rows(name, atoms, distinct=True) for name, atoms in given.items()}
        self._run(list(rows.values()), sum(map(len, given.values())))
        first = self.grounder.first_input
        for name, atoms in given.items():
            leaves, first = np.arange(first, first + len(atoms)), first + len(atoms)
            self.grounder.give(self._store.find(*rows[name]), leaves, exclusive=name in exclusive)
        self.roots = [self._nodes(self._rows(*output)) for output in wanted.items()]
        for atoms, nodes in zip(wanted.values(), self.roots, strict=True):
            if strict and (nodes == FALSE).all():
                self._warn_of_zeros(atoms[0])
        self.roots.append(self.grounder.nodes(self._violations()))

    def _warn_of_zeros(self, atom: Atom) -> None:
        """The usual cause is that the number 1 is asked for, where the name ``'1'`` is there."""
        program = self._program
        facts = matching(program, *program.pattern(Atom(atom.predicate, (ANY,) * len(atom.terms))))
        other = (
            f" One that can is {program.show(program.decode(int(facts[0])))}." if len(facts) else ""
        )
        message = f"No fact of this output can hold, such as {program.show(atom)}: it is always 0."
        warnings.warn(message + other, stacklevel=4)

    def _rows(self, name: str, atoms: list[Atom], *, distinct: bool = False) -> Rows:
        predicates, terms = zip(*map(self._program.pattern, atoms), strict=True)
        if len(set(predicates)) > 1:
            raise InputError(f"The facts of {name!r} are of several relations. Give each a name.")
        places: dict[tuple[object, ...], int] = {}
        rows = np.array(terms, np.int64)
        for place, row in enumerate(
            self._program.terms.canonical(rows).tolist() if distinct else ()
        ):
            if places.setdefault(tuple(row), place) != place:
                raise InputError(f"inputs list {self._program.show(atoms[place])} twice. Drop one.")
        return predicates[0], rows

    def _check_used(self, inputs: list[Atom], goals: list[Signature]) -> None:
        """An input that nothing reads is a mistake, and its tensor would be lost in silence."""
        program = self._program
        observed = (program.scope.atom(each.atom).signature for each in program.rules._evidence)
        used = {*self._used, *goals, *observed}
        for name, arity in (atom.signature for atom in inputs):
            if (name, arity) not in used and not self._reads_any_class:
                advice = did_you_mean(f"{name}/{arity}", sorted(f"{n}/{a}" for n, a in used))
                raise InputError(f"The input {name}/{arity} is in no rule and no output.{advice}")


class RowWiring(Wiring):
    """For ``RuleLayer``. Its inputs are the classes row by row, then the triples.

    Attributes:
        roots: the outputs row by row, the violations, then each relation's pairs.
        pairs: for each relation, the sorted ``head * N + tail`` of the pairs that may hold.
        witnesses: ``[violations, W]``, the entities of each in ascending order, padded with ``N``.
            The violations are sorted by the first.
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
        truth = _MAYBE if soft_triples else None
        supplied = [(name, 1) for name in inputs]
        program = self._program = Program(rules, graph, inputs=supplied, given_truth=truth)
        if kg is None:  # An ontology's rules about relations have nothing to act on.
            program.clauses = [c for c in program.clauses if not _needs_edges(c, rules)]
        self._rows = np.arange(len(graph.entities))
        given, classes = self._resolve(inputs, 1), self._resolve(outputs, 1)
        goals = classes + self._resolve(relations, 2)
        for clause in program.clauses:  # A row does not count as a call.
            if clause.is_called and clause.head.signature in goals:
                check_safety(clause.written)
        super().__init__(program, goals, max_size)
        if kg is None:
            _check_one_variable(self._needed)
        if strict:
            program.check(goals)
            self._check_columns({name for name, _ in given}, {name for name, _ in classes})
        if len(set(given)) < len(given):
            raise InputError(f"inputs name one class twice: {list(inputs)}. Drop one.")

        for goal in goals:
            program.pattern(Atom(goal[0], (ANY,) * goal[1]))
        members, size = self._members(given), len(self._rows) * len(given)
        self._run([members], size + soft_triples * len(graph.triple_array))
        first = self.grounder.first_input
        self.grounder.give(self._store.find(*members), first + np.arange(size))
        if soft_triples:
            self._give_triples(first + size)
        self.roots = [self._nodes(self._members(classes))]
        self._add_violations()
        self.pairs: list[np.ndarray] = []
        for relation in goals[len(classes) :]:
            self._add_relation(relation)

    def _resolve(self, names: Sequence[str], arity: int) -> list[Signature]:
        return [(self._program.scope.predicate(name, arity), arity) for name in names]

    def _check_columns(self, inputs: set[str], outputs: set[str]) -> None:
        """A column that nothing knows may pass through, unless it misspells a class without one."""
        scope, used = self._program.scope, self._used | self._program.rules._declared
        known = {name for name, _ in filter(is_class, used)} | scope.schema.classes
        unlisted = {local_name(name).casefold(): name for name in sorted(known - inputs - outputs)}
        for name in sorted((inputs | outputs) - known):
            if meant := one_slip_from(local_name(name).casefold(), unlisted):
                raise InputError(
                    f"The column {name!r} is in no rule. Did you mean "
                    f"{scope.shorten(unlisted[meant], 1)!r}? If not, pass strict=False."
                )
            if name in outputs or self._reads_any_class:
                continue
            if any((other, 2) in self._used for other in scope.readings(name, 2)):
                raise InputError(
                    f"The input {name!r} is a relation, but inputs are classes. For a truth on "
                    "each triple, pass soft_triples=True."
                )
            advice = did_you_mean(local_name(name), sorted(map(local_name, known | outputs)))
            raise InputError(f"The input {name!r} is in no rule and no output.{advice}")

    def _members(self, classes: list[Signature]) -> Rows:
        """The predicate and the terms of the facts that put the rows in the classes, row by row."""
        program, terms = self._program, np.empty((len(self._rows), len(classes), 2), np.int32)
        terms[..., 0] = self._rows[:, None]
        terms[..., 1] = [program.terms.add(name) for name, _ in classes]
        return program.number((program.scope.type_name, 2)), terms.reshape(-1, 2)

    def subjects(self) -> np.ndarray:
        """For each node, the entity that it puts in a class, or else ``N``."""
        store, size = self._store, len(self._rows)
        facts = store.facts_of(self._members([])[0])
        subjects = np.full(FIRST_FACT + store.size, size, np.int32)
        subjects[FIRST_FACT + facts] = store.terms(facts, 2)[:, 0].clip(max=size)
        return subjects

    def _add_violations(self) -> None:
        program, facts, size = self._program, self._violations(), len(self._rows)
        arities = np.array([arity for _, arity in program.predicates])
        arities = arities[self._store.rows(facts)[:, 0]]
        width = int(arities.max(initial=1))
        terms = self._store.terms(facts, width).clip(max=size)
        terms = np.sort(np.where(np.arange(width) < arities[:, None], terms, size))
        order = terms[:, 0].argsort(kind="stable")
        self.witnesses = terms[order]
        self.roots.append(self.grounder.nodes(facts[order]))

    def _give_triples(self, first_triple: int) -> None:
        for (name, arity), number in self._program.predicates.items():
            if arity == 2:
                triples = self._program.triples_of(name)
                facts = self._store.find(number, self._program.kg.triple_array[triples, ::2])
                self.grounder.give(facts, first_triple + triples)

    def _add_relation(self, relation: Signature) -> None:
        store, size = self._store, len(self._rows)
        facts = store.facts_of(self._program.number(relation))
        facts = facts[(store.terms(facts, 2) < size).all(axis=1)]
        keys = store.terms(facts, 2) @ np.array([size, 1])
        order = np.argsort(keys)
        self.pairs.append(keys[order])
        self.roots.append(self.grounder.nodes(facts[order]))


def _with_one_subclass_rule(program: Program, clauses: list[Clause]) -> list[Clause]:
    """With ``type(X, D) :- type(X, C), below(C, D)`` in place of the rules like ``d(X) :- c(X)``.

    The thousands in a hierarchy then take one join, and not one each. That rule feeds all classes,
    so the others run again in each of its rounds, and may not negate one.
    """
    below, others = dict[tuple[str, str], Clause](), []
    for clause in clauses:
        match clause.head, clause.body:
            case Atom(wide, (Variable() as x,)), (Atom(narrow, (y,), negated=False) as atom,) if (
                x == y
                and type(atom) is Atom
                and is_class(atom.signature)
                and is_class(clause.head.signature)
                and not (clause.resolved.is_weighted or clause.guard or clause.instance)
                and below.setdefault((narrow, wide), clause) is clause
            ):
                continue
        others.append(clause)
    if len(below) <= len(others) or program.tables:
        return clauses
    (x, c, d), type_name = map(Variable, "XCD"), program.scope.type_name
    head, body = Atom(type_name, (x, d)), (Atom(type_name, (x, c)), program.compiler.hidden((c, d)))
    others.append(Clause(head, body, None, next(iter(below.values())).written, Rule(head, body)))
    if any(program.dependencies(others).cycles()):
        return clauses
    program.store.give(program.number(body[1].signature), np.array([*map(program.encode, below)]))
    return others


def _weight(rule: Rule) -> float:
    return _MAYBE if rule.learned or 0 < rule.weight < 1 else rule.weight


def _needs_edges(clause: Clause, rules: RuleSet) -> bool:
    if clause.written.axiom:
        return not _has_one_variable(clause.resolved)
    atoms = (part for part in clause.written.body if isinstance(part, Atom) and not part.negated)
    return any(len(atom.terms) == 2 and atom.signature in rules._declared for atom in atoms)


def _has_one_variable(rule: Rule) -> bool:
    own = rule.body[: len(rule.body) - len(rule.axiom.premises)]
    parts = [part for part in (rule.head, *own) if part is not None]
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
