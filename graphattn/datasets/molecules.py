"""ESOL: molecules with their measured solubility in water (Delaney 2004)."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils.smiles import e_map, from_rdmol

from graphattn.datasets.columns import number, read_columns
from graphattn.datasets.location import PathLike, external
from graphattn.errors import require_extra

_MEASURED = "measured log solubility in mols per litre"
_BOND_TYPES = ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")
_MAX_SMILES = 1000  # Characters. RDKit's search for rings slows down sharply with size.


def esol(root: PathLike | None = None) -> list[Data]:
    """One graph per molecule, with the fields of PyG's ``MoleculeNet``, and ``edge_type``.

    Those are ``x`` (``[atoms, 9]``) and ``edge_attr`` (``[E, 3]``), which hold category numbers,
    ``edge_index`` (each bond both ways), ``smiles`` and ``y`` (``[1, 1]``, log10 of mol/L).
    ``edge_type`` is 0 to 3 for a single, double, triple or aromatic bond. ``root`` defaults to
    ``GRAPHATTN_DATA``. It needs the ``molecules`` extra.
    """
    require_extra("rdkit.Chem", "molecules")
    path = external("molecules", root) / "esol.csv"
    rows = read_columns(path, {"smiles": _molecule, _MEASURED: number})
    return [molecule.update({"y": torch.tensor([[measured]])}) for molecule, measured in rows]


def _molecule(smiles: str) -> Data:
    from rdkit import Chem, rdBase

    # RDKit would stop at a space or a character that is not ASCII, and return what came before.
    if not (0 < len(smiles) <= _MAX_SMILES and all("!" <= each <= "~" for each in smiles)):
        raise ValueError(f"a SMILES string: 1 to {_MAX_SMILES:,} ASCII characters, with no spaces")
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    if molecule is None:
        raise ValueError("valid SMILES. Check its brackets, ring numbers, valences and letter case")
    try:
        data = from_rdmol(molecule)
        bonds = [_BOND_TYPES.index(e_map["bond_type"][n]) for n in data.edge_attr[:, 0].tolist()]
    except ValueError:
        raise ValueError(
            "a molecule with only single, double, triple and aromatic bonds, and atoms that PyG's "
            "from_rdmol has categories for"
        ) from None
    return data.update({"edge_type": torch.tensor(bonds, dtype=torch.long), "smiles": smiles})
