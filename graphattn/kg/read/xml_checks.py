"""A first pass over XML, which keeps none of it: is it RDF/XML, whole, and within limits?"""

import re
from xml.parsers import expat

from graphattn.errors import did_you_mean
from graphattn.files.source import FileError, Source, line_at, warn_about
from graphattn.kg.read.options import Options, too_deep
from graphattn.kg.vocabulary import OWL, RDF

_DECLARATION = re.compile(r"\s*<\?xml\s[^>]*\?>")
_REFERENCE = re.compile(r"&([^\s&;#<>]+);")
_PREDEFINED = {"amp", "lt", "gt", "quot", "apos"}
_FREE_CHARACTERS = 1_000_000
_SYNTAX = ("about", "resource", "ID", "nodeID", "datatype", "parseType")
_PROPERTY = re.compile(r"type|value|first|rest|subject|predicate|object|language|direction|_\d+")


def checked_xml(source: Source, options: Options) -> tuple[str, dict[str, str]]:
    """The text without its declaration, whose encoding no longer applies; and its prefixes."""
    text = source.text()
    if declaration := _DECLARATION.match(text):
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    return text, _Check(source, options, text).run()


class _Check:
    def __init__(self, source: Source, options: Options, text: str) -> None:
        self._source, self._options, self._text = source, options, text
        self._prefixes: dict[str, str] = {}
        self._entities: dict[str, str] = {}
        self._has_external_dtd = False
        self._depth = self._size = 0
        self._attribute_names: set[str] = set()
        self._parser = parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartDoctypeDeclHandler = self._start_doctype
        parser.EntityDeclHandler = self._declare_entity
        parser.EndDoctypeDeclHandler = self._end_doctype
        parser.StartNamespaceDeclHandler = self._declare_prefix
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element

    def run(self) -> dict[str, str]:
        try:
            self._parser.Parse(self._text, True)
        except expat.ExpatError as error:
            at_end = error.lineno >= line_at(self._text, len(self._text.rstrip()))
            hint = " Is the file cut off?" if at_end else ""
            if "amplification" in str(error):
                hint = " Its entities pass the parser's own limit, which max_expansion cannot lift."
            message = f"the XML is broken ({expat.ErrorString(error.code)}).{hint}"
            raise self._source.error(message, error.lineno) from None
        return self._prefixes

    def _error(self, message: str) -> FileError:
        return self._source.error(message, self._parser.CurrentLineNumber)

    def _start_doctype(self, name: str, system_id: str | None, *_: object) -> None:
        self._has_external_dtd = system_id is not None

    def _declare_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None or is_parameter:
            kind = "parameter" if is_parameter else "external"
            raise self._error(f"the {kind} entity {name!r} is not read. Write its text in place.")
        self._entities[name] = value

    def _end_doctype(self) -> None:
        unknown = set(_REFERENCE.findall(self._text)) - self._entities.keys() - _PREDEFINED
        if self._has_external_dtd and unknown:  # The parser would silently drop them.
            raise self._error(
                f"&{min(unknown)}; is defined in an external DTD, which is not read. "
                "Copy its declaration into this file."
            )
        # expat expands by native recursion, which only entities inside entities can deepen.
        inner = set(_REFERENCE.findall(" ".join(self._entities.values())))
        if sum("&" in self._entities.get(name, "") for name in inner) > self._options.max_depth:
            raise self._too_deep()
        self._parser.buffer_text, self._parser.CharacterDataHandler = True, self._count

    def _count(self, expanded: str) -> None:
        self._size += len(expanded)
        limit = _FREE_CHARACTERS + self._options.max_expansion * len(self._text)
        if self._size > len(self._text) + limit:
            raise self._error(
                f"its XML entities expand to more than the limit of {limit:,.0f} characters. "
                "If you trust the file, raise max_expansion (--max-expansion)."
            )

    def _declare_prefix(self, prefix: str | None, namespace: str | None) -> None:
        if namespace:
            self._prefixes.setdefault(prefix or "", namespace)

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if self._depth == 0:
            self._check_root(name, attributes)
        self._count("".join(attributes.values()))
        for attribute in sorted(attributes.keys() - self._attribute_names):
            self._attribute_names.add(attribute)
            self._check_spelling(attribute)
        self._depth += 1
        if self._depth > self._options.max_depth:
            raise self._too_deep()

    def _end_element(self, name: str) -> None:
        self._depth -= 1

    def _check_spelling(self, attribute: str) -> None:
        """``rdf:ressource`` is valid: it makes a property of a blank node, and no link."""
        namespace, _, name = attribute.rpartition(" ")
        if namespace == RDF and name not in _SYNTAX and not _PROPERTY.fullmatch(name):
            message = f"rdf:{name} is not in RDF's vocabulary, and is read as a property."
            line = self._parser.CurrentLineNumber
            warn_about(self._source.name, message + did_you_mean(name, _SYNTAX), line)

    def _too_deep(self) -> FileError:
        return too_deep(self._source, self._options.max_depth, self._parser.CurrentLineNumber)

    def _check_root(self, name: str, attributes: dict[str, str]) -> None:
        if any(each.startswith(RDF) for each in (name, *attributes)):
            return
        namespace, _, tag = name.rpartition(" ")
        if tag == "Ontology" and namespace in (OWL, "", "http://www.w3.org/2006/12/owl2-xml#"):
            raise self._source.error(
                "this is OWL/XML, which is not RDF. Save the ontology as Turtle or RDF/XML."
            )
        # A single node needs no rdf:RDF around it. Its namespace is then that of a vocabulary.
        if namespace.endswith("#"):
            return
        raise self._source.error(
            f"this is plain XML, not RDF/XML: its root is <{tag}>, not <rdf:RDF>. "
            "Convert it to RDF, or to a table of triples."
        )
