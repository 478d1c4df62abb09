"""Rules bound to one graph: resolved names, clauses that the engine can run, and their facts."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from zlib import crc32

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.truths import truth_column
from graphattn.kg.vocabulary import TYPE_NAMES
from graphattn.logic.binding import statements
from graphattn.logic.binding.callers import Callers
from graphattn.logic.binding.clauses import Clause, Compiler
from graphattn.logic.binding.descriptions import Descriptions
from graphattn.logic.binding.diagnostics import Diagnostics
from graphattn.logic.binding.scope import Scope
from graphattn.logic.binding.terms import Terms
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.store import Store
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule import Axiom, Rule, disjunctions
from graphattn.logic.language.rule_set import RuleSet
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.strata import Dependencies
from graphattn.logic.language.syntax import (
    ANY,
    HIDDEN,
    QUERIED_STATEMENT,
    STATEMENT,
    Atom,
    Condition,
    Signature,
    Table,
    Term,
    Variable,
    is_class,
    is_relation,
    reads,
    variables_of,
)

Operand = int | Variable
ANY_RELATION = -1  # The predicate of a pattern whose terms are a head, a tail and a relation.
_FALSE = Axiom("known-false", "the graph gives this statement the probability 0")


class Program:
    """``clauses`` to run on ``store``, which takes the graph's facts as they are asked for.

    Attributes:
        ran: the clauses that have been run, by the numbers that the store knows them by.
        constraints: one clause for the hidden head of each constraint.
        weak: the truths of the statements that are given, but not certain.
        weak_rows: their places among the graph's triples and attributes, or END.
    """

    def __init__(
        self,
        rules: RuleSet,
        kg: KnowledgeGraph,
        *,
        inputs: Sequence[Signature] = (),
        given_truth: float | None = None,
    ) -> None:
        self.rules = rules
        self.kg = kg
        self.terms = Terms(kg)
        supplied = [*inputs, *rules._declared]
        self.scope = Scope(kg, self.terms, rules, rules.prefixes, supplied)
        self.compiler = Compiler(self.scope)
        self.diagnostics = Diagnostics(kg, self.terms, self.scope)
        self.clauses: list[Clause] = []
        self.ran: list[Clause] = []
        for numbers in disjunctions(rules):
            self.clauses += self.compiler.disjunction({n: rules[n] for n in numbers})
        self._instantiate()
        for clause in self.clauses:
            self.diagnostics.note(clause.resolved)
        for name, arity in supplied:
            self.diagnostics.define((self.scope.predicate(name, arity), arity))
        self.tables = self._tables()
        self.unseen = statements.unseen_by_rules(
            self.clauses, self._of_graph(), self.scope.type_name
        )

        self.predicates: dict[Signature, int] = {}
        self._signatures: list[Signature] = []
        self.store = Store(2, self.terms.canonical)
        self._given_truth = given_truth
        self._warned: set[object] = set()
        self._printer = Printer(self.scope.prefixes, shorten=self._shorten)
        self._derivations: dict[Rule, int] = {}
        self.callers = Callers(self.compiler, self.clauses if self.compiler.has_callers else [])
        if self.callers.inputs:
            self.diagnostics.makes_names = True
            self.clauses = list(map(self.callers.guarded, self.clauses))
            goals = (Rule(None, (*each.body, each.atom)) for each in rules._directives)
            asking = [c for goal in goals for part in self.compiler.rule(goal, None) for c in part]
            self.clauses += self.calls(self.clauses + asking)
        self._forbid_false_statements()
        self.constraints = {c.head.signature: c for c in self.clauses if c.is_constraint}
        self._weak: list[tuple[int, np.ndarray]] = []  # A predicate, and rows of its terms.
        self.weak, self.weak_rows = truth_column([]), np.arange(0)
        self._load_weak_statements()

    def calls(self, clauses: list[Clause]) -> list[Clause]:
        """The demands that these clauses make of the predicates whose callers bind a variable.

        Where a demand closes a cycle through a negation, it does not wait for that cycle's facts.
        """
        demands = [demand for clause in clauses for demand in self.callers.calls(clause)]
        graph = self.dependencies(self.clauses + demands if demands else [])
        cyclic = {graph.stratum_of[head] for head, *_ in graph.cycles()}
        for place, demand in enumerate(demands):
            if (own := graph.stratum_of[demand.head.signature]) in cyclic:
                late = [
                    part
                    for part in demand.body
                    for atom, _ in reads([part])
                    if not atom.predicate.startswith(HIDDEN) or atom.negated
                    if own in map(graph.stratum_of.get, graph.sources(atom.signature))
                ]
                demands[place] = self.callers.without(demand, late)
        return demands

    def check_called(self) -> None:
        """Raise for a variable that only a caller could bind, if no call starts anywhere."""
        guards = {c.guard.signature for c in self.clauses if c.is_called and c.guard}
        demands = ({atom.signature for atom in c.atoms} for c in self.clauses if c.is_demand)
        is_called = self.rules._queries or any(map(guards.isdisjoint, demands))
        for clause in self.clauses if guards and not is_called else ():
            check_safety(
                replace(clause.written, body=self.scope.with_sure_calls(clause.written.body))
            )

    def _forbid_false_statements(self) -> None:
        """Each relation that has statements of probability 0 gets a constraint for just those."""
        kg, pair = self.kg, (Variable("X"), Variable("Y"))
        false = [(self.predicate_of(r), h, t) for h, r, t in kg.false_triples.tolist()]
        for subject, number, literal in kg.false_attributes.tolist():
            false.append((kg.properties[number], subject, self.terms.of_literals(literal)))
        for name, rows in groupby(sorted(false), itemgetter(0)):
            rule = Rule(None, (Atom(name, pair),), axiom=_FALSE)
            head, guard = self.compiler.hidden(pair), self.compiler.hidden(pair)
            self.store.give(self.number(guard.signature), np.array([row[1:] for row in rows]))
            self.clauses.append(Clause(head, rule.body, None, rule, rule, pair, guard))

    def _load_weak_statements(self) -> None:
        """All that is uncertain is in the store from the start, so that it can be weighed."""
        kg = self.kg
        if kg._row_truths is not None:
            for relation in np.unique(kg.triple_array[kg.triple_truth_array < 1, 1]).tolist():
                self.number((self.predicate_of(relation), 2))
            for number in np.unique(kg.attribute_array[kg.attribute_truth_array < 1, 1]).tolist():
                self.number((kg.properties[number], 2))
        # An ontology's rules may be applied to a graph that lacks their axioms.
        for atom, probability in dict.fromkeys(p for r in self.rules for p in r.axiom.premises):
            number, terms = self.pattern(self.scope.atom(atom))
            if self.store.find(number, np.array([terms])) == END:
                self._give(number, np.array([terms]), np.array([END]), truth_column([probability]))

    def weak_facts(self) -> np.ndarray:
        """The current fact for each of ``weak``."""
        return np.concatenate([np.arange(0), *(self.store.find(*rows) for rows in self._weak)])

    def derivation(self, clause: Clause) -> int:
        """A checksum of the rule without its weight, which is saved with its weak conclusions."""
        if clause.head.predicate.startswith(HIDDEN):
            return 0
        if (rule := clause.resolved) not in self._derivations:
            text = ascii(self.show(Rule(rule.head, rule.body)))
            self._derivations[rule] = 1 + crc32(text.encode())
        return self._derivations[rule]

    def _of_graph(self) -> Iterator[Signature]:
        """The graph's relations and classes."""
        schema = self.scope.schema
        yield from ((name, 2) for name in (*self._relations, *sorted(schema.properties)))
        yield from ((name, 1) for name in sorted(schema.classes))

    @cached_property
    def _relations(self) -> list[str]:
        names = (*self.kg.relations, *self.kg.properties)
        return [self.scope.type_name, *(name for name in names if name not in TYPE_NAMES)]

    def _instantiate(self) -> None:
        general = [clause for clause in self.clauses if statements.keeps_its_predicate(clause)]
        others = [clause for clause in self.clauses if not statements.keeps_its_predicate(clause)]
        heads = dict.fromkeys(clause.head.signature for clause in others)
        if not general or STATEMENT in heads:
            return
        type_name = self.scope.type_name
        members = np.unique(self.scope.schema.pairs("rdf:type")[:, 1]).tolist()
        predicates = [(name, 2) for name in self._relations]
        predicates += [(self.kg.entities[kind], 1) for kind in members]
        predicates += [head for head in heads if is_class(head) or is_relation(head)]
        if (type_name, 2) in heads:  # Then any entity may turn out to be a class.
            predicates = list(filter(is_relation, predicates))
        distinct = list(dict.fromkeys(predicates))
        self.clauses = others + [
            each for clause in general for each in statements.instances(clause, distinct, type_name)
        ]

    def _tables(self) -> dict[Signature, Table]:
        tables: dict[Signature, Table] = {}
        heads = {clause.head.signature for clause in self.clauses}
        for table in self.rules._tables:
            signature = self.scope.predicate(table.predicate, table.arity), table.arity
            shown = Printer().table(table)
            if signature not in heads:
                raise InputError(f"`{shown}` fits no rule's head. Check its name and arguments.")
            if tables.setdefault(signature, table)[1:] != table[1:]:
                raise InputError(f"`{shown}` contradicts another table of that name. Keep one.")
        return tables

    def check(self, goals: Iterable[Signature] = ()) -> None:
        """Raise for a predicate that nothing supplies, and warn of other likely mistakes."""
        diagnostics, doubts = self.diagnostics, list[str]()
        for clause in (clause for clause in self.clauses if not clause.written.axiom):
            for resolved in (goal.resolved for goal in clause.with_goals()):
                for atom in (part for part in resolved.body if type(part) is Atom):
                    diagnostics.check_predicate(atom)
                doubts += diagnostics.unknown_entities(resolved)
                doubts += diagnostics.misfit_values(resolved)
            if clause.origin is not None:
                if not variables_of(*clause.written.body):
                    diagnostics.check_variables(clause.resolved)
                doubts += () if clause.guard else diagnostics.singletons(clause.written)
                doubts += diagnostics.misreadings(clause.written)
                doubts += diagnostics.undeclared_prefix(clause.resolved.head)
        for directive in self.rules._directives:
            diagnostics.check_predicate(self.scope.atom(directive.atom))
        for doubt in dict.fromkeys(doubts):
            warnings.warn(doubt, stacklevel=4)
        for name, arity in goals:
            diagnostics.check_predicate(Atom(name, (ANY,) * arity))

    def is_first_warning(self, about: object) -> bool:
        first = about not in self._warned
        self._warned.add(about)
        return first

    def dependencies(self, clauses: Iterable[Clause]) -> Dependencies:
        rules = ((clause.head.signature, clause.reads()) for clause in clauses)
        return Dependencies(rules, self.scope.type_name, self.unseen)

    def pattern(self, atom: Atom) -> tuple[int, list[Operand]]:
        """The atom in numbers. From now on the store holds the graph's facts of its predicate."""
        terms, signature = self.encode(atom.terms), atom.signature
        if is_class(signature):
            return self.number((self.scope.type_name, 2)), [*terms, self.terms.add(atom.predicate)]
        if signature in (STATEMENT, QUERIED_STATEMENT):
            for name in self._relations:
                self.number((name, 2))
            return ANY_RELATION, [terms[0], terms[2], terms[1]]
        return self.number(signature), terms

    def encode(self, terms: Iterable[Term]) -> list[Operand]:
        return [t if isinstance(t, Variable) else self.terms.add(t) for t in terms]

    def number(self, signature: Signature) -> int:
        if signature not in self.predicates:
            number = self.predicates[signature] = len(self.predicates)
            self._signatures.append(signature)
            self.store.widen(signature[1])
            if is_relation(signature):
                self._load(signature[0], number)
        return self.predicates[signature]

    def signature(self, fact: int) -> Signature:
        return self._signatures[self.store.predicate(fact)]

    def relation_named(self, term: int) -> int | None:
        """The number of the relation that a term names; None for a literal."""
        name = self.terms[term]
        if isinstance(name, Literal):
            return None
        is_type = name in TYPE_NAMES[:3] or (name in TYPE_NAMES and name in self.kg.relations)
        return self.number((self.scope.type_name if is_type else name, 2))

    def predicate_of(self, relation: int) -> str:
        """For one of the graph's relations: ``rdf:type`` has several spellings."""
        is_type = relation in self.scope.schema.type_relations
        return self.scope.type_name if is_type else self.kg.relations[relation]

    def triples_of(self, relation: str) -> np.ndarray:
        """The numbers of the graph's triples that have this relation."""
        if relation == self.scope.type_name:  # In any of its spellings.
            is_type = np.isin(self.kg.triple_array[:, 1], self.scope.schema.type_relations)
            return np.flatnonzero(is_type)
        return _rows_with(self.kg.triple_array, self.kg.relations.exact(relation))

    def _load(self, name: str, number: int) -> None:
        kg = self.kg
        if len(rows := self.triples_of(name)):
            if self._given_truth is None:
                self._give(number, kg.triple_array[rows, ::2], rows)
            else:
                self.store.give(number, kg.triple_array[rows, ::2], self._given_truth)
        if len(rows := _rows_with(kg.attribute_array, kg.properties.exact(name))):
            subjects, _, literals = kg.attribute_array[rows].T
            terms = np.stack([subjects, self.terms.of_literals(literals)], axis=1)
            self._give(number, terms, len(kg.triple_array) + rows)

    def _give(
        self, number: int, terms: np.ndarray, rows: np.ndarray, truths: np.ndarray | None = None
    ) -> None:
        if truths is None and self.kg._row_truths is not None:
            truths = self.kg._row_truths[rows]
        self.store.give(number, terms, 1.0 if truths is None else truths["probability"])
        if truths is not None and (is_weak := truths["probability"] < 1).any():
            self._weak.append((number, terms[is_weak]))
            self.weak = np.append(self.weak, truths[is_weak])
            self.weak_rows = np.append(self.weak_rows, rows[is_weak])

    def decode(self, fact: int) -> Atom:
        name, arity = self._signatures[self.store.predicate(fact)]
        terms = [self.terms[term] for term in self.store.terms(fact, arity).tolist()]
        if (name, arity) == (self.scope.type_name, 2) and isinstance(terms[1], str):
            return Atom(terms[1], (terms[0],))
        return Atom(name, tuple(terms))

    def statement(self, fact: int) -> tuple[str, str, str | Literal]:
        """A given fact as the graph states it."""
        head, tail = self.store.terms(fact, 2).tolist()
        name, _ = self._signatures[self.store.predicate(fact)]
        spellings = self.scope.schema.type_relations
        if name == self.scope.type_name and len(spellings) > 1:
            rows = self.kg.triple_array[(self.kg.triple_array[:, ::2] == (head, tail)).all(axis=1)]
            name = self.kg.relations[max(spellings, key=rows[:, 1].__contains__)]
        return str(self.terms[head]), name, self.terms[tail]

    def show(self, part: Rule | Condition) -> str:
        """For people: with the shortest names that mean the same."""
        printer = self._printer
        return printer.rule(part) if isinstance(part, Rule) else printer.condition(part)

    def show_compactly(self, atom: Atom) -> str:
        """As ProbLog prints it."""
        return "\\+" * atom.negated + self._printer.condition(replace(atom, negated=False), ",")

    def _shorten(self, name: str, arity: int) -> str:
        """A class that has no name is shown as what it says, such as ``'eats only Plant'``."""
        if name.startswith("_:") and (entity := self.kg.entities.exact(name)) is not None:
            return self._descriptions.of(entity)
        return self.scope.shorten(name, arity)

    @cached_property
    def _descriptions(self) -> Descriptions:
        return Descriptions(self.kg, self.scope.schema)


def _rows_with(statements: np.ndarray, predicate: int | None) -> np.ndarray:
    return np.flatnonzero(statements[:, 1] == predicate if predicate is not None else [])
