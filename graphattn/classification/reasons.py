"""The rules and edges behind a label."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from graphattn.classification.ensemble import Models
from graphattn.classification.network import influence, neighbourhood
from graphattn.classification.paths import LITERAL, WORD, PathGraph
from graphattn.classification.rules import ANYTHING, LabelRules
from graphattn.classification.views import BUDGET, batches, surroundings
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import Atom, Comparison, Condition, Term, Variable
from graphattn.render import printable

_TRIED = 4  # Rules for each one that is shown: many rest on the same edges.


@dataclass(frozen=True)
class RuleUse:
    """A rule that is right for ``support`` of the ``matches`` labelled entities that it applies to.

    ``edges`` make it apply here.
    """

    rule: str
    support: int
    matches: int
    edges: list[str]


@dataclass(frozen=True)
class Reasons:
    """Why an entity got its label. Rules and edges are in the rule language, with short names.

    Attributes:
        rules: The surest rules that conclude the label.
        edges: The entity's own edges whose attention does most for the label. If the label
            ``is_stated``, the one that states it.
        confidence_without: The model's probability of the label once all these edges, the rules'
            too, are taken out of the graph. Only ``Classification.explain`` measures it.
    """

    entity: str
    label: str
    confidence: float
    is_stated: bool
    rules: list[RuleUse]
    edges: list[str]
    confidence_without: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"{printable(self.entity)}: {printable(self.label)}, {self.confidence:.1%}"]
        for use in self.rules:
            lines.append(f"  {use.rule}  % right for {use.support:,} of {use.matches:,}")
            lines.append(f"    by {', '.join(use.edges)}")
        lines += [f"  {'stated by' if self.is_stated else 'attended'} {e}" for e in self.edges]
        if self.confidence_without is not None:
            lines.append(f"  without these edges: {self.confidence_without:.1%}")
        return "\n".join(lines)


class Evidence(NamedTuple):
    """``rows`` are all the statements that are named, in the graph that was searched."""

    rules: list[RuleUse]
    edges: list[str]
    rows: list[int]


class Explainer:
    """Finds reasons in ``graph``. ``classes`` holds each entity's place in ``labels``, or -1."""

    def __init__(
        self, models: Models, graph: PathGraph, classes: np.ndarray, labels: Sequence[str]
    ) -> None:
        self._models, self._graph, self._labels = models, graph, labels
        self._members = [np.flatnonzero(classes == place) for place in range(len(labels))]

    def evidence(self, entities: np.ndarray, chosen: np.ndarray, top: int) -> Iterator[Evidence]:
        """For each entity, up to ``top`` rules and edges that speak for its ``chosen`` label."""
        graph, rules = self._graph, self._models.rules
        for batch, labels in zip(batches(entities), batches(chosen), strict=True):
            row, rule = rules.firing(surroundings(graph, batch))
            agrees = rules.label[rule] == labels[row]
            by_rule = _best_first(
                row[agrees], rule[agrees], rules.confidence[rule[agrees]], len(batch)
            )
            around = neighbourhood(graph, batch, self._models.embedded)
            gain = influence(self._models.networks, around, labels)
            target = around.near.edge_index[1].numpy()[gain >= 0]
            statement = graph.statement[around.edges[gain >= 0]]
            by_edge = _best_first(target, statement, gain[gain >= 0], len(batch))
            for entity, firing, attended in zip(batch.tolist(), by_rule, by_edge, strict=True):
                uses = self._uses(rules, entity, firing[: _TRIED * top], top)
                edges = list(dict.fromkeys(attended.tolist()))[:top]
                rows = [*edges, *(each for witness in uses for each in witness)]
                yield Evidence([*uses.values()], [edge_text(graph.kg, e) for e in edges], rows)

    def _uses(
        self, rules: LabelRules, entity: int, firing: np.ndarray, top: int
    ) -> dict[tuple[int, ...], RuleUse]:
        """By the statements that each rests on."""
        uses: dict[tuple[int, ...], RuleUse] = {}
        for rule in firing.tolist():
            steps, end = self._graph.typed.steps_of(int(rules.path[rule])), int(rules.end[rule])
            witness = self._walk(entity, entity, steps, end, set())
            if witness and witness not in uses:
                text = self._rule_text(steps, end, rules.label[rule], rules.confidence[rule])
                edges = [edge_text(self._graph.kg, row) for row in dict.fromkeys(witness)]
                uses[witness] = RuleUse(
                    text, int(rules.support[rule]), int(rules.matches[rule]), edges
                )
            if len(uses) == top:
                break
        return uses

    def _walk(
        self, home: int, node: int, steps: list[int], end: int, tried: set[tuple[int, int]]
    ) -> tuple[int, ...]:
        """The statements of one walk from ``node`` along ``steps`` to ``end``, or none."""
        budget = BUDGET if steps[1:] else np.inf
        nodes, edges = self._graph.typed.along(node, steps[0], budget, self._graph.hub_sample)
        if len(steps) == 1:
            if end != ANYTHING:
                ends = [end] if end >= 0 else self._members[ANYTHING - 1 - end]
                edges = edges[np.isin(nodes, ends) & (nodes != home)]
            return tuple(self._graph.statement[edges[:1]].tolist())
        for onward, edge in zip(nodes.tolist(), edges, strict=True):
            if onward != home and (onward, len(steps)) not in tried:
                tried.add((onward, len(steps)))
                if rest := self._walk(home, onward, steps[1:], end, tried):
                    return (int(self._graph.statement[edge]), *rest)
        return ()

    def _rule_text(self, steps: list[int], end: int, label: int, confidence: float) -> str:
        graph, kg = self._graph, self._graph.kg
        terms: list[Term] = [Variable(name) for name in "XABC"[: len(steps) + 1]]
        last, tests = terms[-1], list[Condition]()
        reading, _ = graph.readings[steps[-1]]
        if end == ANYTHING:
            terms[-1] = Variable("_")
        elif end < ANYTHING:
            tests = [Atom("label", (last, self._label_name(ANYTHING - 1 - end)))]
        elif reading == "word":
            word, text = Literal(graph.words[end - WORD]), Variable("Text")
            tests = [Atom("string_lower", (last, text)), Atom("contains", (text, word))]
        elif reading in ("number", "numeric_name"):
            threshold, is_above = graph.threshold(end)
            tests = [Comparison(last, ">" if is_above else "=<", Literal.of(threshold))]
        else:
            terms[-1] = kg.literals[end - LITERAL] if end >= LITERAL else kg.entities.short(end)
        body = []
        for place, (reading, predicate) in enumerate(graph.readings[step] for step in steps):
            names = kg.properties if reading in ("literal", "word", "number") else kg.relations
            ends = terms[place : place + 2][:: -1 if reading == "backward" else 1]
            body.append(Atom(names.short(predicate), tuple(ends)))
        head = Atom("label", (terms[0], self._label_name(label)))
        return Printer(kg.prefixes).rule(Rule(head, (*body, *tests), weight=round(confidence, 2)))

    def _label_name(self, label: int) -> str:
        entities, name = self._graph.kg.entities, self._labels[label]
        return name if (entity := entities.exact(name)) is None else entities.short(entity)


def edge_text(kg: KnowledgeGraph, row: int) -> str:
    """A row of the triples and then the attributes, as ``relation(head, tail)``."""
    tail: Term
    if row < len(kg.triple_array):
        head, relation, entity = kg.triple_array[row].tolist()
        name, tail = kg.relations.short(relation), kg.entities.short(entity)
    else:
        head, attribute, literal = kg.attribute_array[row - len(kg.triple_array)].tolist()
        name, tail = kg.properties.short(attribute), kg.literals[literal]
    return Printer(kg.prefixes).condition(Atom(name, (kg.entities.short(head), tail)))


def _best_first(
    rows: np.ndarray, items: np.ndarray, merit: np.ndarray, count: int
) -> list[np.ndarray]:
    """The items of each of ``count`` rows."""
    order = np.lexsort((items, -merit, rows))
    return np.split(items[order], np.searchsorted(rows[order], np.arange(1, count)))
