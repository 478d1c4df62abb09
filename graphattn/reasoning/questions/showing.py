"""Answers as a table for people, as rows for a spreadsheet, and as data for JSON."""

import math
from typing import Any

from graphattn.kg import KnowledgeGraph
from graphattn.reasoning.questions.asking import Solution
from graphattn.render import Table, caption, fact, printable


def table_of(found: list[Solution], kg: KnowledgeGraph) -> Table:
    def shown(value: Any) -> str:
        if not isinstance(value, str):
            return repr(value.text) if hasattr(value, "text") else str(value)
        if (entity := kg.entities.exact(value)) is not None:
            return caption(kg.entities.short(entity), kg.entities.label(entity))
        relation = kg.relations.exact(value)
        return printable(value if relation is None else kg.relations.short(relation))

    answers = [
        ", ".join(f"{name} = {shown(value)}" for name, value in each.bindings.items()) or "yes"
        for each in found
    ]
    width = max(map(len, [*answers, "answer"]))
    rows = [
        (
            "certain" if each.probability == 1 else f"{min(each.probability, 0.999):.3f}",
            answer,
            ", ".join(f"{fact(*map(shown, t[:3]))} {t.probability:.2g}" for t in each.predicted),
        )
        for each, answer in zip(found, answers, strict=True)
    ]
    columns = {"probability": "{:>11}", "answer".ljust(width): f"{{:{width}}}", "rests on": "{}"}
    return Table(columns, rows, headed=True)


def rows_of(found: list[Solution]) -> list[list[str]]:
    """With a header, and in full names."""
    header = [*(found[0].bindings if found else ()), "probability", "predicted"]
    return [header] + [
        [
            *(str(_plain(value)) for value in each.bindings.values()),
            repr(each.probability),
            ", ".join(fact(*triple[:3]) for triple in each.predicted),
        ]
        for each in found
    ]


def data_of(each: Solution) -> dict[str, Any]:
    return {
        "bindings": {name: _plain(value) for name, value in each.bindings.items()},
        "probability": each.probability,
        "predicted": [triple._asdict() for triple in each.predicted],
    }


def _plain(value: Any) -> Any:
    """JSON has no literals, and no numbers that are not finite."""
    is_odd = isinstance(value, float) and not math.isfinite(value)
    return str(value) if is_odd else getattr(value, "text", value)
