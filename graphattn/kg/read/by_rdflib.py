"""Reading RDF with rdflib's parsers.

They are driven directly, not through ``Graph.parse``, which opens URLs, drops named graphs and
renames prefixes. The small subclasses keep literals and absolute IRIs as they were written.
"""

import io
import re
from typing import Any
from urllib.parse import urljoin
from xml.sax.expatreader import ExpatParser
from xml.sax.handler import feature_namespaces
from xml.sax.xmlreader import InputSource

import rdflib
from rdflib.plugins.parsers import jsonld, notation3, nquads, ntriples, rdfxml, trig
from rdflib.plugins.shared.jsonld.context import NODE_KEYS, Context

from graphattn.errors import InputError
from graphattn.kg.convert.with_rdflib import collect, exact_literal, silenced
from graphattn.kg.formats import Format
from graphattn.kg.iris import BASE, is_absolute
from graphattn.kg.literals import Literal
from graphattn.kg.source import FileError, Source, line_at, warn_about
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.vocabulary import RDF, XSD

_NUMBER_START = re.compile(r"(?:\s|#.*)*+([+-]?\.?[0-9])")
_VALUE_KEYWORDS = ("@value", "@type", "@language", "@direction", "@index", "@context")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Sink(rdflib.Graph):
    """Takes the statements of every graph in a file, in the file's order."""

    def __init__(self) -> None:
        super().__init__(bind_namespaces="none")
        self.default_context = self
        self._collector = Collector()
        self._declared: dict[str, str] = {}

    def add(self, triple: Any) -> "_Sink":
        collect(self._collector, *map(_with_whole_characters, triple))
        return self

    def bind(self, prefix: str | None, namespace: Any, *_: Any, **__: Any) -> None:
        self._declared[prefix or ""] = str(namespace)

    def get_context(self, name: object) -> "_Sink":
        return self

    def statements(self) -> Statements:
        return self._collector.finish(self._declared)


def read_lines(source: Source, text: str) -> Statements:
    """N-Triples and N-Quads."""
    parser = _LineParser()
    parser.sink = sink = _Sink()  # type: ignore[assignment]
    with silenced():
        for number, line in enumerate(text.split("\n"), 1):
            try:
                for parser.line in line.split("\r"):
                    parser.parseline()
            except Exception:
                raise source.error(f"this is not a statement: {line[:200]!r}.", number) from None
    return sink.statements()


def read_turtle(source: Source, text: str, format: Format) -> Statements:
    """Turtle, TriG and N3."""
    sink = _Sink()
    kind = _TrigParser if format is Format.TRIG else _TurtleParser
    parser = kind(_TurtleSink(sink), baseURI=BASE, turtle=format is not Format.N3)
    end = len(text.rstrip())
    try:
        with silenced():
            parser.loadBuf(text + "\n")
    except notation3.BadSyntax as error:
        offset = end if error._i < 0 else max(error._i, parser.reached)
        raise source.error(f"{error._why}.", line_at(text, min(offset, end))) from None
    except Exception as error:
        raise _failure(source, error, line_at(text, min(parser.reached, end))) from None
    for prefix, namespace in parser._bindings.items():
        sink.bind(prefix, namespace)
    return sink.statements()


def read_xml(source: Source, text: str) -> Statements:
    sink, parser = _Sink(), _XmlParser()
    handler: Any = _XmlHandler(sink)
    handler.preserve_bnode_ids = True
    parser.setFeature(feature_namespaces, True)
    parser.setContentHandler(handler)
    document = InputSource(BASE)
    document.setCharacterStream(io.StringIO(text))
    try:
        with silenced():
            parser.parse(document)
    except Exception as error:
        raise _failure(source, error, parser.getLineNumber() or 0) from None
    return sink.statements()


def read_json_ld(source: Source, document: Any) -> Statements:
    sink, parser = _Sink(), _JsonLdParser()
    try:
        with silenced():
            parser.parse(document, Context(base=BASE, version=1.1), sink)
    except Exception as error:
        raise _failure(source, error, 0) from None
    if parser.undefined:
        keys = sorted(parser.undefined)[:10]
        warn_about(source.name, f"the keys {keys} are not in the @context, so they are not read.")
    return sink.statements()


def _failure(source: Source, error: Exception, line: int) -> FileError:
    """On a broken file rdflib raises whatever its code runs into: IndexError, AssertionError..."""
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, InputError | rdflib.exceptions.Error):
        return source.error(re.sub(rf"^{BASE}:\d+:\d+: ", "", str(error))[:300], line)
    return source.error(f"this is not valid RDF, or is cut off ({str(error)[:200]}).", line)


def _with_whole_characters(term: Any) -> Any:
    """Joins the halves that an escape such as ``\\uD83D\\uDE00`` leaves; a lone one raises."""
    if not isinstance(term, str) or term.isascii() or not _SURROGATE.search(term):
        return term
    text = str.encode(term, "utf-16", "surrogatepass").decode("utf-16")
    if isinstance(term, rdflib.Literal):
        return exact_literal(text, term.datatype, term.language)
    return type(term)(text)


class _LineParser(nquads.NQuadsParser):
    def literal(self) -> Any:
        if not self.peek('"'):
            return False
        text, language, datatype = self.eat(ntriples.r_literal).groups()
        return exact_literal(ntriples.unquote(text), ntriples.unquote(datatype or ""), language)

    def nodeid(self, bnode_context: object = None) -> Any:
        return self.peek("_") and rdflib.BNode(self.eat(ntriples.r_nodeid)[1])


class _TurtleSink(notation3.RDFSink):
    def newLiteral(self, s: str, dt: rdflib.URIRef | None, lang: str | None) -> rdflib.Literal:
        return exact_literal(s, dt, lang)

    def newGraph(self, identifier: object) -> rdflib.Graph:
        return self.graph


class _TurtleParser(notation3.SinkParser):
    reached = 0  # The parser's own count of lines runs ahead whenever it backtracks.

    def skipSpace(self, argstr: str, i: int) -> int:
        j = super().skipSpace(argstr, i)
        self.reached = max(self.reached, j)
        return j

    def nodeOrLiteral(self, argstr: str, i: int, res: Any) -> int:
        end = super().nodeOrLiteral(argstr, i, res)
        if end >= 0 and (number := _NUMBER_START.match(argstr, i)):
            text = argstr[number.start(1) : end]
            kind = "double" if "e" in text.lower() else "decimal" if "." in text else "integer"
            res[-1] = exact_literal(text, XSD + kind)
        return end

    def uri_ref2(self, argstr: str, i: int, res: Any) -> int:
        end = super().uri_ref2(argstr, i, res)
        if end >= 0 and isinstance(res[-1], rdflib.URIRef) and not is_absolute(res[-1]):
            res[-1] = rdflib.URIRef(urljoin(self._baseURI or BASE, str(res[-1])))  # As in <#a:b>.
        return end

    def anonymousNode(self, ln: str) -> rdflib.BNode:
        return rdflib.BNode(ln)


class _TrigParser(_TurtleParser, trig.TrigSinkParser):
    pass


class _XmlParser(ExpatParser):
    def reset(self) -> None:
        super().reset()
        # rdflib adds up a literal piece by piece, which takes quadratic time on many small ones.
        self._parser.buffer_text = True  # type: ignore[attr-defined]


class _XmlHandler(rdfxml.RDFXMLHandler):
    def absolutize(self, uri: str) -> rdflib.URIRef:
        return rdflib.URIRef(uri) if is_absolute(uri) else super().absolutize(uri)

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
        super().property_element_end(name, qname)


class _JsonLdParser(jsonld.Parser):
    def __init__(self) -> None:
        super().__init__()
        self.undefined: set[str] = set()

    def _to_object(
        self, dataset: Any, graph: Any, context: Context, term: Any, node: Any, inlist: bool = False
    ) -> Any:
        if isinstance(node, list):  # In a list, where rdflib would take Python's spelling of it.
            node = {"@list": node}
        _check_value(context, node)
        if isinstance(node, str) and term:
            is_iri = is_absolute(node) and node not in context.terms
            if term.type == "@id" or (term.type == "@vocab" and is_iri):
                return self._to_rdf_id(context, node)
        value = super()._to_object(dataset, graph, context, term, node, inlist)
        text = context.get_value(node) if isinstance(node, dict) else node
        datatype = str(getattr(value, "datatype", None) or "")
        if isinstance(value, rdflib.Literal) and isinstance(node, dict) and not datatype:
            relative = context.get_type(node)  # rdflib drops a datatype that is a relative IRI.
            datatype = urljoin(context.base or BASE, relative) if isinstance(relative, str) else ""
        if isinstance(text, str) and datatype not in ("", RDF + "JSON"):
            return exact_literal(text, datatype)
        return value

    def _add_to_graph(
        self, dataset: Any, graph: Any, context: Context, node: Any, topcontext: bool = False
    ) -> Any:
        name = context.get_id(node) if isinstance(node, dict) else None
        if not isinstance(name, str | None):  # rdflib would make a new blank node each time.
            raise InputError(f"an @id must be text, but one is {name!r:.60}. Put it in quotes.")
        return super()._add_to_graph(dataset, graph, context, node, topcontext)

    def _key_to_graph(
        self, dataset: Any, graph: Any, context: Context, subj: Any, key: str, *rest: Any, **kw: Any
    ) -> None:
        if key not in context.terms and key not in NODE_KEYS:
            if is_absolute(key):
                context.add_term(key, _expanded(context, key), prefix=False)
            elif not context.vocab or key.startswith("@"):
                self.undefined.add(key)
        super()._key_to_graph(dataset, graph, context, subj, key, *rest, **kw)

    def _to_rdf_id(self, context: Context, id_val: str) -> Any:
        iri = _expanded(context, id_val)
        if is_absolute(iri):
            return rdflib.URIRef(iri)
        if " " in iri and not iri.startswith("_:"):  # rdflib would make it a blank node.
            return rdflib.URIRef(urljoin(context.base or BASE, iri))
        return super()._to_rdf_id(context, id_val)


def _check_value(context: Context, node: Any) -> None:
    """Refuses the values of which rdflib would silently drop a part, or all."""
    if isinstance(node, tuple):  # From a language map.
        node = {"@value": node[0], "@language": node[1]}
    value = context.get_value(node) if isinstance(node, dict) else None
    if value is None:
        return
    if language := context.get_language(node):
        Literal(str(value), language=language)._checked()
    known = {key for word in _VALUE_KEYWORDS for key in (word, *context.get_keys(word))}
    if extra := sorted(node.keys() - known):
        raise InputError(f"the @value {value!r:.60} cannot have the keys {extra}. Remove them.")
    if isinstance(value, list | dict) and context.get_type(node) not in context.get_keys("@json"):
        raise InputError(f"a @value is one value, but one is {value!r:.60}. Give each its own.")


def _expanded(context: Context, name: str) -> str:
    prefix, colon, local = name.partition(":")
    term = context.terms.get(prefix) if colon and not local.startswith("//") else None
    return term.id + local if term and term.prefix and term.id else name
