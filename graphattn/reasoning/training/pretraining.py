"""Remake the pretrained weights, from the ``train`` files of public graphs under GRAPHATTN_DATA.

python -m graphattn.reasoning.training.pretraining
"""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import safetensors.torch

from graphattn.datasets.graphs import given_graph
from graphattn.datasets.location import external
from graphattn.progress import Progress
from graphattn.reasoning import machine
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.limits import limit_of
from graphattn.reasoning.network.attention import PathAttention
from graphattn.reasoning.network.pretrained import WEIGHTS, new_network
from graphattn.reasoning.training import fitting

# Taken in turn, each with the least share of its triples that an episode sees. Thinning a graph at
# random makes many unlike graphs of it.
GRAPHS = (
    *(("fb237_v1", 0.5), ("WN18RR_v1", 0.5), ("FB15k-237", 0.04), ("codex-s", 0.3)),
    *(("fb237_v1", 0.5), ("WN18RR", 0.7), ("codex-m", 0.1), ("family", 0.15)),
    *(("fb237_v1", 0.5), ("WN18RR_v1", 0.5), ("FB15k-237", 0.04), ("kinship", 0.1)),
)
STEPS = 2500
_HIDDEN = 256


def _episodes(name: str, least: float, rng: np.random.Generator) -> Iterator[fitting.Batch]:
    kg = given_graph(external(f"kg/{name}"))
    truth = Graph(kg.triple_array, len(kg.entities), len(kg.relations))
    while True:
        hidden, rest = np.split(rng.permutation(len(truth.triples)), [_HIDDEN])
        visible = rest[: int(len(rest) * least ** rng.random())]
        yield from fitting.episode(truth, visible, truth.triples[hidden], rng)


def pretrain(steps: int = STEPS, seed: int = 0) -> PathAttention:
    rng, network = np.random.default_rng(seed), new_network(seed=seed)
    batches = map(next, cycle([_episodes(*graph, rng) for graph in GRAPHS]))
    with machine.keeping_freed_memory(), Progress("pretraining", shown=True) as progress:
        fitting.fit_network(network, batches, None, limit_of(None, steps), machine.Team(), progress)
    return network


if __name__ == "__main__":
    safetensors.torch.save_file(pretrain().state_dict(), WEIGHTS)
