"""Reading RDF/XML with rdflib, since pyoxigraph refuses entities, comments and empty literals.

Its parser is driven directly, because ``Graph.parse`` opens URLs and normalises literals.
"""

import io
import re
from types import SimpleNamespace
from typing import Any
from xml.etree.ElementTree import canonicalize
from xml.sax.expatreader import ExpatParser
from xml.sax.handler import feature_namespaces
from xml.sax.xmlreader import InputSource

import pyoxigraph as ox
import rdflib
from rdflib.plugins.parsers import rdfxml

from graphattn.files.source import Source
from graphattn.kg.convert.with_rdflib import exact_literal, silenced, statement_of
from graphattn.kg.iris import is_absolute
from graphattn.kg.statements import Collector, Statements

_ESCAPES = {code: f"\\u{code:04X}" for code in b"<>\\"}


def read_xml(source: Source, text: str) -> Statements:
    collector, parser = Collector(), _XmlParser()
    # Stands in for a graph, and keeps the file's order.
    sink = SimpleNamespace(add=lambda t: collector.add(*statement_of(t)), bind=lambda *_, **__: 0)
    handler: Any = _XmlHandler(sink)  # type: ignore[arg-type]
    handler.preserve_bnode_ids = True
    parser.setFeature(feature_namespaces, True)
    parser.setContentHandler(handler)
    document = InputSource(source.base)
    document.setCharacterStream(io.StringIO(text))
    try:
        with silenced():
            parser.parse(document)
    except MemoryError:
        raise
    except Exception as error:  # On a broken file, rdflib raises whatever its code runs into.
        message = re.sub(r"^\S+:\d+:\d+: ", "", str(error))[:300]
        raise source.error(f"this is not RDF/XML: {message}", parser.getLineNumber() or 0) from None
    return collector.finish()


class _XmlParser(ExpatParser):
    def reset(self) -> None:
        super().reset()
        # rdflib adds up a literal piece by piece, which takes quadratic time on many small ones.
        self._parser.buffer_text = True  # type: ignore[attr-defined]


class _XmlHandler(rdfxml.RDFXMLHandler):
    def absolutize(self, uri: str) -> rdflib.URIRef:
        if is_absolute(uri):
            return rdflib.URIRef(uri)
        # Python's urljoin, which rdflib uses, resolves nothing against a base such as urn:x:onto.
        line, base = f"<{uri.translate(_ESCAPES)}> a <a:> .", self.current.base
        (quad,) = ox.parse(line, ox.RdfFormat.TURTLE, base_iri=base, lenient=True)
        return rdflib.URIRef(quad.subject.value)

    def characters(self, content: str) -> None:
        element: Any = self.current
        if element.char is None or (
            element.char == self.property_element_char and element.data is None
        ):
            self._refuse_text(content)
        super().characters(content)

    def _refuse_text(self, text: str) -> None:
        """rdflib drops text that stands where only elements may."""
        if text.strip():
            self.error(
                f"the text {text.strip()[:60]!r} is no property's value. Remove it, "
                'or, if it has markup in it, give its property rdf:parseType="Literal".'
            )

    def property_element_start(self, name: Any, qname: Any, attrs: Any) -> None:
        element: Any = self.current
        element.char = element.datatype = None  # rdflib leaves those of the sibling before.
        super().property_element_start(name, qname, attrs)

    def property_element_end(self, name: Any, qname: Any) -> None:
        element: Any = self.current
        if element.data and element.object is not None:
            self._refuse_text(element.data)
        if element.data is not None and element.object is None:
            datatype = element.datatype and self.absolutize(element.datatype)
            element.object = exact_literal(element.data, datatype, element.language)
        elif element.char == self.literal_element_char:
            text = canonicalize(f"<x>{element.object}</x>")[len("<x>") : -len("</x>")]
            element.object = exact_literal(text, rdflib.RDF.XMLLiteral)
        super().property_element_end(name, qname)
