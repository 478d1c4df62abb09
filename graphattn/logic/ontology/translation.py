"""An ontology's rules: those of its stated axioms, then those of the axioms that they derive."""

from collections.abc import Iterable

import numpy as np

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.names import local_name
from graphattn.kg.schema import Schema, find_word, schema_word
from graphattn.kg.vocabulary import RDF_TYPE
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.rule_set import MAX_SIZE, RuleSet
from graphattn.logic.language.syntax import reads
from graphattn.logic.ontology import general
from graphattn.logic.ontology.axioms import KINDS, Axioms
from graphattn.logic.ontology.profile import outside_the_profile

_KIND_OF = {word: kind for kind, words in KINDS.items() for word in words}
_PARTS_OF_AXIOMS = {
    *("owl:onProperty", "owl:onClass", "owl:members", "owl:distinctMembers", "rdf:first"),
    *("rdf:rest", "owl:assertionProperty", "owl:targetIndividual", "owl:targetValue"),
}
_AXIOM_WORDS = {*_KIND_OF, *_PARTS_OF_AXIOMS} - {"owl:sameAs"}


def translate(kg: KnowledgeGraph, kinds: list[str]) -> tuple[list[Rule], dict[str, int]]:
    """The rules for these kinds of axioms, and how many axioms were left out, by their reason."""
    stated = Axioms(kg, kinds)
    rules = dict.fromkeys(_rules(kg, stated, kinds))
    while needed := _sources_of_axioms(kg, stated, list(rules)):
        grown, size = _with_derived_axioms(kg, needed), len(rules)
        for rule in _rules(grown, Axioms(grown, kinds), kinds):
            rules.setdefault(rule)
        if len(rules) == size or _sources_of_axioms(kg, stated, list(rules)) == needed:
            break
    left_out = stated.left_out + outside_the_profile(kg, stated.schema)
    return list(rules), dict(sorted(left_out.items()))


def equality_rules(same_as: str) -> list[Rule]:
    """What ``owl:sameAs`` means, for a graph that spells it ``same_as``."""
    names = {"owl:sameAs": same_as, "rdf:type": RDF_TYPE}
    return list(general.spelled(general.EQUALITY, names.__getitem__))


def named_classes(schema: Schema) -> list[str]:
    classes = sorted(schema.classes | schema.nested_classes)
    return [name for name in classes if not (is_blank(name) or schema_word(name))]


def with_members(
    kg: KnowledgeGraph, schema: Schema, names: list[str]
) -> tuple[KnowledgeGraph, dict[str, str]]:
    """The graph's axioms with a new entity in each of these classes, and each one's class."""
    classes: dict[str, str] = {}
    for name in names:
        member = f"some {local_name(name)}"
        while member in classes or kg.entities.exact(member) is not None:
            member += "'"
        classes[member] = name
    relations = list(dict.fromkeys([*kg.relations, schema.type_name]))
    kinds = enumerate(map(kg.entities.index, classes.values()), len(kg.entities))
    rows = [(member, relations.index(schema.type_name), kind) for member, kind in kinds]
    triples = [*kg.triple_array[schema.is_axiom(kg.triple_array)].tolist(), *rows]
    return kg.with_triples(triples, entities=[*kg.entities, *classes], relations=relations), classes


def concludes_equality(rule: Rule) -> bool:
    head = rule.head
    if head is None or len(head.terms) != 2:
        return False
    return head.predicate == "sameAs" or schema_word(head.predicate) == "owl:sameAs"


def _rules(kg: KnowledgeGraph, axioms: Axioms, kinds: list[str]) -> list[Rule]:
    rules, schema = axioms.rules(), axioms.schema
    heads = {rule.head.predicate for rule in rules if rule.head}

    def occurs(word: str) -> bool:
        name = axioms.name(word)
        return name in heads or name in kg.relations[:] or name in kg.properties[:]

    tables: list[dict[str, str]] = []
    if any(map(occurs, (word for word in _KIND_OF if "sub" in word or "equivalent" in word))):
        tables += [general.HIERARCHY]
    if "restriction" in kinds and occurs("owl:onProperty"):
        tables += [general.HIERARCHY, general.RESTRICTIONS]
    if tables:
        equal, parts = schema.pairs("owl:equivalentClass"), schema.pairs("rdf:first")[:, 1]
        below = np.concatenate([schema.pairs("rdfs:subClassOf")[:, 0], equal.ravel(), parts])
        tables += [general.THING] * (find_word(kg.entities, "owl:Thing") in below.tolist())
        tables += [general.NOTHING] * (find_word(kg.entities, "owl:Nothing") is not None)
    candidates = [rule for table in tables for rule in general.spelled(table, axioms.name)]
    candidates = [rule for rule in candidates if _is_chosen(rule, kinds)]
    known = {*heads, *kg.relations, *kg.properties, *(schema.classes if tables else ())}
    rules += _able_to_run(candidates, known)
    if "same-as" in kinds and occurs("owl:sameAs"):
        rules += equality_rules(axioms.name("owl:sameAs"))
    if "different" in kinds and occurs("owl:differentFrom"):
        rules += general.spelled(general.DIFFERENT, axioms.name)
    return rules


def _is_chosen(rule: Rule, kinds: list[str]) -> bool:
    needed = {_KIND_OF.get(schema_word(atom.predicate) or "") for atom in rule.atoms()}
    if rule.axiom.name in ("scm-eqc1", "scm-eqp1"):
        needed -= {"subclass", "subproperty"}
    return needed <= {*kinds, None}


def _able_to_run(rules: list[Rule], known: set[str]) -> list[Rule]:
    """Those whose atoms are all ``known``, or are derived by others of them."""
    able: list[Rule] = []
    while True:
        before = len(able)
        able = [r for r in rules if all(atom.predicate in known for atom, _ in reads(r.body))]
        if len(able) == before:
            return able
        known = known | {rule.head.predicate for rule in able if rule.head}


def _sources_of_axioms(kg: KnowledgeGraph, axioms: Axioms, rules: list[Rule]) -> list[Rule]:
    """The rules to run in order to find every derived axiom, which for most ontologies are none."""
    rules = [rule for rule in rules if rule.head]
    if not rules:
        return []
    words = {axioms.name(word) for word in (*_AXIOM_WORDS, "rdf:type")}
    stated = {*kg.relations, *kg.properties, *(rule.head.predicate for rule in rules if rule.head)}
    makers = [
        rule
        for rule in rules
        if rule.head and rule.head.predicate in words and not _is_about_schema(rule)
        if all(len(atom.terms) != 2 or atom.predicate in stated for atom, _ in reads(rule.body))
    ]
    if makers or (any(map(concludes_equality, rules)) and _has_puns(kg, axioms)):
        return rules
    if any(rule.axiom in general.RESTRICTIONS for rule in rules):
        return [r for r in rules if _is_about_schema(r) and r.head and len(r.head.terms) == 2]
    return []


def _is_about_schema(rule: Rule) -> bool:
    return rule.axiom.name.startswith("scm-")


def _has_puns(kg: KnowledgeGraph, axioms: Axioms) -> bool:
    """Whether a class or a property is also an individual, which may turn out to equal another."""
    plain = [i for i, name in enumerate(kg.relations) if schema_word(name) in (None, "owl:sameAs")]
    plain = [i for i in plain if i not in axioms.schema.type_relations]
    ends = kg.triple_array[np.isin(kg.triple_array[:, 1], plain), ::2]
    return bool(np.isin(ends, list(axioms.vocabulary)).any())


def _with_derived_axioms(kg: KnowledgeGraph, rules: list[Rule]) -> KnowledgeGraph:
    """The graph with the axioms that follow, except the shortcuts within a hierarchy."""
    from graphattn.logic.binding.program import Program  # These load Numba.
    from graphattn.logic.inference.export import grown_graph
    from graphattn.logic.inference.truths import Truths

    truths = Truths(Program(RuleSet(rules), kg), "max-product", None, MAX_SIZE)
    truths.derive(truths.program.clauses)
    ran = enumerate(clause.written for clause in truths.program.ran)
    steps = {n for n, r in ran if _is_about_schema(r) and r.axiom not in general.RESTRICTIONS}
    return KnowledgeGraph(**grown_graph(truths, 0, not_by=steps)[0])


def chosen_kinds(axioms: Iterable[str] | None) -> list[str]:
    wanted = KINDS if axioms is None else [axioms] if isinstance(axioms, str) else list(axioms)
    for kind in wanted:
        if kind not in KINDS:
            advice = did_you_mean(kind, KINDS) or f" The kinds are {', '.join(KINDS)}."
            raise InputError(f"{kind!r} is not a kind of axiom.{advice}")
    return [kind for kind in KINDS if kind in wanted]
