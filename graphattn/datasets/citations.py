"""Cora: McCallum et al. 2000, with the Planetoid split of Yang et al. 2016."""

import torch
from torch_geometric.data import Data

from graphattn.datasets.columns import one_of, read_columns, whole_number
from graphattn.datasets.location import PathLike, external
from graphattn.errors import InputError

_WORDS, _TOPICS = 1433, 7
_MASKS = {"train": "train_mask", "valid": "val_mask", "test": "test_mask", "none": None}


def cora(root: PathLike | None = None) -> Data:
    """Papers and their citations, with the fields of PyG's ``Planetoid``.

    Those are ``x`` (which of 1,433 words occur), ``edge_index``, ``y``, ``train_mask``,
    ``val_mask`` and ``test_mask``. ``root`` defaults to ``GRAPHATTN_DATA``.
    """
    folder, word = external("cora", root), whole_number(0, _WORDS - 1)
    columns = {
        "node": whole_number(0, 2**31),
        "label": whole_number(0, _TOPICS - 1),
        "split": one_of(_MASKS, "train, valid, test or none"),
        "words": lambda cell: [word(each) for each in cell.split()],
    }
    papers = sorted(read_columns(folder / "nodes.tsv", columns, key_columns=1))
    nodes, labels, splits, words = zip(*papers, strict=True)
    if nodes[-1] != len(nodes) - 1:
        raise InputError(f"{folder / 'nodes.tsv'}: number the nodes from 0, and leave none out.")

    x = torch.zeros(len(nodes), _WORDS)
    for row, present in zip(x, words, strict=True):
        row[present] = 1
    ends = dict.fromkeys(("source", "target"), whole_number(0, nodes[-1]))
    edges = torch.tensor(list(read_columns(folder / "edges.tsv", ends)), dtype=torch.long)
    masks = {m: torch.tensor([s == m for s in splits]) for m in _MASKS.values() if m is not None}
    return Data(x=x, edge_index=edges.view(-1, 2).t().contiguous(), y=torch.tensor(labels), **masks)
