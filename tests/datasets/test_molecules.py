import sys

import pytest

from graphattn import InputError, datasets
from tests.datasets.samples import write_esol


def bonds(molecule):
    ends = map(tuple, molecule.edge_index.t().tolist())
    return dict(zip(ends, molecule.edge_type.tolist(), strict=True))


def test_molecules_have_their_atoms_bonds_and_measured_value(tmp_path):
    write_esol(tmp_path, [("C=CC#N ", 0.25), ("c1ccccc1", -1.5), ("C", -1)])
    nitrile, benzene, methane = datasets.esol(tmp_path)
    assert (nitrile.smiles, nitrile.x[:, 0].tolist()) == ("C=CC#N", [6, 6, 6, 7])
    assert bonds(nitrile) == {(0, 1): 1, (1, 0): 1, (1, 2): 0, (2, 1): 0, (2, 3): 2, (3, 2): 2}
    assert benzene.edge_type.tolist() == [3] * 12
    assert (methane.num_nodes, bonds(methane)) == (1, {})
    assert [m.y.tolist() for m in (nitrile, benzene, methane)] == [[[0.25]], [[-1.5]], [[-1]]]


def test_another_models_prediction_is_not_read(tmp_path):
    path = write_esol(tmp_path, [("CCO", 1.1)]) / "esol.csv"
    path.write_text(path.read_text().replace("9.5", "not a number"))
    [ethanol] = datasets.esol(tmp_path)
    assert set(ethanol.keys()) == {"x", "edge_index", "edge_attr", "edge_type", "smiles", "y"}


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("C1CC", "valid SMILES"),
        ("C(C)(C)(C)(C)C", "valid SMILES"),
        ("CCL", "valid SMILES"),
        ("CC O", "no spaces"),
        ("CC\N{CYRILLIC CAPITAL LETTER O}", "ASCII"),
        ("", "1 to 1,000"),
        pytest.param("C" * 1001, "1 to 1,000", id="long"),
        ("N->[Pt]", "only single, double"),
        ("[Mn+7]", "has categories for"),
    ],
)
def test_bad_smiles_gives_its_file_and_line(tmp_path, capfd, smiles, expected):
    write_esol(tmp_path, [("CCO", 1.1), (smiles, 0)])
    with pytest.raises(InputError, match=rf"esol\.csv, line 3: smiles is .*{expected}"):
        datasets.esol(tmp_path)
    assert capfd.readouterr().err == ""


def test_table_with_no_molecules_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"esol\.csv: there are no rows"):
        datasets.esol(write_esol(tmp_path, []))


def test_missing_rdkit_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(ImportError, match=r"pip install .*\[molecules\]"):
        datasets.esol(write_esol(tmp_path, [("CCO", 1.1)]))
