"""Seeded random ontologies, and their meaning according to owlrl."""

import random

import rdflib
from rdflib import OWL, RDF, RDFS, BNode, Literal, URIRef
from rdflib.collection import Collection

EX = rdflib.Namespace("http://example.org/")
_REFLEXIVE = {
    *(OWL.sameAs, RDFS.subClassOf, RDFS.subPropertyOf),
    *(OWL.equivalentClass, OWL.equivalentProperty),
}
_ANNOTATIONS = {OWL.AnnotationProperty, RDFS.Datatype}


def random_ontology(seed, *, constraints):
    """Every kind of axiom and class expression, on either side, and individuals to act on."""
    graph, rng = rdflib.Graph(), random.Random(seed)
    classes, properties, individuals = (
        [EX[f"{letter}{i}"] for i in range(count)]
        for letter, count in zip("Cpi", (7, 6, 8), strict=True)
    )
    graph += [(each, RDF.type, OWL.Class) for each in classes]
    graph += [(each, RDF.type, OWL.ObjectProperty) for each in properties]

    def node(*pairs):
        blank = BNode(f"b{rng.getrandbits(48)}")
        for pair in pairs:
            graph.add((blank, *pair))
        return blank

    def listed(items, count=2):
        return Collection(graph, node(), rng.sample(items, count)).uri

    def padded(items, count):
        """owlrl overlooks the last member of these lists."""
        return Collection(graph, node(), [*rng.sample(items, count), EX.unused]).uri

    def key():
        """owlrl overlooks a key's last property too."""
        chosen = rng.sample(properties, rng.randint(1, 2))
        return Collection(graph, node(), [*chosen, chosen[0]]).uri

    def restriction(*pairs):
        return node((RDF.type, OWL.Restriction), (OWL.onProperty, relation()), *pairs)

    def relation():
        return rng.choice(properties)

    def individual():
        return rng.choice(individuals)

    def count():
        return Literal(rng.randint(not constraints, 1), datatype=rdflib.XSD.nonNegativeInteger)

    expressions = [
        lambda: restriction((OWL.someValuesFrom, rng.choice([kind, kind, lambda: OWL.Thing])())),
        lambda: restriction((OWL.allValuesFrom, kind())),
        lambda: restriction((OWL.hasValue, individual())),
        lambda: restriction((OWL.maxCardinality, count())),
        lambda: restriction((OWL.maxQualifiedCardinality, count()), (OWL.onClass, kind())),
        lambda: node((RDF.type, OWL.Class), (OWL.intersectionOf, listed([kind(), kind()]))),
        lambda: node((RDF.type, OWL.Class), (OWL.unionOf, listed([kind(), kind()]))),
        lambda: node((RDF.type, OWL.Class), (OWL.oneOf, listed(individuals))),
        *[lambda: node((RDF.type, OWL.Class), (OWL.complementOf, kind()))] * constraints,
    ]

    def kind():
        return rng.choice(classes) if rng.random() < 0.6 else rng.choice(expressions)()

    traits = [OWL.SymmetricProperty, OWL.TransitiveProperty]
    traits += [OWL.FunctionalProperty, OWL.InverseFunctionalProperty]
    axioms = [
        *[lambda: (kind(), RDFS.subClassOf, kind())] * 4,
        lambda: (kind(), OWL.equivalentClass, kind()),
        lambda: (relation(), rng.choice([RDFS.domain, RDFS.range]), kind()),
        lambda: (relation(), RDFS.subPropertyOf, relation()),
        lambda: (relation(), rng.choice([OWL.inverseOf, OWL.equivalentProperty]), relation()),
        *[lambda: (relation(), RDF.type, rng.choice(traits))] * 2,
        lambda: (relation(), OWL.propertyChainAxiom, listed(properties)),
        lambda: (kind(), OWL.hasKey, key()),
        lambda: (individual(), OWL.sameAs, individual()),
    ]
    denials = [
        lambda: (kind(), OWL.disjointWith, kind()),
        lambda: (kind(), RDFS.subClassOf, OWL.Nothing),
        lambda: (relation(), OWL.propertyDisjointWith, relation()),
        lambda: (relation(), RDF.type, OWL.IrreflexiveProperty),
        lambda: (relation(), RDF.type, OWL.AsymmetricProperty),
        lambda: (individual(), OWL.differentFrom, individual()),
        lambda: (node((OWL.members, padded(individuals, 4))), RDF.type, OWL.AllDifferent),
        lambda: (node((OWL.members, listed(classes, 3))), RDF.type, OWL.AllDisjointClasses),
        lambda: (node((OWL.members, padded(properties, 3))), RDF.type, OWL.AllDisjointProperties),
        lambda: (
            node((OWL.sourceIndividual, individual()), (OWL.assertionProperty, relation())),
            OWL.targetIndividual,
            individual(),
        ),
    ]
    graph += [rng.choice(axioms)() for _ in range(9)]
    graph += [rng.choice(denials)() for _ in range(2 * constraints)]
    graph += [(individual(), RDF.type, kind()) for _ in range(6)]
    graph += [(individual(), relation(), individual()) for _ in range(12)]
    return graph


def statements(kg):
    """As rdflib's terms. Unlike in ``to_rdflib``, a blank node keeps its name."""
    nodes = [BNode(name[2:]) if name[:2] == "_:" else URIRef(name) for name in kg.entities]
    values = [Literal(text, lang or None, kind or None) for text, kind, lang in kg.literals]
    return [
        (nodes[s], URIRef(predicates[p]), objects[o])
        for rows, predicates, objects in (
            (kg.triple_array, kg.relations, nodes),
            (kg.attribute_array, kg.properties, values),
        )
        for s, p, o in rows.tolist()
    ]


def owlrl_closure(kg):
    """The closure, and whether owlrl has found a contradiction."""
    import owlrl

    closure = rdflib.Graph()
    closure += statements(kg)
    reasoner = owlrl.OWLRL_Semantics(closure, axioms=False, daxioms=False)
    reasoner.closure()
    return closure, bool(reasoner.error_messages)


def informative(triples):
    """Without what holds in every ontology, what is no RDF, and owlrl's own error messages."""
    return {
        (s, p, o)
        for s, p, o in triples
        if not isinstance(s, Literal) and not isinstance(p, BNode)
        if not (s == o and p in _REFLEXIVE) and OWL.Thing not in (s, o) and s != OWL.Nothing
        if not (p == OWL.disjointWith and s.startswith(str(rdflib.XSD)))
        if not (p == RDF.type and o in _ANNOTATIONS) and "agent-ont#" not in f"{p}{o}"
    }
