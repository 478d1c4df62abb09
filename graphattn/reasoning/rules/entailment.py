"""What the rule engine concludes from the user's rules and the graph's ontology, and which new
triples would break one of their constraints."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg import rows as id_rows
from graphattn.kg.names import Names
from graphattn.logic import Atom, Facts, Rule, Rules, Violation
from graphattn.logic.binding.program import Program
from graphattn.logic.ontology.translation import concludes_equality
from graphattn.reasoning.graph.index import Graph, renumbered

_BROKEN = 0.5  # A violation that is less true than this forbids nothing.


class Entailment:
    """Each of ``facts`` is as true as its best proof. Without rules, they are the graph itself."""

    def __init__(self, rules: Rules, kg: KnowledgeGraph, *, ontology: bool) -> None:
        self.kg, self._own, self._ontology = kg, rules, ontology
        self.rules = Rules.from_ontology(kg) + rules if ontology else rules
        self.facts: KnowledgeGraph = self._inferred(self.rules, kg) if self.rules else kg

    def on(self, kg: KnowledgeGraph) -> "Entailment":
        return Entailment(self._own, kg, ontology=self._ontology)

    @cached_property
    def exact(self) -> Facts:
        """``facts`` with the probabilities that ``infer`` gives, which can cost far more."""
        is_weak = self.kg.weak or any(map(_is_weighted, self.rules))
        if isinstance(self.facts, Facts) and not is_weak:
            return self.facts
        return self.rules.infer(self.kg, strict=False)

    def derived(self, relations: Names, *, exact: bool = False) -> Graph:
        """The weak triples and those that rules add, each with its truth."""
        facts = self.exact if exact and self.rules else self.facts
        size, rows = len(self.kg.entities), facts.triple_array
        triples = renumbered(rows, facts.relations, relations)
        usable = (triples[:, 1] >= 0) & (triples[:, ::2] < size).all(1)
        usable &= id_rows.find(rows, self._certain) < 0
        return Graph(triples[usable], size, len(relations), facts.triple_truth_array[usable])

    @cached_property
    def _certain(self) -> np.ndarray:
        return self.kg.triple_array[self.kg.triple_truth_array == 1]

    @property
    def new_relations(self) -> list[str]:
        """Those that only rules conclude."""
        return self.facts.relations[len(self.kg.relations) :]

    def violations(self, triples: np.ndarray, relations: Names) -> dict[int, Violation]:
        """By row, a constraint that the graph would break with that one triple added.

        All are tried at once. Two that break a constraint together are then tried apart.
        """
        may_break = any(rule.head is None or len(self.kg.false_triples) for rule in self._checks)
        if not (len(triples) and may_break):
            return {}
        entities = self.kg.entities
        found: dict[tuple[object, ...], Violation] = {}
        names = [(entities[h], relations[r], entities[t]) for h, r, t in triples.tolist()]
        distinct = list(dict.fromkeys(names))
        # Under negation, one new triple may hide what another breaks.
        trials = [distinct] if self.rules.is_monotonic else [[each] for each in distinct]
        while trials:
            trial, apart = trials.pop(), set()
            place = {triple: number for number, triple in enumerate(trial)}
            for violation in self._broken_by(trial):
                causes = [each for each in violation.proof.given() if each in place] or trial
                if len(causes) == 1:
                    found.setdefault(causes[0], violation)
                else:
                    apart.add(max(causes, key=place.__getitem__))
            rest = [each for each in trial if each not in found and each not in apart]
            if len(rest) < len(trial):
                later = [each for each in trial if each in apart and each not in found]
                trials += filter(None, (rest, later))
        return {row: found[triple] for row, triple in enumerate(names) if triple in found}

    def _broken_by(self, added: list[tuple[str, str, str]]) -> Iterator[Violation]:
        kg = self._base
        relations = Names(dict.fromkeys([*kg.relations, *(relation for _, relation, _ in added)]))
        ids = [list(map(Names.exact, (kg.entities, relations, kg.entities), row)) for row in added]
        triples = np.concatenate([kg.triple_array, np.array(ids, int).reshape(-1, 3)])
        grown = kg.with_triples(triples, np.ones(len(triples)), relations=relations)
        for violation in self._inferred(self._checks, grown).violations:
            if violation.truth >= _BROKEN and _identity(violation) not in self._broken_already:
                yield violation

    @cached_property
    def _checks(self) -> Rules:
        """The constraints and the certain rules: a guess neither forbids nor excuses anything.

        A suggestion may not make one entity of two, as a functional property's second value would.
        So an axiom that concludes an equality is a constraint here.
        """
        certain = (r for r in self.rules if r.head is None or not _is_weighted(r))
        return self.rules._with(map(_as_constraint, certain))

    @cached_property
    def _base(self) -> KnowledgeGraph:
        """The certain triples, with the equalities that they entail already."""
        triples = np.concatenate([self._certain, self._equalities])
        return self.kg.with_triples(triples, relations=self.facts.relations)

    @cached_property
    def without_merging(self) -> tuple[Rules, KnowledgeGraph]:
        """Rules and a graph that entail the same, but in which no further triple makes one entity
        of two. The graph states the equalities that are certain."""
        rules = self.rules._with(rule for rule in self.rules if not _merges(rule))
        if len(self._equalities):
            triples = np.concatenate([self.kg.triple_array, self._equalities])
            truth = np.append(self.kg.triple_truth_array, np.ones(len(self._equalities)))
            return rules, self.kg.with_triples(triples, truth, relations=self.facts.relations)
        same = (rule.head.predicate for rule in rules if rule.head and concludes_equality(rule))
        if not any(map(self.facts.relations.matches, same)):  # Then equality's rules are idle.
            rules = rules._with(rule for rule in rules if not rule.axiom.startswith("eq-"))
        return rules, self.kg

    @cached_property
    def _equalities(self) -> np.ndarray:
        kg, facts = self.kg, self.facts
        merging = {rule.head.predicate for rule in self.rules if rule.head and _merges(rule)}
        triples, same = facts.triple_array, [i for n in merging for i in facts.relations.matches(n)]
        kept = np.isin(triples[:, 1], same) & (triples[:, ::2] < len(kg.entities)).all(1)
        return triples[kept & (facts.triple_truth_array == 1)]

    def broken(self) -> list[Violation]:
        """What the graph breaks as it is. Two names that an axiom would make one count too."""
        return list(self._inferred(self._checks, self.kg).violations) if self._checks else []

    def warn_if_broken(self) -> None:
        violations = self.facts.violations if isinstance(self.facts, Facts) else []
        if broken := [each for each in violations if each.truth == 1]:
            which = broken[0].axiom or broken[0].constraint
            warnings.warn(
                f"The graph breaks a constraint already ({which}), so some of what it entails "
                "is wrong. `graphattn infer --ontology` lists the causes.",
                stacklevel=3,
            )

    @cached_property
    def _broken_already(self) -> set[tuple[object, ...]]:
        broken = self._inferred(self._checks, self._base).violations
        return {_identity(each) for each in broken if each.truth >= _BROKEN}

    def _inferred(self, rules: Rules, kg: KnowledgeGraph) -> Facts:
        try:
            return rules.infer(kg, semiring="max-product", strict=False)
        except InputError as error:
            advice = " To leave the ontology out, pass --no-ontology (ontology=False)."
            raise InputError(f"{error}{advice * self._ontology}") from None


def _is_weighted(rule: Rule) -> bool:
    return rule.weight < 1 or rule.weight_from is not None


def _merges(rule: Rule) -> bool:
    return concludes_equality(rule) and bool(rule.axiom) and not rule.axiom.startswith("eq-")


def _as_constraint(rule: Rule) -> Rule:
    if not (rule.head and _merges(rule)):
        return rule
    return replace(rule, head=None, body=(*rule.body, replace(rule.head, negated=True)))


def _identity(violation: Violation) -> tuple[object, ...]:
    return violation.constraint, *violation.witnesses.items()


def checked_rules(rules: Rules | None, kg: KnowledgeGraph) -> Rules:
    """The user's rules, once it is sure that ``kg`` has their names. They get the predicates' full
    names, since another graph may lack a relation, label or prefix."""
    if not isinstance(rules, Rules | None):
        raise InputError(
            f"rules is a {type(rules).__name__}. Pass Rules.load(path) or .parse(text)."
        )
    if not rules:
        return Rules()
    Program(rules, kg).check()
    by_arity = {1: [kg.entities], 2: [kg.relations, kg.properties]}

    def full(atom: Atom) -> Atom:
        kinds = by_arity.get(len(atom.terms), [])
        found = {names[i] for names in kinds for i in names.matches(atom.predicate)}
        return replace(atom, predicate=found.pop()) if len(found) == 1 else atom

    return rules._with(rule.map_atoms(full) for rule in rules)
