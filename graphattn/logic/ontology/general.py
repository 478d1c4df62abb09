"""The rules that are the same for every ontology: about its own vocabulary, and about equality.

What holds of everything is not derived: ``x owl:sameAs x``, ``c rdfs:subClassOf c``, ``owl:Thing``
above a class and ``owl:Nothing`` below it. A rule that would read such a fact has a variant.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from graphattn.logic.language.bodies import alternatives, equalities, map_terms, substitute
from graphattn.logic.language.parser import parse_rules
from graphattn.logic.language.rule import Axiom, Rule
from graphattn.logic.language.syntax import RDF, Atom, Comparison, Condition, Term

_BELOW_CLASS = """(rdfs:subClassOf(Y, Z) ; Y = Z, owl:Class(Y) ; Z = owl:Thing, owl:Class(Y))"""
_BELOW_PROPERTY = """(rdfs:subPropertyOf(P, Q)
    ; P = Q, (owl:ObjectProperty(P) ; owl:DatatypeProperty(P) ; rdf:Property(P)))"""
_ON = r"owl:onProperty(C, P), owl:onProperty(D, Q), C \= D"

HIERARCHY = {
    "scm-sco: rdfs:subClassOf is transitive": r"""
        rdfs:subClassOf(X, Z) :- rdfs:subClassOf(X, Y), rdfs:subClassOf(Y, Z), X \= Z.""",
    "scm-eqc1: owl:equivalentClass is rdfs:subClassOf both ways": r"""
        rdfs:subClassOf(X, Y) :-
            (owl:equivalentClass(X, Y) ; owl:equivalentClass(Y, X)), X \= Y.""",
    "scm-eqc2: rdfs:subClassOf both ways is owl:equivalentClass": r"""
        owl:equivalentClass(X, Y) :- rdfs:subClassOf(X, Y), rdfs:subClassOf(Y, X), X \= Y.""",
    "scm-spo: rdfs:subPropertyOf is transitive": r"""
        rdfs:subPropertyOf(X, Z) :- rdfs:subPropertyOf(X, Y), rdfs:subPropertyOf(Y, Z), X \= Z.""",
    "scm-eqp1: owl:equivalentProperty is rdfs:subPropertyOf both ways": r"""
        rdfs:subPropertyOf(X, Y) :-
            (owl:equivalentProperty(X, Y) ; owl:equivalentProperty(Y, X)), X \= Y.""",
    "scm-eqp2: rdfs:subPropertyOf both ways is owl:equivalentProperty": r"""
        owl:equivalentProperty(X, Y) :-
            rdfs:subPropertyOf(X, Y), rdfs:subPropertyOf(Y, X), X \= Y.""",
    "scm-dom1: rdfs:domain widens": """
        rdfs:domain(P, D) :- rdfs:domain(P, C), rdfs:subClassOf(C, D).""",
    "scm-dom2: rdfs:domain is inherited": """
        rdfs:domain(P, C) :- rdfs:domain(Q, C), rdfs:subPropertyOf(P, Q).""",
    "scm-rng1: rdfs:range widens": """
        rdfs:range(P, D) :- rdfs:range(P, C), rdfs:subClassOf(C, D).""",
    "scm-rng2: rdfs:range is inherited": """
        rdfs:range(P, C) :- rdfs:range(Q, C), rdfs:subPropertyOf(P, Q).""",
}
# These find subclasses whose members follow from no other rule.
RESTRICTIONS = {
    "scm-hv: owl:hasValue of a wider property": f"""rdfs:subClassOf(C, D) :-
        owl:hasValue(C, V), owl:hasValue(D, V), {_ON}, {_BELOW_PROPERTY}.""",
    "scm-svf1: owl:someValuesFrom a wider class": f"""rdfs:subClassOf(C, D) :-
        owl:someValuesFrom(C, Y), {_BELOW_CLASS}, owl:someValuesFrom(D, Z), {_ON}, P = Q.""",
    "scm-svf2: owl:someValuesFrom of a wider property": f"""rdfs:subClassOf(C, D) :-
        owl:someValuesFrom(C, Y), owl:someValuesFrom(D, Y), {_ON}, {_BELOW_PROPERTY}.""",
    "scm-avf1: owl:allValuesFrom a wider class": f"""rdfs:subClassOf(C, D) :-
        owl:allValuesFrom(C, Y), {_BELOW_CLASS}, owl:allValuesFrom(D, Z), {_ON}, P = Q.""",
    "scm-avf2: owl:allValuesFrom of a narrower property": f"""rdfs:subClassOf(D, C) :-
        owl:allValuesFrom(C, Y), owl:allValuesFrom(D, Y), {_ON}, {_BELOW_PROPERTY}.""",
}
# For an ontology that puts something above owl:Thing, or below owl:Nothing.
THING = {
    "scm-cls: owl:Thing is above every class": r"""
        rdfs:subClassOf(C, owl:Thing) :- owl:Class(C), C \= owl:Thing."""
}
NOTHING = {
    "scm-cls: owl:Nothing is below every class": r"""
        rdfs:subClassOf(owl:Nothing, C) :- owl:Class(C), C \= owl:Nothing."""
}
EQUALITY = {
    "eq-sym: owl:sameAs is symmetric": "owl:sameAs(Y, X) :- owl:sameAs(X, Y).",
    "eq-trans: owl:sameAs is transitive": r"""
        owl:sameAs(X, Z) :- owl:sameAs(X, Y), owl:sameAs(Y, Z), X \= Z.""",
    "eq-rep-s: owl:sameAs replaces a subject": r"""
        rdf(Y, P, O) :- owl:sameAs(X, Y), rdf(X, P, O), P \= owl:sameAs.""",
    "eq-rep-o: owl:sameAs replaces an object": r"""
        rdf(S, P, Y) :- owl:sameAs(X, Y), rdf(S, P, X), P \= owl:sameAs, P \= rdf:type.""",
}
DIFFERENT = {
    "eq-diff1: owl:differentFrom excludes owl:sameAs": r"""
        :- owl:differentFrom(X, Y), owl:sameAs(X, Y), X @=< Y.
        :- owl:differentFrom(X, X), \+ owl:sameAs(X, _)."""
}


def spelled(table: dict[str, str], name: Callable[[str], str]) -> Iterator[Rule]:
    """The table's rules, without ``;`` and with each word as ``name`` spells it."""

    def term(each: Term) -> Term:
        return name(each) if isinstance(each, str) else each

    def condition(part: Condition) -> Condition:
        if isinstance(part, Atom) and part.signature != RDF:
            part = replace(part, predicate=name(part.predicate))
        return replace(map_terms(part, term), position=None)

    for axiom, text in table.items():
        number, _, meaning = axiom.partition(": ")
        for rule in _parsed(text):
            head = rule.head and condition(rule.head)
            assert isinstance(head, Atom | None)
            yield Rule(head, tuple(map(condition, rule.body)), axiom=Axiom(number, meaning))


@cache
def _parsed(text: str) -> list[Rule]:
    rules = []
    for rule in parse_rules(text).rules:
        for body in alternatives(rule.body):
            same = equalities(body)
            kept = (p for p in body if not (isinstance(p, Comparison) and p.operator == "="))
            rules.append(Rule(rule.head, tuple(substitute(part, same) for part in kept)))
    return rules
