"""Triples in the order in which to draw them."""

from collections.abc import Iterable
from typing import NamedTuple

Triple = tuple[str, str, str]


class Step(NamedTuple):
    """A triple, walked from ``start`` to ``end``."""

    start: str
    triple: Triple
    end: str

    @property
    def forwards(self) -> bool:
        return self.start == self.triple[0]


def chains(start: str, triples: Iterable[Triple]) -> list[list[Step]]:
    """A path from ``start`` is one chain. A proof's triples may break into several."""
    found: list[list[Step]] = [[]]
    here = start
    for triple in triples:
        head, _, tail = triple
        if here not in (head, tail):
            found.append([])
            here = head
        found[-1].append(Step(here, triple, tail if here == head else head))
        here = found[-1][-1].end
    return [chain for chain in found if chain]
