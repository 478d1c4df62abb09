"""The IRIs that have a meaning here, and the prefixes that need no declaration."""

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
XSD = "http://www.w3.org/2001/XMLSchema#"
SKOS = "http://www.w3.org/2004/02/skos/core#"

RDF_TYPE = RDF + "type"
TYPE_WORD = "rdf:type"
# With a file's name, the base of its relative IRIs: names do not depend on where the file lies.
BASE = "http://graphattn.invalid/"

COMMON_PREFIXES = {
    "rdf": RDF,
    "rdfs": RDFS,
    "owl": OWL,
    "xsd": XSD,
    "skos": SKOS,
    "dc": "http://purl.org/dc/elements/1.1/",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "schema": "https://schema.org/",
}

# How a graph says "is an instance of", most explicit first. Tables use the later spellings.
TYPE_NAMES = (RDF_TYPE, f"<{RDF_TYPE}>", TYPE_WORD, "a", "type")
