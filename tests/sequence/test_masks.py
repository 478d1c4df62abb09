import operator

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import InputError
from graphattn.sequence import masks

N, ROWS = 14, 2
IDS = torch.tensor([[7, 7, -2, 7, 9, 9, -2, 0, 0, 0, 7, 10**12, 9, 9], [1] * 5 + [2] * 9])
FLAGS = IDS % 3 == 1
LINKS = [(0, 3), (0, 3), (5, 2), (13, 13), (4, 9)]
DEFINITIONS = [
    (masks.causal(), lambda b, i, j: j <= i),
    (masks.window(0), lambda b, i, j: i == j),
    (masks.window(2), lambda b, i, j: abs(i - j) <= 2),
    (masks.window(10**30), lambda b, i, j: True),
    (masks.strided(3), lambda b, i, j: (i - j) % 3 == 0),
    (masks.dilated(2, 3), lambda b, i, j: i - j in (-6, -3, 0, 3, 6)),
    (masks.hierarchical(2, (1, 4)), lambda b, i, j: abs(i - j) in (0, 1, 2, 4, 8)),
    (masks.block(4), lambda b, i, j: i // 4 == j // 4),
    (masks.global_tokens(2), lambda b, i, j: i < 2 or j < 2),
    (masks.global_tokens([9, 4]), lambda b, i, j: i in (4, 9) or j in (4, 9)),
    (masks.padding(5), lambda b, i, j: j < 5),
    (masks.padding([11, 0]), lambda b, i, j: j < (11, 0)[b]),
    (masks.flagged(FLAGS), lambda b, i, j: bool(FLAGS[b, j])),
    (masks.flagged(FLAGS[0]), lambda b, i, j: bool(FLAGS[0, j])),
    (masks.groups(IDS), lambda b, i, j: bool(IDS[b, i] == IDS[b, j])),
    (masks.groups(IDS[0]), lambda b, i, j: bool(IDS[0, i] == IDS[0, j])),
    (masks.from_edges(torch.tensor(LINKS).t()), lambda b, i, j: (j, i) in LINKS),
    (masks.from_dense(IDS[0, :, None] < IDS[0]), lambda b, i, j: bool(IDS[0, i] < IDS[0, j])),
]


def written_out(rule):
    return torch.tensor(
        [[[rule(b, i, j) for j in range(N)] for i in range(N)] for b in range(ROWS)]
    )


def assert_is(mask, expected):
    rows, n, keys = expected.shape
    assert torch.equal(mask.dense(n, keys).expand_as(expected), expected)
    edges = torch.block_diag(*expected).nonzero().t().flip(0)
    torch.testing.assert_close(mask.edge_index(n, keys, batch_size=rows), edges)


CASES = [(mask, written_out(rule)) for mask, rule in DEFINITIONS]
RANDOM = masks.random(3, seed=1)


@pytest.mark.parametrize(("mask", "expected"), CASES, ids=[repr(mask) for mask, _ in CASES])
def test_mask_equals_its_definition(mask, expected):
    assert_is(mask, expected)


def combined(parts):
    def apply(operation, *operands):
        return tuple(operation(*side) for side in zip(*operands, strict=True))

    binary = st.sampled_from([operator.and_, operator.or_])
    return st.builds(apply, binary, parts, parts) | st.builds(apply, st.just(operator.inv), parts)


LEAVES = st.sampled_from([*CASES, (RANDOM, RANDOM.dense(N).expand(ROWS, N, N))])


@settings(max_examples=300)
@given(st.recursive(LEAVES, combined, max_leaves=5))
def test_combined_masks_follow_boolean_algebra(case):
    assert_is(*case)


@pytest.mark.parametrize("lengths", [(3, 11), (11, 3), (1, 1)])
def test_other_lengths_are_a_corner_of_the_same_pattern(lengths):
    for mask, expected in [*CASES[:10], (RANDOM, RANDOM.dense(N).unsqueeze(0))]:
        assert_is(mask, expected[:, : lengths[0], : lengths[1]])


def test_huge_settings_mean_what_they_say():
    everything = torch.ones(1, N, N, dtype=torch.bool)
    assert_is(masks.block(10**30), everything)
    assert_is(masks.random(10**30), everything)
    assert_is(masks.strided(10**30), everything.tril().triu())


def test_no_tokens_give_no_edges():
    assert masks.random(2).edge_index(0).shape == (2, 0)
    assert masks.causal().dense(0).shape == (0, 0)


def test_random_mask_draws_its_count_evenly_and_by_seed():
    matrix = masks.random(4).dense(600)
    assert torch.equal(matrix, matrix.t())
    assert matrix.tril().sum(1).tolist() == [min(4, i + 1) for i in range(600)]
    assert (matrix & masks.random(4, seed=1).dense(600)).sum() < 0.1 * matrix.sum()
    source, target = (masks.random(1) & masks.causal()).edge_index(20_000)
    tenths = (10 * source // (target + 1)).bincount()
    assert ((tenths - 2000).abs() < 200).all()


LONG = 200_000  # Its square is far past the limit on the pairs that a search may try.


@pytest.mark.parametrize(
    ("make", "edges"),
    [
        (lambda: masks.causal() & masks.window(2), 3 * LONG - 3),
        (lambda: ~masks.window(0) & masks.block(2), LONG),
        (lambda: masks.strided(2) & masks.block(2), LONG),
        (lambda: masks.dilated(1, 50_000), 3 * LONG - 100_000),
        (lambda: masks.global_tokens(1) & masks.causal(), LONG),
        (lambda: masks.padding(LONG) & masks.random(1) & masks.causal(), LONG),
        (lambda: masks.groups(torch.arange(LONG) % (LONG // 2)) & ~masks.causal(), LONG // 2),
        (lambda: masks.flagged(torch.arange(LONG) == 5) | masks.window(0), 2 * LONG - 1),
    ],
)
def test_sparse_masks_never_try_all_pairs(make, edges):
    assert make().edge_index(LONG).shape == (2, edges)


def test_mask_keeps_the_content_it_was_made_from():
    flags = torch.tensor([True, False])
    mask = masks.flagged(flags)
    flags.fill_(False)
    mask.dense(2).fill_(False)
    assert mask.dense(2).tolist() == [[True, False]] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: masks.window(-1), "radius is -1"),
        (lambda: masks.block(0), "size is 0"),
        (lambda: masks.hierarchical(2, ()), "must list dilations"),
        (lambda: masks.causal().dense(2.5), "n is 2.5"),
        (lambda: masks.causal().edge_index(10**6), "limit is"),
        (lambda: masks.window(1).dense(10**6), "limit is"),
        (lambda: masks.causal() and masks.window(1), "Use &"),
        (lambda: masks.padding(torch.tensor([True])), "masks.flagged"),
        (lambda: masks.padding([3, -1]), r"lengths\[1\] is -1"),
        (lambda: masks.padding([9]).dense(4), "made for 9 tokens"),
        (lambda: masks.flagged(torch.ones(3)), "must hold booleans"),
        (lambda: masks.groups("abc"), "must be a tensor"),
        (lambda: masks.groups(IDS).dense(N + 1), "made for 14 tokens"),
        (lambda: (~masks.groups(IDS)).edge_index(N - 1), "made for 14 tokens"),
        (lambda: masks.groups(IDS).edge_index(N, batch_size=3), "made for 2 sequences"),
        (lambda: masks.groups(IDS) & masks.padding([1, 2, 3]), "one batch"),
        (lambda: masks.from_edges(torch.tensor([[0], [7]])).dense(4), "made for 8 tokens"),
    ],
)
def test_bad_mask_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
