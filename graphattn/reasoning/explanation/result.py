"""The reasons for a score, as data and as text."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from textwrap import indent
from typing import Any

from graphattn.kg.notebook import block_html, table_html, text_html
from graphattn.logic.notebook import proof_html
from graphattn.reasoning.explanation.chains import Step, Triple, chains

_BREAKS = "It would break a constraint, if it were given"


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
    a ``proof``, its ``weight`` is the fact's truth, and ``axiom`` names its source in the ontology.
    """

    rule: str
    weight: float
    triples: list[Triple]
    support: int | None = None
    confidence: float | None = None
    proof: str | None = None
    axiom: str | None = None

    @property
    def origin(self) -> str:
        if self.support is None:
            return f"axiom {self.axiom}" if self.axiom else "your rule"
        return f"support {self.support:,}, confidence {self.confidence:.2f}"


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
        probability: that the triple is true. It is 1 if the rules entail it, and 0 if it would
            break a constraint, which is then ``violation``.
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
    probability: float
    violation: RuleReason | None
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

    @property
    def _start(self) -> str:
        """The query's entity, from which attention spreads."""
        return self.triple[0 if self.side == "tail" else 2]

    def to_dict(self) -> dict[str, Any]:
        """The fields and ``triples``, ready for JSON."""
        fields = {name: value for name, value in asdict(self).items() if name != "_short"}
        return fields | {"triples": self.triples}

    def __str__(self) -> str:
        stated = " The graph states it, so it is scored as if it were missing." * self.known
        sources = ", ".join(f"{source} {lift:+z.1f}" for source, lift in self.sources.items())
        scored = "Without the constraint it would score" if self.violation else "Score"
        lines = [
            self._fact(self.triple),
            f"Probability {self.probability:.3g}. {scored} {self.score:.3g}, "
            f"rank {self.rank:,} among the new {self.side}s.{stated}",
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
        paths = [(f"{p.weight:.0%}", self._arrows(self._start, p.triples)) for p in self.paths]
        reasons = [*filter(None, [self.violation]), *self.rules]
        rules = [(r.rule, r.origin, self._arrows(self.triple[0], r.triples)) for r in reasons]
        title, *lines = str(self).split("\n")  # Two lines open it, and one may end it.
        verdict = lines[-1] if len(lines) > 2 and not lines[-1].startswith(" ") else ""
        return block_html(
            title,
            f"<p>{text_html(lines[0])}<br/>{text_html(lines[1])}</p>",
            table_html(("share", "attended path"), paths, len(paths)),
            table_html(("rule", "evidence", "holds through"), rules, len(rules)),
            *(proof_html(reason.proof) for reason in reasons if reason.proof),
            f"<p>{text_html(verdict)}</p>",
        )

    def _arrows(
        self, start: str, triples: list[Triple], ahead: str = " —{}→ ", back: str = " ←{}— "
    ) -> str:
        def onwards(step: Step) -> str:
            arrow = ahead if step.forwards else back
            return arrow.format(self._short[step.triple[1]]) + self._short[step.end]

        return "; ".join(
            self._short[chain[0].start] + "".join(map(onwards, chain))
            for chain in chains(start, triples)
        )

    def _rule_lines(self) -> Iterator[str]:
        broken = [self.violation] if self.violation else []
        for title, reasons in ((_BREAKS, broken), ("Rules", self.rules)):
            yield from ["", title] if reasons else []
            for reason in reasons:
                yield f"  {reason.rule}  % {reason.origin}"
                yield indent(reason.proof or ", ".join(map(self._fact, reason.triples)), " " * 6)

    def _path_lines(self) -> Iterator[str]:
        yield from ["", "Attended paths"] if self.paths else []
        for path in self.paths:
            arrows = self._arrows(self._start, path.triples, " -{}-> ", " <-{}- ")
            yield f"  {path.weight:4.0%}  {arrows}"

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
