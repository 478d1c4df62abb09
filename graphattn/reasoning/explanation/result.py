"""The reasons for a score, as data and as text."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from graphattn.reasoning.explanation.chains import Step, Triple, chains
from graphattn.render import Result, Table, Tree, fact, legend

BREAKS = "It would break a constraint, if it were given"
LITERALS = "Text and numbers"


@dataclass(frozen=True)
class RuleReason:
    """A rule that predicts the triple, and the graph's triples that make its body true.

    A mined rule has its ``support`` and ``confidence``, which cover a random part of the graph if
    they are ``sampled``. One that went through exact inference has a ``proof``, its ``weight`` is
    the fact's truth, and ``axiom`` names its source in the ontology.
    """

    rule: str
    weight: float
    triples: list[Triple]
    support: int | None = None
    confidence: float | None = None
    proof: str | None = None
    axiom: str | None = None
    sampled: bool = False

    @property
    def origin(self) -> str:
        if self.support is None:
            own = "your rule" if ":-" in self.rule else "a weak fact"
            return f"axiom {self.axiom}" if self.axiom else own
        counts = f"support {self.support:,}, confidence {self.confidence:.2f}"
        return counts + ", in a sample" * self.sampled


@dataclass(frozen=True)
class PathReason:
    """Triples that lead from the query's entity to the answer, each in its own direction.

    ``weight`` is the path's share of what attention brought to the answer.
    """

    weight: float
    triples: list[Triple]


@dataclass(frozen=True)
class LiteralReason:
    """What the entities' texts or numbers say for the triple. ``weight`` is how far that lifts the
    answer's log-odds."""

    weight: float
    text: str


Reason = RuleReason | PathReason | LiteralReason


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
        rejected: whether it, or its mirror, has the probability 0 in the graph or in a review.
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
    literals: list[LiteralReason] = field(default_factory=list)
    rejected: bool = False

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
        return str(self._shown)

    def _repr_html_(self) -> str:
        return self._shown._repr_html_()

    @property
    def _shown(self) -> Result:
        stated = " The graph states it, so it is scored as if it were missing." * self.known
        stated += " It is known to be false, whatever speaks for it." * self.rejected
        scored = "Without the constraint it would score" if self.violation else "Score"
        lifts = ", ".join(map(" ".join, self._lifts.cells))
        paths = [(path.weight, self._arrows(path.triples)) for path in self.paths]
        literals = [(each.weight, each.text) for each in self.literals]
        names = dict.fromkeys(name for triple in (self.triple, *self.triples) for name in triple)
        parts: list[str | Result] = [
            f"Probability {self.probability:.3g}. {scored} {self.score:.3g}, "
            f"rank {self.rank:,} among the new {self.side}s.{stated}",
            f"Lift in log-odds: {lifts}.",
            self._rules(BREAKS, [self.violation] if self.violation else []),
            self._rules("Rules", self.rules),
            Result([Table({"share": "{:6.0%}", "path": "{}"}, paths)], title="Attended paths"),
            Result([Table({"lift": "{:+6.1f}", "reason": "{}"}, literals)], title=LITERALS),
            legend((self._short[name], self.labels.get(name)) for name in names),
            Result(self._verdict),
        ]
        return Result(parts, self.to_dict(), title=self._fact(self.triple))

    @property
    def _lifts(self) -> Table:
        return Table({"source": "{}", "lift": "{:+z.1f}"}, list(self.sources.items()))

    @property
    def _ablation(self) -> Table:
        rows = [
            ("with the whole graph", self.score),
            ("without the triples above", self.score_without_reasons),
            ("without as many others nearby", self.score_without_others),
        ]
        return Table({"graph": "{}", "score": "{:.3g}"}, rows)

    @property
    def _verdict(self) -> str:
        if not (self.rules or self.paths):
            return "No rule or attended path joins the two."
        if self.score_without_others is None:
            return ""
        _, (_, low), (others, high) = self._ablation.cells
        return f"Without these triples the score is {low}; {others}, {high}."

    def _rules(self, title: str, reasons: list[RuleReason]) -> Result:
        parts: list[str | Tree] = []
        for reason in reasons:
            grounds = reason.proof or ", ".join(map(self._fact, reason.triples))
            parts += [f"  {reason.rule}  % {reason.origin}", Tree(grounds, margin=6)]
        return Result(parts, title=title)

    def _arrows(self, triples: list[Triple]) -> str:
        def onwards(step: Step) -> str:
            arrow = " -{}-> " if step.forwards else " <-{}- "
            return arrow.format(self._short[step.triple[1]]) + self._short[step.end]

        return "; ".join(
            self._short[chain[0].start] + "".join(map(onwards, chain))
            for chain in chains(self._start, triples)
        )

    def _fact(self, triple: Triple) -> str:
        return fact(*map(self._short.__getitem__, triple))


def outlook(probabilities: list[float]) -> str:
    """What a list of suggestions is worth, in a sentence."""
    if not probabilities:
        return "No missing triple is that likely."
    true, listed = sum(probabilities), len(probabilities)
    expected = f"By their probabilities, {true:,.1f} of these {listed:,} are true."
    if max(probabilities) < 0.5:
        return f"Nothing likely is missing: no suggestion reaches 0.5. {expected}"
    return expected
