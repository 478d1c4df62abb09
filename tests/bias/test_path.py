import pytest
import torch

from graphattn import InputError, PathBias


@pytest.fixture
def bias():
    bias = PathBias(3, 2)
    bias.setup(1)
    bias.weight.data = torch.tensor([[1.0], [2], [4], [10], [20], [40]])
    return bias


def test_score_is_the_mean_over_the_first_steps(bias):
    paths = torch.tensor([[2, -1, -1], [0, 1, -1], [1, 0, -1], [1, 2, 0], [-1, -1, -1]])
    assert bias(paths).flatten().tolist() == [4, 10.5, 6, 21, 0]
    assert bias(paths[:, :1]).flatten().tolist() == [4, 1, 2, 2, 0]
    assert bias(paths[:0]).shape == (0, 1)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([[0, 3]], r"edge_path\[0, 1\] is 3.*num_relations=4"),
        ([0, 1], "paths=True"),
        ([[0.5]], "must hold integers"),
    ],
)
def test_mistake_is_named(bias, paths, message):
    with pytest.raises(InputError, match=message):
        bias(torch.tensor(paths))
