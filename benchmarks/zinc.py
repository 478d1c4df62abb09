"""ZINC as the molecule benchmarks read it: 12,000 molecules with their penalised logP.

The molecules are Irwin et al.'s (2012), as prepared by Jin et al. (2018). Validation and test
follow Dwivedi et al. (2020), and so do the inputs: an atom's kind, and a bond's order.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from rdkit import Chem
from torch_geometric.data import Data

from graphattn.datasets.columns import number, read_columns
from graphattn.datasets.location import external

KINDS = 32  # Of atom: its element, its charge, and the hydrogens that its SMILES names.
Molecule = dict[str, np.ndarray]


def load(transform: Callable[[Data], Data], most: int = 12_000) -> dict[str, list[Molecule]]:
    """At ``most`` so many of each split, with atoms' kinds in ``x`` and bonds in ``edge_type``."""
    path, kinds = external("molecules/zinc.csv.xz"), dict[tuple, int]()
    splits: dict[str, list[Molecule]] = {"train": [], "valid": [], "test": []}
    for smiles, y, split in read_columns(path, {"smiles": str, "y": number, "split": str}):
        if len(splits[split]) == most:
            continue
        molecule = Chem.MolFromSmiles(smiles)
        Chem.Kekulize(molecule, clearAromaticFlags=True)
        atoms = [
            (atom.GetSymbol(), atom.GetFormalCharge(), atom.GetNumExplicitHs())
            for atom in molecule.GetAtoms()
        ]
        order = torch.from_numpy(Chem.GetAdjacencyMatrix(molecule, useBO=True)).long()
        x = torch.tensor([kinds.setdefault(atom, len(kinds)) for atom in atoms])
        data = Data(x, order.nonzero().t(), y=torch.tensor([y]), edge_type=order[order > 0] - 1)
        splits[split].append({name: value.numpy() for name, value in transform(data)})
    return splits


def collate(molecules: Sequence[Molecule]) -> Data:
    """What PyG's ``DataLoader`` gives, in a tenth of its time, so that the models are compared."""
    joined = {
        name: np.concatenate([each[name] for each in molecules], int(name.endswith("index")))
        for name in molecules[0]
    }
    sizes = np.array([len(each["x"]) for each in molecules])
    edges = [each["edge_index"].shape[1] for each in molecules]
    joined["edge_index"] += np.repeat(sizes.cumsum() - sizes, edges)
    joined["batch"] = np.repeat(np.arange(len(sizes)), sizes)
    return Data(**{name: torch.from_numpy(value) for name, value in joined.items()})
