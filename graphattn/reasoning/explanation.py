"""The reasons for a score, as data and as text."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from textwrap import indent
from typing import Any

from graphattn.reasoning.notebook import explanation_html

Triple = tuple[str, str, str]


def printable(name: str) -> str:
    """With any control characters as escapes, so that a terminal shows them and obeys none."""
    return name if name.isprintable() else repr(name)


def adds_to(label: str | None, name: str) -> bool:
    """Whether the label says more than the name, as "Has part" beside ``hasPart`` does not."""
    spelled = ["".join(filter(str.isalnum, text.casefold())) for text in (label or name, name)]
    return spelled[0] != spelled[1]


@dataclass(frozen=True)
class RuleReason:
    """A rule that predicts the triple, and the graph's triples that make its body true.

    A mined rule has its ``support`` and ``confidence``. One that went through exact inference has
    a ``proof``, and its ``weight`` is that proof's truth.
    """

    rule: str
    weight: float
    triples: list[Triple]
    support: int | None = None
    confidence: float | None = None
    proof: str | None = None


@dataclass(frozen=True)
class PathReason:
    """Triples that lead from the query's entity to the answer, each in its own direction.

    ``weight`` is the path's share of what attention brought to the answer.
    """

    weight: float
    triples: list[Triple]


@dataclass(frozen=True)
class Explanation:
    """Why a triple got its score. ``str()`` is for people; all names in the fields are in full.

    Attributes:
        side: which end was asked for, ``"head"`` or ``"tail"``.
        known: whether the graph states the triple. It is then scored as if it did not.
        score, rank: among the answers that the graph does not state.
        sources: by how much each source of evidence lifts the answer's log-odds over the average
            entity's.
        score_without_reasons: once the triples of ``rules`` and ``paths`` are taken away.
        score_without_others: the mean score once as many other triples near the pair are. Both
            are None if there are no reasons, or no other triples.
        labels: what the graph calls those of the names that have a label.
    """

    triple: Triple
    side: str
    known: bool
    score: float
    rank: int
    sources: dict[str, float]
    rules: list[RuleReason]
    paths: list[PathReason]
    score_without_reasons: float | None
    score_without_others: float | None
    labels: dict[str, str]
    _short: Mapping[str, str] = field(repr=False, compare=False)

    @property
    def triples(self) -> list[Triple]:
        """The triples of all reasons, each once."""
        groups = [rule.triples for rule in self.rules] + [path.triples for path in self.paths]
        return list(dict.fromkeys(triple for group in groups for triple in group))

    def to_dict(self) -> dict[str, Any]:
        """The fields and ``triples``, ready for JSON."""
        fields = {name: value for name, value in asdict(self).items() if name != "_short"}
        return fields | {"triples": self.triples}

    def __str__(self) -> str:
        stated = " The graph states it, so it is scored as if it were missing." * self.known
        sources = ", ".join(f"{source} {lift:+z.1f}" for source, lift in self.sources.items())
        lines = [
            self._fact(self.triple),
            f"Score {self.score:.3g}, rank {self.rank:,} among the new {self.side}s.{stated}",
            f"Lift in log-odds: {sources}.",
            *self._rule_lines(),
            *self._path_lines(),
            *self._label_lines(),
            "",
        ]
        if not (self.rules or self.paths):
            lines.append("No rule or attended path joins the two.")
        elif self.score_without_others is not None:
            lines.append(
                f"Without these triples the score is {self.score_without_reasons:.3g}; "
                f"without as many others nearby, {self.score_without_others:.3g}."
            )
        return "\n".join(lines).rstrip()

    def _repr_html_(self) -> str:
        return explanation_html(self)

    def _rule_lines(self) -> Iterator[str]:
        yield from ["", "Rules"] if self.rules else []
        for reason in self.rules:
            counts = "your rule"
            if reason.support is not None:
                counts = f"support {reason.support:,}, confidence {reason.confidence:.2f}"
            yield f"  {reason.rule}  % {counts}"
            yield indent(reason.proof or ", ".join(map(self._fact, reason.triples)), " " * 6)

    def _path_lines(self) -> Iterator[str]:
        yield from ["", "Attended paths"] if self.paths else []
        for path in self.paths:
            here = self.triple[0 if self.side == "tail" else 2]
            line = f"  {path.weight:4.0%}  {self._short[here]}"
            for head, relation, tail in path.triples:
                arrow = "-{}->" if head == here else "<-{}-"
                here = tail if head == here else head
                line += f" {arrow.format(self._short[relation])} {self._short[here]}"
            yield line

    def _label_lines(self) -> Iterator[str]:
        shown = (self.triple, *self.triples)
        lines = [
            f"  {self._short[name]}  {printable(self.labels[name])}"
            for name in dict.fromkeys(name for triple in shown for name in triple)
            if adds_to(self.labels.get(name), self._short[name])
        ]
        yield from ["", "Labels", *lines] if lines else []

    def _fact(self, triple: Triple) -> str:
        head, relation, tail = map(self._short.__getitem__, triple)
        return f"{relation}({head}, {tail})"
