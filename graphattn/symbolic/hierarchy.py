"""A graph's concepts, and which is above which."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.kg.names import Names
from graphattn.kg.schema import Schema, find_words, schema_word
from graphattn.kg.truths import MIN_TRUTH
from graphattn.transforms import AddGraphDistance


def concepts_of(kg: KnowledgeGraph, min_truth: float = MIN_TRUTH) -> Names:
    """The named classes, sorted, without those of RDF, RDFS and OWL themselves.

    They fix the shape of saved weights. So the tails of a table's bare ``domain`` and ``range``
    are among them, even where those words are not the ontology's.
    """
    check_graph(kg)
    kg = kg.likely(min_truth)
    words = [i for word in ("rdfs:domain", "rdfs:range") for i in find_words(kg.relations, word)]
    tails = kg.triple_array[np.isin(kg.triple_array[:, 1], words), 2].tolist()
    classes = Schema(kg).classes | {kg.entities[tail] for tail in tails}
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
