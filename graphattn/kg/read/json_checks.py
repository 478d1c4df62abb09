"""A first pass over JSON: is it JSON-LD, within limits, and free of contexts to fetch?"""

import json
import re
import sys
from functools import partial
from typing import Any
from urllib.parse import urljoin

from graphattn.errors import InputError
from graphattn.files.source import Source, line_at, open_source, warn_about
from graphattn.kg.read.options import Options, depth_after

_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_KEYWORD = re.compile(r'"@(?:context|id|graph|type)"\s*:')
_MISSPELLED = re.compile(
    r'"(@(?!(?:base|container|context|direction|graph|id|import|included|index|language|list|nest'
    r'|none|prefix|propagate|protected|reverse|set|type|value|version|vocab)")[A-Za-z]+)"\s*:'
)


def checked_json_ld(source: Source, options: Options) -> str:
    """The text with the user's local copy of each context that it refers to."""
    text = source.text()
    sys.setrecursionlimit((limit := sys.getrecursionlimit()) + 2 * options.max_depth)
    try:
        whole = json.dumps(_Reader(source, options).parsed(source, text))
    finally:
        sys.setrecursionlimit(limit)
    if not _KEYWORD.search(text):
        raise source.error(
            'this is plain JSON, not JSON-LD: it has no "@context" or "@id". '
            "Add a context, or convert it to a table of triples."
        )
    if found := _MISSPELLED.search(text):
        message = f"{found[1]!r} is no keyword of JSON-LD, so it is not read."
        warn_about(source.name, message, line_at(text, found.start()))
    return whole


class _Reader:
    """Puts in place all that a parser would fetch: any ``@context`` or ``@import``."""

    def __init__(self, source: Source, options: Options) -> None:
        self._error, self._options = source.error, options
        self._paths = {url.rstrip("/"): path for url, path in options.contexts.items()}
        self._loaded: dict[str, Any] = {}  # None while it loads.

    def parsed(self, source: Source, text: str, base: str = "") -> Any:
        depth_after(source, _STRING.sub("", text), self._options.max_depth)
        try:
            return json.loads(text, object_pairs_hook=partial(self._object, source, base))
        except json.JSONDecodeError as error:
            at_end = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
            hint = " Is the file cut off?" if at_end else ""
            raise source.error(f"the JSON is broken ({error.msg}).{hint}", error.lineno) from None
        except InputError:
            raise
        except ValueError as error:  # An integer of thousands of digits.
            raise source.error(f"the JSON cannot be read ({str(error).split(';')[0]}).") from None

    def _object(self, source: Source, base: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        for key, value in pairs if len(members) < len(pairs) else ():
            if members[key] != value:
                raise source.error(f"an object has {key!r} twice. Put the values in one list.")
        if "@context" in members:
            members["@context"] = self._context(base, members["@context"])
        if isinstance(items := members.get("@list"), list):  # pyoxigraph would flatten inner lists.
            members["@list"] = list(map(_as_list, items))
        if "@import" not in members:
            return members
        if not isinstance(imported := self._context(base, members.pop("@import")), dict):
            raise source.error('"@import" must name a context that is one object.')
        return imported | members

    def _context(self, base: str, value: Any) -> Any:
        if isinstance(value, list):
            contexts = (self._context(base, each) for each in value)
            return [x for each in contexts for x in (each if isinstance(each, list) else [each])]
        if not isinstance(value, str):
            return value
        if (url := urljoin(base, value)) not in self._loaded:
            if (path := self._paths.get(url.rstrip("/"))) is None:
                raise self._error(
                    f"it needs the remote JSON-LD context {url}, and nothing is fetched. "
                    f"Download it and pass contexts={{{url!r}: FILE}} (--context URL=FILE)."
                )
            self._loaded[url] = None
            with open_source(path, max_bytes=self._options.max_bytes) as file:
                self._loaded[url] = document = self.parsed(file, file.text(), url)
            if not isinstance(document, dict) or "@context" not in document:
                raise file.error('this is not a JSON-LD context: it has no "@context".')
        if self._loaded[url] is None:
            raise self._error(f"the JSON-LD context {url} includes itself.")
        return self._loaded[url]["@context"]


def _as_list(item: Any) -> Any:
    return {"@list": list(map(_as_list, item))} if isinstance(item, list) else item
