"""A rule for each axiom, about the individuals that it speaks of.

The tables of OWL 2 RL give a few rules that read the axioms as data. Writing each axiom's classes
into a rule of its own keeps them apart, so that other rules may negate one, and a layer learn one.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.iris import expanded
from graphattn.kg.schema import Schema, find_word, schema_word
from graphattn.kg.vocabulary import COMMON_PREFIXES, TYPE_NAMES
from graphattn.logic.binding.descriptions import Descriptions
from graphattn.logic.language.rule import MAX_BODY, Axiom, Rule
from graphattn.logic.language.syntax import ANY, Atom, Comparison, Condition, Term, Variable
from graphattn.logic.ontology.swrl import swrl_rules
from graphattn.logic.values.reading import DATATYPES, is_ill_typed, read

X, Y, Z = map(Variable, "XYZ")
Draft = tuple[str, Atom | None, Iterable[Condition]]  # The table's name for it, a head, a body.
Drafts = Iterator[Draft]

# For each kind of axiom: the words that state it, and the method that translates one statement.
KINDS = {
    "subclass": {"rdfs:subClassOf": "_subclass"},
    "subproperty": {"rdfs:subPropertyOf": "_subproperty"},
    "domain": {"rdfs:domain": "_domain"},
    "range": {"rdfs:range": "_range"},
    "inverse": {"owl:inverseOf": "_inverse"},
    "symmetric": {"owl:SymmetricProperty": "_symmetric"},
    "transitive": {"owl:TransitiveProperty": "_transitive"},
    "equivalent-class": {"owl:equivalentClass": "_equivalent_classes"},
    "equivalent-property": {"owl:equivalentProperty": "_equivalent_properties"},
    "chain": {"owl:propertyChainAxiom": "_chain"},
    "disjoint": {
        "owl:disjointWith": "_disjoint_classes",
        "owl:propertyDisjointWith": "_disjoint_properties",
        "owl:AllDisjointClasses": "_all_disjoint_classes",
        "owl:AllDisjointProperties": "_all_disjoint_properties",
    },
    "functional": {
        "owl:FunctionalProperty": "_functional",
        "owl:InverseFunctionalProperty": "_inverse_functional",
    },
    "irreflexive": {"owl:IrreflexiveProperty": "_irreflexive"},
    "asymmetric": {"owl:AsymmetricProperty": "_asymmetric"},
    "key": {"owl:hasKey": "_key"},
    "same-as": {"owl:sameAs": "_same"},
    "different": {"owl:AllDifferent": "_all_different"},
    "negative": {"owl:sourceIndividual": "_negative"},
    "restriction": {
        "owl:someValuesFrom": "_some",
        "owl:allValuesFrom": "_only",
        "owl:hasValue": "_has_value",
        "owl:maxCardinality": "_at_most",
        "owl:maxQualifiedCardinality": "_at_most",
    },
    "intersection": {"owl:intersectionOf": "_intersection"},
    "union": {"owl:unionOf": "_union"},
    "complement": {"owl:complementOf": "_complement"},
    "one-of": {"owl:oneOf": "_one_of"},
    "datatype": {},
    "swrl": {},
}
_WITH_VALUES = ("owl:hasValue", "owl:maxCardinality", "owl:maxQualifiedCardinality")
_WITH_LISTS = ("propertyChainAxiom", "hasKey", "intersectionOf", "unionOf", "oneOf")


class _Untranslatable(Exception):
    """Says what an axiom holds that no rule can express."""


class Axioms:
    """``rules()`` gives the rules, and counts in ``left_out`` the axioms that got none."""

    def __init__(self, kg: KnowledgeGraph, kinds: list[str]) -> None:
        self._kg = kg
        self._kinds = kinds
        self.schema = Schema(kg)
        self.left_out: Counter[str] = Counter()
        self._descriptions = Descriptions(kg, self.schema)
        self._describe = cache(self._descriptions.of)
        self._read: list[tuple[str, int, Any]] = []  # The statements that the current axiom needs.

    def rules(self) -> list[Rule]:
        rules: list[Rule] = []
        for word, method in (item for kind in self._kinds for item in KINDS[kind].items()):
            translate: Callable[..., Drafts] = getattr(self, method)
            for statement in self._statements(word):
                self._read = []
                try:
                    drafts = list(translate(*statement))
                except _Untranslatable as reason:
                    self.left_out[f"{word} with {reason}"] += 1
                else:
                    rules += self._rules(drafts, word, *statement)
        rules += swrl_rules(self._kg, self.name, self.left_out) if "swrl" in self._kinds else ()
        return [*rules, *self._thing(rules), *self._nothing(), *self._ill_typed()]

    def _rules(self, drafts: list[Draft], word: str, *statement: Any) -> Iterator[Rule]:
        """A weak axiom's rules have its weak statements in their bodies, so they are weighed."""
        if drafts:
            premises = self._weak_parts(word, *statement) if self._weak else {}
            yield from _rules(drafts, self._text(word, *statement), premises.items())

    def _weak_parts(self, word: str, subject: int, value: Any = None) -> dict[Atom, float]:
        """The weak ones among an axiom's own statement and those that were read to translate it."""
        if value is None:
            word, value = "rdf:type", find_word(self._kg.entities, word)
        found = (self._weak.get(each) for each in [(word, subject, value), *self._read])
        return dict(filter(None, found))

    @cached_property
    def _weak(self) -> dict[tuple[str, Any, Any], tuple[Atom, float]]:
        """The graph's weak statements, by their word, their subject and their object."""
        found, entities = {}, self._kg.entities
        for (head, relation, tail), truth in self._kg.weak.items():
            word = "rdf:type" if relation in TYPE_NAMES else schema_word(relation) or relation
            ends = entities.exact(head), entities.exact(tail) if isinstance(tail, str) else tail
            for each in {word, f"rdf:{word}", f"rdfs:{word}", f"owl:{word}"}:  # A table's are bare.
                found[each, *ends] = Atom(relation, (head, tail)), truth.probability
        return found

    def _of(self, subject: int, word: str) -> list[int]:
        tails = self.schema.of(subject, word)
        self._read += [(word, subject, tail) for tail in tails]
        return tails

    def _statements(self, word: str) -> list[tuple[Any, ...]]:
        if word.partition(":")[2][0].isupper():
            return [(instance,) for instance in self.schema.instances(word)]
        values = self.schema.values(word) if word in _WITH_VALUES else []
        return [*map(tuple, self.schema.pairs(word).tolist()), *values]

    def _text(self, word: str, subject: int, value: int | Literal | None = None) -> str:
        describe, of = self._describe, self.schema.of
        if word.startswith("owl:All"):
            return f"{word} ({self._descriptions.listed(self._members(subject))})"
        if value is None:
            return f"{describe(subject, 1)} a {word}"
        if word == "owl:sourceIndividual":
            word, value = (
                "owl:NegativePropertyAssertion on",
                of(subject, "owl:assertionProperty")[0],
            )
            return f"{word} {describe(value, 1)}"
        if word in KINDS["restriction"]:
            subject = of(subject, "owl:onProperty")[0]
        if isinstance(value, Literal):
            return f"{describe(subject, 1)} {word} {value.text}"
        if word.endswith(_WITH_LISTS):
            start = "" if self._is_blank(subject) else f"{describe(subject)} "
            return f"{start}{word} ({self._descriptions.listed(self._items(value))})"
        return f"{describe(subject, 1)} {word} {describe(value, 1)}"

    def name(self, word: str) -> str:
        """How the graph spells a word of RDFS or OWL, or else its IRI."""
        kg, (prefix, _, local) = self._kg, word.partition(":")
        for names in (kg.entities,) if local[0].isupper() else (kg.relations, kg.properties):
            if (found := find_word(names, word)) is not None:
                return names[found]
        return self.schema.type_name if word == "rdf:type" else COMMON_PREFIXES[prefix] + local

    # Properties

    def _subproperty(self, narrow: int, wide: int, rule: str = "prp-spo1") -> Drafts:
        yield rule, self._edge(wide, X, Y), [self._edge(narrow, X, Y)]

    def _equivalent_properties(self, one: int, other: int) -> Drafts:
        yield from self._subproperty(one, other, "prp-eqp1")
        yield from self._subproperty(other, one, "prp-eqp2")

    def _domain(self, relation: int, kind: int) -> Drafts:
        yield "prp-dom", self._member(kind), [self._edge(relation, X, ANY)]

    def _range(self, relation: int, kind: int) -> Drafts:
        if self._datatype(kind) is None:
            yield "prp-rng", self._member(kind), [self._edge(relation, ANY, X)]
        else:
            yield from self._of_datatype(kind, [self._edge(relation, X, Y)])

    def _of_datatype(self, kind: int, body: list[Condition]) -> Drafts:
        datatype = self._datatype(kind)
        if datatype and "datatype" in self._kinds and schema_word(datatype) != "rdfs:Literal":
            misfit = Atom("rdf_in_datatype", (Y, datatype), negated=True)
            yield "dt-not-type", None, [*body, _is_literal(Y), misfit]

    def _inverse(self, one: int, other: int) -> Drafts:
        if not self._is_blank(one):  # A blank one only spells a property inside another axiom.
            yield "prp-inv2", self._edge(one, X, Y), [self._edge(other, Y, X)]
            yield "prp-inv1", self._edge(other, X, Y), [self._edge(one, Y, X)]

    def _symmetric(self, relation: int) -> Drafts:
        yield "prp-symp", self._edge(relation, X, Y), [self._edge(relation, Y, X)]

    def _transitive(self, relation: int) -> Drafts:
        steps = [self._edge(relation, X, Y), self._edge(relation, Y, Z)]
        yield "prp-trp", self._edge(relation, X, Z), steps

    def _chain(self, relation: int, steps: int) -> Drafts:
        links = self._items(steps, MAX_BODY)
        stops = [X, *(Variable(f"Y{i}") for i in range(1, len(links))), Z]
        body = [self._edge(link, *ends) for link, ends in zip(links, pairwise(stops), strict=True)]
        yield "prp-spo2", self._edge(relation, X, Z), body

    def _irreflexive(self, relation: int) -> Drafts:
        yield "prp-irp", None, [self._edge(relation, X, X)]

    def _asymmetric(self, relation: int) -> Drafts:
        both_ways = self._edge(relation, X, Y), self._edge(relation, Y, X)
        yield "prp-asyp", None, [*both_ways, Comparison(X, "@=<", Y)]

    def _disjoint_properties(self, *relations: int, rule: str = "prp-pdw") -> Drafts:
        for pair in combinations(sorted(relations), 2):
            yield rule, None, [self._edge(relation, X, Y) for relation in pair]

    def _all_disjoint_properties(self, axiom: int) -> Drafts:
        return self._disjoint_properties(*self._members(axiom), rule="prp-adp")

    def _negative(self, axiom: int, source: int) -> Drafts:
        values = self._target_values.get(axiom, [])
        self._read += [("owl:targetValue", axiom, value) for value in values]
        targets = [*self._of(axiom, "owl:targetIndividual"), *values]
        for relation in self._of(axiom, "owl:assertionProperty"):
            for target in targets:
                rule = "prp-npa2" if isinstance(target, Literal) else "prp-npa1"
                yield rule, None, [self._edge(relation, self._term(source), self._term(target))]

    # Equality

    def _functional(self, relation: int) -> Drafts:
        return self._one_value("prp-fp", relation, [])

    def _one_value(self, rule: str, relation: int, scope: list[Condition]) -> Drafts:
        """With at most one value, two individuals are the same, and two literals a violation."""
        body = [self._edge(relation, X, Y), self._edge(relation, X, Z), *scope]
        if relation in self._datatype_properties:
            yield rule, None, [*body, Comparison(Y, "@<", Z)]
            return
        yield rule, None, [*body, _is_literal(Y), _is_literal(Z), Comparison(Y, "@<", Z)]
        names = [_is_literal(Y, negated=True), _is_literal(Z, negated=True)]
        yield rule, self._equal(Y, Z), [*body, Comparison(Y, "\\=", Z), *names]

    def _inverse_functional(self, relation: int) -> Drafts:
        edges = self._edge(relation, X, Z), self._edge(relation, Y, Z)
        yield "prp-ifp", self._equal(X, Y), [*edges, Comparison(X, "\\=", Y)]

    def _key(self, kind: int, keys: int) -> Drafts:
        body = [*self._test(kind, X)]
        for number, relation in enumerate(self._items(keys, MAX_BODY // 3), 1):
            body += [self._edge(relation, who, Variable(f"Z{number}")) for who in (X, Y)]
        yield "prp-key", self._equal(X, Y), [*body, *self._test(kind, Y), Comparison(X, "\\=", Y)]

    def _same(self, one: int, other: int) -> Drafts:
        """For classes and properties only: the general rules of equality cover individuals."""
        if not self.vocabulary.isdisjoint((one, other)):
            names = {self._kg.entities[one], self._kg.entities[other]}
            for pair in ((one, other), (other, one)):
                if not names.isdisjoint(self._classes):
                    yield from self._subclass(*pair, "eq-rep-o")
                if not names.isdisjoint(self._properties):
                    yield from self._subproperty(*pair, "eq-rep-p")

    def _all_different(self, axiom: int) -> Drafts:
        """Each member gets a helper fact, so that one constraint serves all pairs."""
        members, name, listed = self._members(axiom), self.name("owl:members"), self._term(axiom)
        for member in members:
            yield "eq-diff2", Atom(name, (listed, self._term(member), "different")), []
        pair = [Atom(name, (listed, who, "different")) for who in (X, Y)]
        yield "eq-diff2", None, [self._equal(X, Y), *pair, Comparison(X, "@<", Y)]
        for member in (member for member, times in Counter(members).items() if times > 1):
            yield "eq-diff2", None, [Atom(name, (listed, self._term(member), "different"))]

    def _equal(self, one: Term, other: Term) -> Atom:
        return Atom(self.name("owl:sameAs"), (one, other))

    # Classes

    def _subclass(self, narrow: int, wide: int, rule: str = "cax-sco") -> Drafts:
        yield rule, self._member(wide), [self._member(narrow)]

    def _equivalent_classes(self, one: int, other: int) -> Drafts:
        yield from self._subclass(one, other, "cax-eqc1")
        yield from self._subclass(other, one, "cax-eqc2")

    def _disjoint_classes(self, *classes: int, rule: str = "cax-dw") -> Drafts:
        for pair in combinations(sorted(classes), 2):
            yield rule, None, [self._member(kind) for kind in pair]

    def _all_disjoint_classes(self, axiom: int) -> Drafts:
        return self._disjoint_classes(*self._members(axiom), rule="cax-adc")

    def _complement(self, kind: int, other: int) -> Drafts:
        return self._disjoint_classes(kind, other, rule="cls-com")

    def _intersection(self, kind: int, parts: int) -> Drafts:
        items = self._items(parts, MAX_BODY)
        yield "cls-int1", self._member(kind), [self._member(item) for item in items]
        for item in items:
            yield from self._subclass(kind, item, "cls-int2")
            yield "scm-int", self._below(kind, item), []

    def _union(self, kind: int, parts: int) -> Drafts:
        for item in self._items(parts):
            yield from self._subclass(item, kind, "cls-uni")
            yield "scm-uni", self._below(item, kind), []

    def _below(self, narrow: int, wide: int) -> Atom:
        return Atom(self.name("rdfs:subClassOf"), (self._term(narrow), self._term(wide)))

    def _one_of(self, kind: int, members: int) -> Drafts:
        for item in self._items(members):
            yield "cls-oo", self._member(kind, self._term(item)), []

    def _some(self, kind: int, filler: int) -> Drafts:
        for relation in self._of(kind, "owl:onProperty"):
            test = self._test(filler, Y)
            edge = self._edge(relation, X, Y if test else ANY)
            yield "cls-svf1" if test else "cls-svf2", self._member(kind), [edge, *test]

    def _only(self, kind: int, filler: int) -> Drafts:
        for relation in self._of(kind, "owl:onProperty"):
            body: list[Condition] = [self._member(kind), self._edge(relation, X, Y)]
            if self._datatype(filler) is None:
                yield "cls-avf", self._member(filler, Y), body
            else:
                yield from self._of_datatype(filler, body)

    def _has_value(self, kind: int, value: int | Literal) -> Drafts:
        for relation in self._of(kind, "owl:onProperty"):
            edge = self._edge(relation, X, self._term(value))
            yield "cls-hv1", edge, [self._member(kind)]
            yield "cls-hv2", self._member(kind), [edge]

    def _at_most(self, kind: int, limit: int | Literal) -> Drafts:
        count, of = read(self._term(limit)), self._of
        fillers = of(kind, "owl:onClass") + of(kind, "owl:onDataRange")
        of_y, of_z = ([part for f in fillers for part in self._test(f, v)] for v in (Y, Z))
        for relation in of(kind, "owl:onProperty"):
            if count == 0:
                body = [self._member(kind), self._edge(relation, X, Y), *of_y]
                yield "cls-maxqc1" if fillers else "cls-maxc1", None, body
            elif count == 1:
                rule = "cls-maxqc3" if fillers else "cls-maxc2"
                yield from self._one_value(rule, relation, [self._member(kind), *of_y, *of_z])

    def _thing(self, rules: list[Rule]) -> Iterator[Rule]:
        """That all is an ``owl:Thing`` is derived only where something follows from it."""
        thing = Atom(self.name("owl:Thing"), (X,)) if rules else None
        if thing and any(thing in rule.body for rule in rules):
            for kind in self.schema.instances("owl:Class"):
                self._read = []
                yield from self._rules(
                    [("scm-cls", thing, [self._member(kind)])], "owl:Class", kind
                )

    def _nothing(self) -> Iterator[Rule]:
        words = ("rdf:type", "rdfs:subClassOf", "owl:equivalentClass", "rdfs:domain", "rdfs:range")
        if "disjoint" in self._kinds and any(len(self.schema.pairs(word)) for word in words):
            name = self.name("owl:Nothing")
            if schema_word(name) and self._kg.entities.exact(name) is not None:
                text = "owl:Nothing has no members"
                yield from _rules([("cls-nothing2", None, [Atom(name, (X,))])], text)

    def _ill_typed(self) -> Iterator[Rule]:
        kg = self._kg
        literals = kg.literals if "datatype" in self._kinds else ()
        if ill := [number for number, each in enumerate(literals) if is_ill_typed(each)]:
            rows = kg.attribute_array[np.isin(kg.attribute_array[:, 2], ill)]
            for name in (kg.properties[number] for number in np.unique(rows[:, 1]).tolist()):
                body = [Atom(name, (X, Y)), Atom("rdf_is_ill_typed", (Y,))]
                yield from _rules([("dt-not-type", None, body)], "a value is one of its datatype")

    # The parts of rules

    def _member(self, kind: int, who: Term = X) -> Atom:
        return Atom(self._kg.entities[kind], (who,))

    def _test(self, kind: int, who: Variable) -> list[Condition]:
        """What it takes for a value that has been found to be of a class or a datatype."""
        if datatype := self._datatype(kind):
            return [Atom("rdf_in_datatype", (who, datatype))]
        is_thing = schema_word(self._kg.entities[kind]) == "owl:Thing"
        return [] if is_thing else [self._member(kind, who)]

    def _edge(self, relation: int, head: Term, tail: Term) -> Atom:
        if self._is_blank(relation) and (inverse := self._of(relation, "owl:inverseOf")):
            relation, head, tail = inverse[0], tail, head
        if self._is_blank(relation):
            raise _Untranslatable("an anonymous property")
        return Atom(self._kg.entities[relation], (head, tail))

    def _term(self, value: int | Literal) -> str | Literal:
        return value if isinstance(value, Literal) else self._kg.entities[value]

    def _datatype(self, kind: int) -> str | None:
        """The built-in datatype that this is, or that it is defined to equal."""
        pending = [kind]
        for each in pending:
            if (iri := expanded(self._kg.entities[each].strip("<>"), COMMON_PREFIXES)) in DATATYPES:
                self._read += [("owl:equivalentClass", *step) for step in pairwise(pending)]
                return iri
            pending += set(self.schema.of(each, "owl:equivalentClass")).difference(pending)
        return None

    def _members(self, axiom: int) -> list[int]:
        lists = self._of(axiom, "owl:members") + self._of(axiom, "owl:distinctMembers")
        return self._items(lists[0] if lists else None)

    def _items(self, cell: int | None, most: int | None = None) -> list[int]:
        items = None if cell is None else self.schema.members(cell)
        link = cell or 0
        for _ in items if items and self._weak else ():
            self._of(link, "rdf:first")
            link = self._of(link, "rdf:rest")[-1]
        if not items:
            of_values = cell in dict(self.schema.values("rdf:first"))
            raise _Untranslatable("a list of values" if of_values else "an empty or broken list")
        if most is not None and len(items) > most:
            raise _Untranslatable(f"over {most} items")
        return items

    def _is_blank(self, entity: int) -> bool:
        return self._kg.entities[entity].startswith("_:")

    @cached_property
    def vocabulary(self) -> set[int]:
        """The entities that are classes or properties."""
        ids = map(self._kg.entities.exact, self._classes | self._properties)
        return {found for found in ids if found is not None}

    @cached_property
    def _classes(self) -> set[str]:
        return self.schema.classes | self.schema.nested_classes

    @cached_property
    def _properties(self) -> set[str]:
        return {*self.schema.properties, *self._kg.relations, *self._kg.properties}

    @cached_property
    def _datatype_properties(self) -> set[int]:
        likely = Schema(self._kg.likely())
        ranges = likely.pairs("rdfs:range").tolist()
        typed = {relation for relation, kind in ranges if self._datatype(kind)}
        return typed.union(likely.instances("owl:DatatypeProperty"))

    @cached_property
    def _target_values(self) -> dict[int, list[int | Literal]]:
        """The ``owl:targetValue`` of each axiom: a literal, or in a table a name."""
        word = "owl:targetValue"
        pairs = (*self.schema.values(word), *self.schema.pairs(word).tolist())
        return {axiom: [value] for axiom, value in pairs}


def _rules(
    drafts: Iterable[Draft], text: str, premises: Collection[tuple[Atom, float]] = ()
) -> Iterator[Rule]:
    text = text if text.isprintable() else repr(text)[1:-1]  # It goes into a comment.
    for rule, head, body in drafts:
        if (head,) != (body := tuple(body)):
            yield Rule(head, (*body, *dict(premises)), axiom=Axiom(rule, text, premises))


def _is_literal(term: Variable, *, negated: bool = False) -> Atom:
    return Atom("rdf_is_literal", (term,), negated=negated)
