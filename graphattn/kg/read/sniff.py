"""What a file is, by its content. Its name only settles what the content leaves open."""

import re

from graphattn.files.source import Source
from graphattn.kg.formats import LINE_FORMATS, TABLE_FORMATS, Format, format_by_suffix

_COMMENTS = re.compile(r"(?:\s++|#.*+)*+")
_HTML = re.compile(
    r"(?:<\?xml[^>]*+>|<!--.*?-->|\s)*+"
    r"<(?:!doctype\s+html|(?:html|head|body|meta|script|title|div|h1)(?:\s|>.*</))",
    re.IGNORECASE | re.DOTALL,
)
_XML = re.compile(r"<[?!]|<[\w:.-]+\s+[\w:.-]+\s*=|<[\w:.-]+\s*/>\s*\Z")
_BARE_TAG = re.compile(r"<[\w:.-]+>")
_CLOSING_TAG = re.compile(r"</[\w:.-]+>\s*(?:<|\Z)")
_JSON = re.compile(r'(?:\[\s*)*+(?:\{\s*["}]|\{?\s*\Z)|(?:\[\s*)++(?:["\d-]|[\]\s]+\Z|true|null)')
_DIRECTIVE = re.compile(
    r"^[ \t]*(?:@(?:prefix|base|keywords|forAll|forSome)[ \t][ \t]*[^\s,;]*[ \t]*[<.,]"
    r"|(?i:prefix[ \t]+[^\s:]*:|base)[ \t]*<)",
    re.MULTILINE,
)
_TERM_START = re.compile(r"[<\[({]|_:|[\w.-]*:|(?i:graph)\s")
_STATEMENT_END = re.compile(r"""(?:[\s>"'\]]\.|\s[;,]|[{}])[ \t]*(?:#.*)?\r?$""", re.MULTILINE)
_LINE_START = re.compile(r"(?:<[^<>\n]*>|_:\S+)[ \t]*<[^<>\n]*>")
_TAB_ROW = re.compile(r"[^\t\n]+\t[^\t\n]+\t[^\t\n].*")
_CSV_ROW = re.compile(r"[^\s,;]+[,;] ?[^\s,;]+[,;].*")
# After comments and prefixes: a weight or none, then an atom that begins a rule or is a fact.
_RULES = (
    r"(?:(?:%|@prefix\s).*+\s*+)*+(?:[\w.()]++ ?:: ?)?[\w:]++\([^()\t\n]*+\)"
    r"(?:\s*+:-|\. *+(?:%|\r?\n|\Z))"
)
_NOT_GRAPHS = {
    r"(?:Prefix|Ontology)\s*\(": "OWL functional syntax. Export it as Turtle or RDF/XML",
    r"(?:Prefix|Ontology):\s": "OWL Manchester syntax. Export it as Turtle or RDF/XML",
    _RULES: "a file of rules, not a graph. Read it with Rules.load (--rules)",
    r"format-version:\s": "an OBO ontology. Use its OWL edition",
    r"\d{3}: [A-Z].*\s*\Z": "a server's error message, not data. Download the file again",
}


def sniff(source: Source) -> tuple[Format, ...]:
    """The formats to try, the likeliest first. TSV stands for any table."""
    head = source.head.lstrip()
    if not head and all(text.isspace() for _, text in source.blocks()):
        raise source.error("the file is empty.")
    if _HTML.match(head):
        raise source.error(
            "this is an HTML web page, not a graph. Download the raw file that the page shows."
        )
    for pattern, what in _NOT_GRAPHS.items():
        if re.match(pattern, head):
            raise source.error(f"this is {what}.")

    by_suffix = format_by_suffix(source.name)
    body = _COMMENTS.sub("", head, count=1)
    if head.count("\0") > 1 and not _is_turtle(body):
        raise source.error("this file is binary, not text.")
    if _XML.match(head):
        return (Format.RDF_XML,)
    if _DIRECTIVE.match(body):
        return _turtle_dialects(by_suffix, line_like=False)
    if _is_table(body, by_suffix):
        return (Format.TSV,)
    if _BARE_TAG.match(head) and _CLOSING_TAG.search(head) and not _STATEMENT_END.search(body):
        return (Format.RDF_XML,)
    if head and _JSON.match(head):
        return (Format.JSON_LD,)
    if by_suffix in (None, *TABLE_FORMATS) and not _is_turtle(body):
        return (Format.TSV,)
    if by_suffix in (Format.RDF_XML, Format.JSON_LD) and not _is_turtle(body):
        return (by_suffix,)
    return _turtle_dialects(by_suffix, line_like=bool(_LINE_START.match(body)))


def _is_turtle(body: str) -> bool:
    if _DIRECTIVE.search(body) or _LINE_START.match(body):
        return True
    return bool(_TERM_START.match(body) and _STATEMENT_END.search(body))


def _is_table(body: str, by_suffix: Format | None) -> bool:
    """Whether most lines are plainly rows, which holds against any suffix."""
    lines = [line for line in body.split("\n", 100)[:100] if line.strip()]
    rows = [
        line
        for line in lines
        if _TAB_ROW.match(line) or (_CSV_ROW.match(line) and not line.startswith(("<", "{", "[")))
        if not (
            (_TERM_START.match(line) and _STATEMENT_END.search(line))
            or line.rstrip().endswith((",", ";", "{", "["))
        )
    ]
    if by_suffix not in (None, *TABLE_FORMATS) and body.startswith(("<", "_:")):
        return False  # N-Triples that lack their dots.
    return 2 * len(rows) > len(lines)


def _turtle_dialects(by_suffix: Format | None, *, line_like: bool) -> tuple[Format, ...]:
    """TriG includes Turtle, and N-Quads N-Triples. Turtle may well begin like N-Triples."""
    dialects = [Format.TRIG, *[Format.N_QUADS] * line_like]
    if by_suffix in LINE_FORMATS or (line_like and by_suffix is not Format.TURTLE):
        dialects = [Format.N_QUADS, Format.TRIG]
    return *dialects, *[Format.N3] * (by_suffix is Format.N3)
