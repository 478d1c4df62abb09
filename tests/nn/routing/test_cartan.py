import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError
from graphattn.nn import RoutingAttention, cartan_matrix, cartan_penalty, orthogonalize

MATRICES = {
    "A": [[2, -1, 0], [-1, 2, -1], [0, -1, 2]],
    "B": [[2, -1, 0], [-1, 2, -2], [0, -1, 2]],
    "C": [[2, -1, 0], [-1, 2, -1], [0, -2, 2]],
    "D": [[2, -1, 0, 0], [-1, 2, -1, -1], [0, -1, 2, 0], [0, -1, 0, 2]],
    "orthogonal": [[2, 0], [0, 2]],
}


@pytest.mark.parametrize(("kind", "matrix"), MATRICES.items())
def test_penalty_pulls_the_vectors_to_the_cartan_matrix(kind, matrix):
    assert cartan_matrix(kind, len(matrix)).tolist() == matrix
    vectors = RoutingAttention(3, 8, len(matrix)).a
    optimizer = torch.optim.SGD([vectors], lr=0.02, momentum=0.5)
    for _ in range(150):
        optimizer.zero_grad()
        cartan_penalty(vectors, kind).backward()
        optimizer.step()
    reached = [[(2 * a @ b / (b @ b)).item() for b in vectors] for a in vectors]
    assert_close(torch.tensor(reached), torch.tensor(matrix).float(), atol=0.01, rtol=0)


def test_penalty_is_the_summed_squared_error():
    vectors = torch.tensor([[1.0, 0.0], [1.0, 1.0]])  # Their pairings are [[2, 1], [2, 2]].
    assert cartan_penalty(vectors, torch.tensor([[2, -2], [0, 2]])) == 3**2 + 2**2
    assert cartan_penalty(vectors, [[2, -2], [0, 2]]) == 3**2 + 2**2


def test_vectors_stay_orthonormal_through_training_reset_and_loading():
    layer, x = orthogonalize(RoutingAttention(3, 5, 4)), torch.randn(6, 3)
    start = layer.a.detach().clone()
    optimizer = torch.optim.AdamW(layer.parameters(), lr=0.1, weight_decay=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        layer(x).square().sum().backward()
        optimizer.step()
    assert not torch.allclose(layer.a, start)
    loaded = orthogonalize(orthogonalize(RoutingAttention(3, 5, 4)))  # Twice is as once.
    loaded.load_state_dict(layer.state_dict())
    assert_close(loaded(x), layer(x))
    loaded.reset_parameters()
    assert not torch.allclose(loaded.a, layer.a)
    for vectors in (layer.a, layer.b, loaded.a):
        assert_close(vectors @ vectors.t(), torch.eye(4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cartan_matrix("E", 8), "not one of"),
        (lambda: cartan_matrix("D", 1), "from 2 up"),
        (lambda: cartan_penalty(torch.eye(3), torch.eye(2)), r"not \[3, 3\]"),
        (lambda: orthogonalize(RoutingAttention(3, 2, 4)), "cannot all be orthogonal"),
    ],
)
def test_impossible_constraint_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
