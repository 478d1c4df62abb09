"""A first pass over JSON: is it JSON-LD, within limits, and free of contexts to fetch?"""

import json
import re
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from graphattn.errors import InputError
from graphattn.kg.read.options import Options, depth_after
from graphattn.kg.source import Source, line_at, open_source, warn_about

_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_KEYWORD = re.compile(r'"@(?:context|id|graph|type)"\s*:')
_MISSPELLED = re.compile(
    r'"(@(?!(?:base|container|context|direction|graph|id|import|included|index|language|list|nest'
    r'|none|prefix|propagate|protected|reverse|set|type|value|version|vocab)")[A-Za-z]+)"\s*:'
)


def checked_json_ld(source: Source, options: Options) -> str:
    """The text with the user's local copy of each context that it refers to."""
    text = source.text()
    document = _parse(source, text, options)
    if not _KEYWORD.search(text):
        raise source.error(
            'this is plain JSON, not JSON-LD: it has no "@context" or "@id". '
            "Add a context, or convert it to a table of triples."
        )
    for found in islice(_MISSPELLED.finditer(text), 1):
        message = f"{found[1]!r} is no keyword of JSON-LD, so it is not read."
        warn_about(source.name, message, line_at(text, found.start()))
    return json.dumps(_Contexts(source, options).inlined(document))


def _parse(source: Source, text: str, options: Options) -> Any:
    depth_after(source, _STRING.sub("", text), options.max_depth)

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        for key, value in pairs if len(members) < len(pairs) else ():
            if members[key] != value:
                raise source.error(f"an object has {key!r} twice. Put the values in one list.")
        return members

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        at_end = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
        hint = " Is the file cut off?" if at_end else ""
        raise source.error(f"the JSON is broken ({error.msg}).{hint}", error.lineno) from None
    except InputError:
        raise
    except ValueError as error:  # An integer of thousands of digits.
        raise source.error(f"the JSON cannot be read ({str(error).partition(';')[0]}).") from None


class _Contexts:
    """Finds all that a parser would fetch: any ``@context`` or ``@import``, at any depth."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self._paths = {url.rstrip("/"): path for url, path in options.contexts.items()}
        self._loaded: dict[str, Any] = {}
        self._loading: list[str] = []

    def inlined(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.inlined(item) for item in value]
        if not isinstance(value, dict):
            return value
        members = {
            key: self._context(item) if key == "@context" else self.inlined(item)
            for key, item in value.items()
        }
        if isinstance(items := members.get("@list"), list):  # pyoxigraph would flatten inner lists.
            members["@list"] = list(map(_as_list, items))
        if "@import" in members:
            imported = self._context(members.pop("@import"))
            if not isinstance(imported, dict):
                raise self._source.error('"@import" must name a context that is one object.')
            members = imported | members
        return members

    def _context(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._load(urljoin(self._loading[-1], value) if self._loading else value)
        if isinstance(value, list):
            contexts = map(self._context, value)
            return [x for each in contexts for x in (each if isinstance(each, list) else [each])]
        return self.inlined(value)

    def _load(self, url: str) -> Any:
        if url in self._loaded:
            return self._loaded[url]
        if url in self._loading:
            raise self._source.error(f"the JSON-LD context {url} includes itself.")
        path = self._paths.get(url.rstrip("/"))
        if path is None:
            raise self._source.error(
                f"it needs the remote JSON-LD context {url}, and nothing is fetched from the "
                f"network. Download it and pass contexts={{{url!r}: FILE}} (--context URL=FILE)."
            )
        with open_source(path, max_bytes=self._options.max_bytes) as source:
            document = _parse(source, source.text(), self._options)
            if not isinstance(document, dict) or "@context" not in document:
                raise source.error('this is not a JSON-LD context: it has no "@context".')
        self._loading.append(url)
        self._loaded[url] = self._context(document["@context"])
        self._loading.pop()
        return self._loaded[url]


def _as_list(item: Any) -> Any:
    return {"@list": list(map(_as_list, item))} if isinstance(item, list) else item
