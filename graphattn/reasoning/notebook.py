"""An explanation as HTML for a notebook, and its triples in the order in which to draw them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from graphattn.kg.notebook import block_html, table_html, text_html
from graphattn.logic.notebook import proof_html

if TYPE_CHECKING:
    from graphattn.reasoning.explanation import Explanation, RuleReason, Triple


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


def path_start(why: Explanation) -> str:
    """The query's entity, from which attention spreads."""
    return why.triple[0 if why.side == "tail" else 2]


def explanation_html(why: Explanation) -> str:
    paths = [(f"{p.weight:.0%}", _arrows(why, path_start(why), p.triples)) for p in why.paths]
    rules = [(r.rule, _origin(r), _arrows(why, why.triple[0], r.triples)) for r in why.rules]
    title, *lines = str(why).split("\n")  # Two lines open it, and one without indent may end it.
    verdict = lines[-1] if len(lines) > 2 and not lines[-1].startswith(" ") else ""
    return block_html(
        title,
        f"<p>{text_html(lines[0])}<br/>{text_html(lines[1])}</p>",
        table_html(("share", "attended path"), paths, len(paths)),
        table_html(("rule", "evidence", "holds through"), rules, len(rules)),
        *(proof_html(reason.proof) for reason in why.rules if reason.proof),
        f"<p>{text_html(verdict)}</p>",
    )


def _origin(reason: RuleReason) -> str:
    if reason.support is None:
        return "your rule"
    return f"support {reason.support:,}, confidence {reason.confidence:.2f}"


def _arrows(why: Explanation, start: str, triples: list[Triple]) -> str:
    def onwards(step: Step) -> str:
        arrow = " —{}→ " if step.forwards else " ←{}— "
        return arrow.format(why._short[step.triple[1]]) + why._short[step.end]

    return "; ".join(
        why._short[chain[0].start] + "".join(map(onwards, chain))
        for chain in chains(start, triples)
    )
