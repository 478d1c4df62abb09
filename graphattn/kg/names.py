"""The names of a graph's terms, and the ways in which a person may spell one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, overload

import numpy as np

from graphattn.errors import InputError, did_you_mean
from graphattn.files.spelling import as_it_looks
from graphattn.kg.vocabulary import COMMON_PREFIXES

_LOCAL = re.compile(r"[A-Za-z][\w+.-]*:(?:\S.*[/#:]|[/#:])?([^/#:\s][^/#:]*)/?", re.DOTALL)


def local_name(name: str) -> str:
    """The last part of an IRI. Any other name is its own local name.

    >>> local_name("http://xmlns.com/foaf/0.1/Person"), local_name("/film/actor")
    ('Person', '/film/actor')
    """
    match = _LOCAL.fullmatch(name)
    return match[1] if match else name


def ids_among(names: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """The place in ``known`` of exactly each name or literal, or -1."""
    if known is names:
        return np.arange(len(names))
    ids = known._ids if isinstance(known, Names) else dict(zip(known, count()))
    return np.array([ids.get(name, -1) for name in names], np.int64)


class Labels(NamedTuple):
    """Pairs of a name and a label, the best first. ``spare`` ones are not standard."""

    proper: Sequence[tuple[str, str]] = ()
    spare: Sequence[tuple[str, str]] = ()


class Names(Sequence[str]):
    """Distinct names by id: IRIs, ``_:b0`` for blank nodes, or a table's text.

    ``index`` goes the other way. It takes, in this order, the name itself (in ``<>`` or not), a
    prefixed name, and a local name or label that fits one term alone. ``in`` asks whether it would
    succeed.

    >>> names = Names(["http://example.org/ann"], prefixes={"ex": "http://example.org/"})
    >>> names.index("ex:ann"), names.index("ann"), names.short(0)
    (0, 0, 'ann')
    """

    def __init__(
        self,
        names: Iterable[str],
        *,
        kind: str = "a name",
        prefixes: Mapping[str, str] | None = None,
        labels: Callable[[], Labels] = Labels,
    ) -> None:
        """``kind`` words the errors; ``labels`` is called when they are first needed."""
        self._names = list(names)
        self._kind = kind
        self._prefixes = COMMON_PREFIXES | dict(prefixes or {})
        self._read_labels = labels

    def index(self, name: str) -> int:  # type: ignore[override]
        """The id of the one term that ``name`` stands for, or an ``InputError`` with advice."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{name!r} is not {self._kind} of the graph.{self.suggest(name)}")
        return found

    def find(self, name: str) -> int | None:
        """Like ``index``, but None for an unknown name. An ambiguous one still raises."""
        ids = self.matches(name)
        if len(ids) > 1:
            listed = ", ".join(repr(self._prefixed(i)) for i in ids[:5])
            more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
            raise InputError(f"{name!r} is ambiguous: it fits {listed}{more}. Use one of these.")
        return ids[0] if ids else None

    def exact(self, name: str) -> int | None:
        """The id of the term with exactly this name, or None."""
        return self._ids.get(name)

    def matches(self, name: str) -> list[int]:
        """The ids of all terms that fit ``name``, by the first kind of spelling that any fits."""
        if not isinstance(name, str):
            raise InputError(f"A name is text, but got {name!r}. Pass {str(name)!r}.")
        name = str(name)  # rdflib's terms are strings that hash and compare differently.
        for spelling in self._spellings(name):
            if spelling in self._ids:
                return [self._ids[spelling]]
        name = as_it_looks(name)
        found = sorted({*self._by_local_name.get(name, ()), *self._by_label.get(name, ())})
        return found or self._by_spare_label.get(name, [])

    def short(self, index: int) -> str:
        """The shortest of local name, prefixed name and full name that ``index()`` takes back."""
        local = local_name(self._names[index])
        return local if self.matches(local) == [index % len(self)] else self._prefixed(index)

    def label(self, index: int) -> str:
        """The term's label, in English or in no language if there is such. Empty if it has none."""
        return self._label_of.get(self._names[index], "")

    def suggest(self, name: str) -> str:
        """A sentence that offers the name nearest to ``name``, or "" when none is near."""
        wanted = local_name(name.removeprefix("<").removesuffix(">"))
        return did_you_mean(wanted, [*self._by_spare_label, *self._by_label, *self._by_local_name])

    def _spellings(self, name: str) -> Iterator[str]:
        yield name
        if name.startswith("<") and name.endswith(">"):
            name = name[1:-1]
            yield name
        prefix, colon, local = name.partition(":")
        if colon:
            if prefix in self._prefixes:
                yield self._prefixes[prefix] + local
            yield f"<{name}>"
            yield from self._abbreviations(name)  # A table may hold the text "rdfs:subClassOf".

    def _abbreviations(self, iri: str) -> list[str]:
        fitting = (
            f"{prefix}:{iri[len(namespace) :]}"
            for prefix, namespace in self._prefixes.items()
            if iri.startswith(namespace)
        )
        return sorted(fitting, key=len)

    def _prefixed(self, index: int) -> str:
        name = self._names[index]
        return next((short for short in self._abbreviations(name) if short not in self._ids), name)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self._names, range(len(self)), strict=True))

    @cached_property
    def _by_local_name(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for i, name in enumerate(self._names):
            ids[as_it_looks(local_name(name))].append(i)
        return dict(ids)

    @cached_property
    def _labels(self) -> Labels:
        return self._read_labels()

    @cached_property
    def _by_label(self) -> dict[str, list[int]]:
        return self._ids_by(self._labels.proper)

    @cached_property
    def _by_spare_label(self) -> dict[str, list[int]]:
        return self._ids_by(self._labels.spare)

    def _ids_by(self, labels: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
        ids = defaultdict(set)
        for name, label in labels:
            if name in self._ids:
                ids[as_it_looks(label)].add(self._ids[name])
        return {label: sorted(labelled) for label, labelled in ids.items()}

    @cached_property
    def _label_of(self) -> dict[str, str]:
        return dict(reversed([*self._labels.proper, *self._labels.spare]))

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        try:
            return self._names[index]
        except TypeError:
            raise InputError(
                f"Expected one id, but got {index!r:.60}. For the id of a name, use .index(name)."
            ) from None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and len(self.matches(name)) == 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._names == list(other)

    def __repr__(self) -> str:
        rest = f", ... {len(self):,} in all" if len(self) > 6 else ""
        return f"[{', '.join(map(repr, self._names[:6]))}{rest}]"
