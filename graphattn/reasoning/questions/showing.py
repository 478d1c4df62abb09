"""The answers of ``ask`` as a table for people, as rows for a spreadsheet, and as data for JSON."""

from typing import Any

from graphattn.kg import KnowledgeGraph
from graphattn.kg.showing import plain, shown
from graphattn.reasoning.listing import Suggestion
from graphattn.reasoning.questions.asking import Solution, weak_triples
from graphattn.render import Table, fact


def table_of(found: list[Solution], kg: KnowledgeGraph) -> Table:
    def rests_on(each: Solution) -> str:
        def text(triple: Suggestion) -> str:
            return fact(*(shown(kg, name) for name in triple[:3]))

        absent = weak_triples(each._answer, negated=True)
        return ", ".join(
            [f"{text(triple)} {triple.probability:.2g}" for triple in each.predicted]
            + [f"not {text(triple)} {1 - triple.probability:.2g}" for triple in absent]
        )

    answers = [
        ", ".join(f"{name} = {shown(kg, value)}" for name, value in each.bindings.items()) or "yes"
        for each in found
    ]
    width = max(map(len, [*answers, "answer"]))
    rows = [
        (_rounded(each.probability), answer, rests_on(each))
        for each, answer in zip(found, answers, strict=True)
    ]
    columns = {"probability": "{:>11}", "answer".ljust(width): f"{{:{width}}}", "rests on": "{}"}
    return Table(columns, rows, headed=True)


def _rounded(probability: float) -> str:
    if probability == 1:
        return "certain"
    return "<0.001" if probability < 0.0005 else f"{min(probability, 0.999):.3f}"


def rows_of(found: list[Solution], variables: list[str]) -> list[list[str]]:
    """With a header, and in full names."""
    header = [*variables, "probability", "predicted"]
    return [header] + [
        [
            *map(str, plain(each.bindings).values()),
            repr(each.probability),
            ", ".join(fact(*triple[:3]) for triple in each.predicted),
        ]
        for each in found
    ]


def data_of(each: Solution) -> dict[str, Any]:
    return {
        "bindings": plain(each.bindings),
        "probability": each.probability,
        "predicted": [triple._asdict() for triple in each.predicted],
    }
