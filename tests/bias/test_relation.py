import pytest
import torch

from graphattn import InputError, RelationBias


@pytest.fixture
def bias():
    bias = RelationBias(3)
    bias.setup(2)
    return bias


def test_each_relation_has_its_row_and_minus_one_adds_nothing(bias):
    value = bias(torch.tensor([2, -1, 0, 2], dtype=torch.int8))
    torch.testing.assert_close(value[[0, 2, 3]], bias.weight[[2, 0, 2]])
    assert not value[1].any()
    value.sum().backward()
    assert bias.weight.grad.tolist() == [[1, 1], [0, 0], [2, 2]]


@pytest.mark.parametrize(
    ("edge_type", "message"),
    [
        ([0, 3, 7], r"edge_type\[1\] is 3, but RelationBias has 3 relations.*num_relations=8"),
        ([0, -2], r"edge_type\[1\] is -2, .*Number them from 0.*num_relations=3"),
        ([0.0], r"edge_type\.long\(\)"),
        ([[0, 1]], r"must be \[E\]"),
    ],
)
def test_bad_relation_is_named(bias, edge_type, message):
    with pytest.raises(InputError, match=message):
        bias(torch.tensor(edge_type))


def test_call_before_setup_says_what_to_do():
    with pytest.raises(InputError, match=r"setup\(heads\)"):
        RelationBias(3)(torch.tensor([0]))
