"""What counts as a review: a table with a verdict, the probability 1 or 0, in each row."""

from dataclasses import replace

import numpy as np

from graphattn.kg.statements import Statements
from graphattn.kg.view import GraphView


def as_review(table: Statements) -> Statements:
    """For a table that gives each row a probability. If all are verdicts, its rows are confirmed.
    The graph then takes the rejected ones out."""
    if table.truths is not None and not np.isin(table.truths["probability"], (0, 1)).all():
        return table
    return replace(table, confirmed_triples=table.triples, confirmed_attributes=table.attributes)


def is_review(kg: GraphView, *, must_reject: bool) -> bool:
    """Whether reviews are all that was read. With ``must_reject``, a table of ones alone is a
    graph whose probabilities happen to be 1."""
    is_all_confirmed = len(kg.confirmed_triples) == len(kg.triple_array)
    return is_all_confirmed and (len(kg.false_triples) > 0 or not must_reject)


def is_reviewed(kg: GraphView) -> bool:
    """A table of ones and zeros that holds most of the graph is the graph, and no review of it."""
    return 2 * len(kg.confirmed_triples) <= len(kg.triple_array)
