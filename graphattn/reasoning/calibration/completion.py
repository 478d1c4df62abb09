"""The search for a graph's likeliest missing triples."""

import numpy as np

from graphattn.progress import Progress
from graphattn.reasoning.calibration import queries as asking
from graphattn.reasoning.calibration.calibrator import Calibrator, query_features
from graphattn.reasoning.calibration.probabilities import Guesses
from graphattn.reasoning.graph.index import forwards
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner

_MIN_QUERIES, _QUERIES_PER_TRIPLE = 4000, 8
_MAX_PLAUSIBLE = 5_000_000
_NEGLIGIBLE = 1e-4


def likeliest(
    reasoner: Reasoner,
    calibrator: Calibrator,
    relations: np.ndarray,
    top: int | None,
    min_probability: float,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Triples of these relations that the graph does not state, and their probabilities, best
    first. With ``top``, only the queries that seem to lack the most answers are asked."""
    statistics, size = reasoner.view.statistics, reasoner.view.graph.num_relations
    entities, both = reasoner.view.graph.num_entities, np.concatenate([relations, relations + size])
    asked = both[(asking.is_asked(statistics) & (statistics.num_heads > 0))[both]]
    queries, _ = asking.sample(statistics, asked, _MAX_PLAUSIBLE, np.random.default_rng(0))
    lacking = calibrator.log_lacking(query_features(statistics, queries))
    budget = None if top is None else max(_MIN_QUERIES, _QUERIES_PER_TRIPLE * top)
    note = f"{min(budget or len(queries), len(queries)):,} of {len(queries):,} queries"
    queries = queries[np.argsort(-lacking, kind="stable")[:budget]]

    derived = reasoner.view.probable
    is_wanted = np.isin(derived.triples[:, 1], relations)
    found = [(derived.triples[is_wanted], derived.truth[is_wanted])]
    least = _NEGLIGIBLE if len(queries) * entities > 10**6 else 0
    for done, rows in enumerate(planned := list(batches(queries, entities)), 1):
        guesses = Guesses.of(reasoner, calibrator, queries[rows])
        kept = guesses.rough >= least
        probability = calibrator.probabilities(guesses.features(reasoner, calibrator, kept))
        found.append((forwards(guesses.edges[kept], size), probability))
        progress.update(done / len(planned), note)

    triples, probability = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-probability, kind="stable")
    order = order[probability[order] >= min_probability]
    codes = np.ravel_multi_index(triples[order].T, (entities, size, entities))
    order = order[np.sort(np.unique(codes, return_index=True)[1])]
    return triples[order], probability[order]
