"""Numbers and dates that a wide gap parts from all other values of their property."""

from collections.abc import Iterator

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.statements import Statement
from graphattn.reasoning.graph.measures import quantity

_FEWEST, _OUTERMOST = 10, 0.05  # Distinct values to judge by, and the share that may be outliers.
_WRONG = 0.003  # Half of the gaps that chance leaves this rarely are taken to be mistakes.


def outliers(kg: KnowledgeGraph) -> Iterator[tuple[Statement, float, str]]:
    """Each with the probability of a mistake, and the reason."""
    # A plain table has no literals. Its numbers are under relations whose tails are never heads.
    heads, relations, tails = kg.triple_array.T
    leaves = kg.triple_array[~np.isin(relations, relations[np.isin(tails, heads)])]
    for rows, predicates, objects in (
        (kg.attribute_array, kg.properties, kg.literals),
        (leaves, kg.relations, kg.entities),
    ):
        terms = [each if isinstance(each, Literal) else Literal(each) for each in objects]
        numbers = np.array([*map(quantity, terms)])
        rows = rows[np.isfinite(numbers[rows[:, 2]])]
        rows = rows[np.lexsort((numbers[rows[:, 2]], rows[:, 1]))]
        for own in np.split(rows, np.flatnonzero(np.diff(rows[:, 1])) + 1):
            probability = _beyond_a_gap(numbers[own[:, 2]])
            for place in np.flatnonzero(probability > 0.01):
                rest = own[probability < probability[place], 2]
                low, high = (terms[each].text for each in rest[[0, -1]])
                head, predicate, tail = own[place]
                reason = f"{len(rest):,} of its {len(own):,} values are from {low} to {high}."
                statement = kg.entities[head], predicates[predicate], objects[tail]
                yield statement, float(probability[place]), reason


def _beyond_a_gap(values: np.ndarray) -> np.ndarray:
    """``values`` are sorted. Sizes such as areas are compared by their logarithms."""
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) < _FEWEST:
        return np.zeros(len(values))
    unit = np.abs(distinct[distinct != 0]).min()
    logarithms = np.sign(distinct) * (np.log(np.abs(distinct) + unit) - np.log(unit))
    scaled = min(distinct, logarithms, key=_skew)
    return np.maximum(_in_upper_tail(scaled), _in_upper_tail(-scaled[::-1])[::-1])[place]


def _skew(values: np.ndarray) -> float:
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return abs(high + low - 2 * middle) / (high - low)


def _in_upper_tail(values: np.ndarray) -> np.ndarray:
    """In an exponential tail, the k-th gap from the top is 1 / k of the first on average (Rényi
    1953). So the gaps below the outermost values tell how wide the top ones may be by chance."""
    outer = int(_OUTERMOST * len(values)) + 1
    gaps, rank = np.diff(values)[::-1], np.arange(1, len(values))
    usual = (gaps * rank)[outer : max(len(values) // 3, _FEWEST - 2)]
    sample = min(len(usual), 20)  # No real tail is so exactly exponential that more would help.
    chance = (1 + gaps[:outer] / usual.mean() / sample) ** -sample
    probability = np.zeros(len(values))
    probability[-outer:] = np.maximum.accumulate(
        (_WRONG / (_WRONG + chance) / rank[:outer] ** 0.5)[::-1]
    )
    return 0.99 * probability
