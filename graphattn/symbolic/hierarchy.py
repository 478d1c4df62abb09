"""A graph's concepts, and which is above which."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.kg.names import Names
from graphattn.kg.schema import Schema, schema_word
from graphattn.kg.truths import MIN_TRUTH
from graphattn.transforms import AddGraphDistance


def concepts_of(kg: KnowledgeGraph, min_truth: float = MIN_TRUTH) -> Names:
    """The named classes, sorted, without those of RDF, RDFS and OWL themselves."""
    check_graph(kg)
    classes = Schema(kg.likely(min_truth)).classes
    own = (name for name in classes if not (name.startswith("_:") or schema_word(name)))
    return Names(sorted(own), kind="a concept", prefixes=kg.prefixes)


def ancestry(kg: KnowledgeGraph, concepts: Names, max_depth: int) -> tuple[Tensor, Tensor]:
    """``edge_index`` into each concept from itself and its ancestors, and the steps between them.

    An equivalent class is a parent both ways. Round a cycle, the shorter way counts.
    """
    number = np.full(len(kg.entities), -1)
    number[[kg.entities.index(name) for name in concepts]] = np.arange(len(concepts))
    upward = number[Schema(kg).subclass_pairs]
    upward = np.unique(upward[(upward >= 0).all(axis=1)], axis=0)
    downward = Data(edge_index=torch.from_numpy(upward).t().flip(0), num_nodes=len(concepts))
    closed = AddGraphDistance(max_depth)(downward)
    return closed.edge_index, closed.edge_distance
