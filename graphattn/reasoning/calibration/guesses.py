"""New triples, with all that their probability depends on."""

from typing import NamedTuple

import numpy as np

from graphattn.reasoning.calibration.calibrator import PRIOR
from graphattn.reasoning.graph.index import Graph, backwards
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.view import View

_LOWEST = -20.0  # Log-shares below this tell nothing more.


class Guesses(NamedTuple):
    """Answers to some queries, none of them settled."""

    query: np.ndarray  # [n]: the row of the query that each answers
    edges: np.ndarray  # [n, 3]
    log_share: np.ndarray  # [n]
    is_listed: np.ndarray  # [n]: whether the evidence tells it apart from all other entities

    @staticmethod
    def listed(
        reasoner: Reasoner, queries: np.ndarray, also: Graph | None = None, *, apart: bool = False
    ) -> "Guesses":
        """The answers that the evidence tells apart, and those in ``also``. With ``apart``, each of
        the latter gets the share that it would have if it were the only one of them."""
        (candidates, count, _), log_share = reasoner.shares(queries)
        # An answer that is known to be false takes no share. This is the one that it would have.
        log_share = np.where(count > 0, log_share, -np.logaddexp(0, -log_share))
        row, entity = also.answers(queries) if also else (np.empty(0, int), np.empty(0, int))
        asked = candidates.find(row, entity)
        is_listed = candidates.entity < reasoner.view.graph.num_entities
        others = np.setdiff1d(np.flatnonzero(is_listed), asked)
        place = np.append(asked, others)
        query, shares = candidates.query[place], log_share[place]
        if apart:
            own = shares[: len(asked)]
            rest = 1 - np.bincount(row, np.exp(own), len(queries))
            own -= np.logaddexp(own, np.log(rest.clip(1e-9))[row])
        edges = np.column_stack([queries[query, :2], np.append(entity, candidates.entity[others])])
        found = Guesses(query, edges, shares.clip(_LOWEST, 0), is_listed[place])
        return found.only(~reasoner.view.settled.holds(edges))

    def only(self, rows: np.ndarray) -> "Guesses":
        return Guesses(*(column[rows] for column in self))

    def features(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Their table of features, in the order of ``PRIOR``, and their groups."""
        habits, edges, log_share = view.habits, self.edges, self.log_share
        size, has_mirror = view.graph.num_relations, view.settled.holds(habits.mirrored(edges))
        found = {
            "constant": np.ones(len(edges)),
            "share": log_share,
            "share, levelled": np.logaddexp(log_share, -5),
            "sureness": -np.log(1.001 - np.exp(log_share)),
            "mirror is stated": has_mirror,
        }
        counted = habits.of_pairs(edges)
        for end, queries in (("", edges), ("answer's ", backwards(edges, size))):
            counted |= {end + name: values for name, values in habits.of_queries(queries).items()}
            counted[f"{end}degree"] = np.log1p(view.graph.degree[queries[:, 0]])
            counted[f"{end}has none"] = view.graph.answering(queries)[1] == 0
        # A trained model or a rule may know a relation of which this graph has no triple. The graph
        # has no habits about that one.
        is_used = view.statistics.num_edges[edges[:, 1]] > 0
        found |= {name: values * is_used for name, values in counted.items()}
        return np.stack([found[name] for name in PRIOR], 1), 2 * (edges[:, 1] % size) + has_mirror
