"""What is known of a query before it is parsed: its language, its size and its prefixes."""

import re
import warnings
from collections.abc import Mapping
from itertools import accumulate

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import TEXT_NAMESPACE, is_absolute
from graphattn.kg.vocabulary import COMMON_PREFIXES

# Both parsers recurse, and pyoxigraph's would end the process if it ran out of stack.
MAX_SIGNS, MAX_DEPTH = 1000, 20
_UPDATES = ("INSERT", "DELETE", "LOAD", "CLEAR", "DROP", "CREATE", "ADD", "MOVE", "COPY", "WITH")
_QUERIES = ("SELECT", "ASK", "CONSTRUCT", "DESCRIBE")
_IRI = r'<(?:[A-Za-z][\w+.-]*:[^<>"{}|^`\\\s]*|[\w/#%.-]*)>'
_STRINGS = "|".join(rf"{q}(?:[^\\]|\\.)*?{q}" for q in ('"""', "'''", '"', "'"))
_QUOTED = re.compile(rf"(#[^\r\n]*)|{_IRI}|{_STRINGS}|\\.", re.DOTALL)
# `select(X, Y)`, `base:size(X, N)` and `Base is 3` are the starts of rule bodies.
_START = re.compile(
    rf"\s*(?:{'|'.join(('PREFIX', 'BASE', *_QUERIES, *_UPDATES))})"
    r"(?:\s*[{*?$]|\s*<>|\s+(?!is\b)[\w:]|\s*\(\s*[^{]*\{)",
    re.IGNORECASE,
)


def is_sparql(text: object) -> bool:
    """Whether a question is SPARQL, and not the body of a rule."""
    return isinstance(text, str) and _START.match(_code(text)) is not None


def has_keyword(text: str, word: str) -> bool:
    return re.search(rf"(?i)(?<![\w:?$@.-]){word}\b(?![\w.-]*:)", _code(text)) is not None


def check(text: str) -> None:
    """Refuse an update, and a query that is too large to parse."""
    code = _code(text)
    for word in (word for word in _UPDATES if has_keyword(code, word)):
        raise InputError(f"{word} would change the graph, which no query does. Use CONSTRUCT.")
    steps = (1 if sign in "({[" else -1 for sign in re.findall(r"[(){}\[\]]", code))
    if max(accumulate(steps), default=0) > MAX_DEPTH or "<<" in code:
        raise InputError(f"A query has brackets {MAX_DEPTH} deep at most, and no << >> triples.")
    if len(re.findall(r"[-+*/|&!({\[.;,]", code)) > MAX_SIGNS:
        raise InputError(f"The query has over {MAX_SIGNS:,} operators and brackets. Split it.")


def check_prefixes(text: str, prefixes: Mapping[str, str]) -> None:
    """Name a prefix that is not declared, which pyoxigraph's syntax error does not."""
    code = _code(text)
    known = {*prefixes, *re.findall(r"(?i)PREFIX\s*([\w.-]*):", code)}
    for prefix in re.findall(r"(?<![\w:.?$-])([^\W\d_][\w.-]*):", code):
        if prefix not in known:
            raise InputError(f"The prefix {prefix}: is unknown. Declare it: PREFIX {prefix}: <...>")


def warn_of_plain_names(text: str, kg: KnowledgeGraph, prefixes: Mapping[str, str]) -> None:
    """A rule's head ``aunt`` has no IRI. Where a file declares ``:``, ``:aunt`` is another term."""
    every = kg.entities, kg.relations, kg.properties
    for name in dict.fromkeys(re.findall(r"(?<![\w.-]):([\w-]+)", _code(text))):
        is_plain, is_iri = (
            any(names.exact(each) is not None for names in every)
            for each in (name, prefixes.get("", "") + name)
        )
        if is_plain and not is_iri and prefixes.get("") != TEXT_NAMESPACE:
            warnings.warn(f":{name} matches nothing. For {name}, write name:{name}.", stacklevel=3)


def prefixes_of(kg: KnowledgeGraph, more: Mapping[str, str]) -> dict[str, str]:
    """Those that a query need not declare. ``:ann`` and ``name:ann`` are a table's ``ann``."""
    found = dict.fromkeys(("", "name"), TEXT_NAMESPACE) | COMMON_PREFIXES | kg.prefixes | {**more}
    return {k: v for k, v in found.items() if is_absolute(v) and re.fullmatch(_IRI, f"<{v}>")}


def _code(text: str) -> str:
    """Without comments, and with ``<>`` for each IRI and string."""
    return _QUOTED.sub(lambda found: " " if found[1] else "<>", text.removeprefix("\ufeff"))
