"""What the tests of knowledge graphs share."""

from collections import Counter

import pytest

from graphattn import InputError, KnowledgeGraph

EX = "http://example.org/"
XSD = "http://www.w3.org/2001/XMLSchema#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
PREFIXES = f"@prefix ex: <{EX}> . @prefix xsd: <{XSD}> .\n"
XML_OPEN = f'<rdf:RDF xmlns:rdf="{RDF}" xmlns:ex="{EX}">'
PARSERS = ["rdflib", "oxigraph"]


def statements(kg):
    """Every statement, spelled out."""
    names = kg.entities
    return {(names[h], kg.relations[r], names[t]) for h, r, t in kg.triples.tolist()} | {
        (names[s], kg.properties[p], kg.literals[o]) for s, p, o in kg.attributes.tolist()
    }


def shape(kg):
    """The statements with each blank node as "_", and the number of entities."""

    def hidden(term):
        return "_" if isinstance(term, str) and term.startswith("_:") else term

    return Counter(tuple(map(hidden, row)) for row in statements(kg)), len(kg.entities)


def write(folder, content, name="graph"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(folder, content, name="graph", **options):
    return KnowledgeGraph.load(write(folder, content, name), **options)


def refusal(folder, content, name="graph", **options):
    """The message with which loading fails. It must name the file."""
    with pytest.raises(InputError) as caught:
        load(folder, content, name, **options)
    message = str(caught.value)
    assert message.startswith(str(folder / name))
    return message.removeprefix(str(folder / name))
