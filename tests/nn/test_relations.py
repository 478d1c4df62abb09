"""Relations in the keys and values of GraphBiasAttention."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.utils import softmax

from graphattn import GraphBiasAttention, GraphBiasTransformer, RelationBias
from graphattn.errors import InputError
from graphattn.nn import score_breakdown
from graphattn.ops import last_path

FORMS = pytest.mark.parametrize("form", ["diagonal", "matrix"])


def layer(form, relations=4, **options):
    options |= dict(num_relations=relations, relation_form=form, biases=[RelationBias(relations)])
    return GraphBiasAttention(5, 3, heads=4, kv_heads=2, edge_dim=2, **options).double()


def graph(nodes=9, edges=30, relations=4):
    return dict(
        x=torch.randn(nodes, 5, dtype=torch.float64),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.randn(edges, 2, dtype=torch.float64),
        edge_type=torch.randint(-1, relations, (edges,)),
    )


def by_formula(conv, x, edge_index, edge_attr, edge_type):
    """The output and the scores, with a matrix for every edge."""
    j, i = edge_index

    def sent(linear, table):
        matrix = (table.diag_embed() if table.dim() == 3 else table)[edge_type]
        matrix = torch.where(edge_type.view(-1, 1, 1, 1) < 0, torch.eye(3), matrix)
        rows = (linear(x[j]).view(-1, 2, 1, 3) @ matrix).squeeze(2)
        return (rows + conv.lin_edge(edge_attr).view(-1, 2, 3)).repeat_interleave(2, 1)

    content = (conv.lin_query(x[i]).view(-1, 4, 3) * sent(conv.lin_key, conv.relation_key)).sum(2)
    score = content / 3**0.5 + conv.biases[0](edge_type)
    messages = softmax(score, i).unsqueeze(2) * sent(conv.lin_value, conv.relation_value)
    return conv.lin_skip(x).index_add(0, i, messages.flatten(1)), score


def with_gradients(conv, out):
    return out, torch.autograd.grad(out.sin().sum(), list(conv.parameters()))


@FORMS
@pytest.mark.parametrize("path", ["cpu", "reference", "message", "weights"])
@pytest.mark.parametrize("sizes", [(9, 30, 4), (4, 90, 2), (40, 300, 30), (3, 1, 4)], ids=str)
def test_layer_follows_the_formula(form, path, sizes):
    conv = layer(form, sizes[2], backend="reference" if path == "reference" else "auto")
    given = graph(*sizes)
    if path == "message":
        conv.register_message_forward_hook(lambda *_: None)
    out = conv(**given, return_attention_weights=path == "weights")
    assert last_path().backend == path.replace("weights", "cpu")
    actual = with_gradients(conv, out[0] if path == "weights" else out)
    assert_close(actual, with_gradients(conv, by_formula(conv, **given)[0]))


@pytest.mark.parametrize("channels", [8, 70])
def test_diagonal_matrices_are_the_diagonal_form(channels):
    """The graph is large enough for the CPU's own products, which have a second derivative."""
    vectors, matrices = (
        GraphBiasAttention(5, channels, 2, num_relations=9, relation_form=form).double()
        for form in ("diagonal", "matrix")
    )
    state = vectors.state_dict()
    matrices.load_state_dict(
        {k: t.diag_embed() if "relation" in k else t for k, t in state.items()}
    )
    given, found = graph(500, 3000, 9) | dict(edge_attr=None), []
    x = given["x"] = torch.stack([given["x"], -given["x"]]).requires_grad_()
    for conv in (vectors, matrices):
        (slope,) = torch.autograd.grad(conv(**given).sin().sum(), x, create_graph=True)
        at_x, at_table = torch.autograd.grad(slope.square().sum(), [x, conv.relation_value])
        found.append((slope, at_x, at_table.diagonal(0, 2, 3) if conv is matrices else at_table))
    assert_close(*found)


@FORMS
def test_graph_without_edges_gives_the_skip_connection(form):
    conv, given = layer(form), graph(edges=0)
    assert_close(conv(**given), conv.lin_skip(given["x"]))


@FORMS
def test_breakdown_names_the_graphs_own_nodes(form):
    conv, given = layer(form), graph()
    parts = score_breakdown(conv, **given)
    assert torch.equal(parts.edge_index, given["edge_index"])
    assert_close(parts.score, by_formula(conv, **given)[1])


@FORMS
def test_types_edited_in_place_count(form):
    conv, given = layer(form), graph()
    with torch.inference_mode():
        conv(**given)
    conv(**given).sum().backward()
    given["edge_type"].numpy()[:9] = 2
    assert_close(conv(**given), by_formula(conv, **given)[0])


@FORMS
def test_compiled_layer_gives_the_same_gradients(form):
    conv, given = layer(form), graph()
    compiled = torch.compile(conv, backend="aot_eager", fullgraph=True)
    assert_close(with_gradients(conv, compiled(**given)), with_gradients(conv, conv(**given)))


@FORMS
def test_transformer_needs_no_bias_to_tell_relations_apart(form):
    model = GraphBiasTransformer(5, 8, 2, heads=2, num_relations=2, relation_form=form)
    x, edge_index = torch.randn(2, 5), torch.tensor([[0], [1]])
    first, second = (model(x, edge_index, edge_type=torch.tensor([r])) for r in (0, 1))
    assert torch.equal(first[0], second[0])
    assert not torch.allclose(first[1], second[1])


@FORMS
@pytest.mark.parametrize(
    ("edge_type", "message"),
    [
        (None, "Pass edge_type"),
        (torch.tensor([0, 7]), r"edge_type\[1\] is 7.*num_relations=8"),
        (torch.tensor([-2, 0]), "is -2"),
        (torch.tensor([0.0, 1.0]), r"edge_type.long\(\)"),
        (torch.tensor([0]), "there are 2 edges"),
        ([0, 1], "must be a tensor"),
    ],
)
def test_bad_edge_type_is_named(form, edge_type, message):
    conv = GraphBiasAttention(5, 3, num_relations=3, relation_form=form)
    with pytest.raises(InputError, match=message):
        conv(torch.randn(2, 5), torch.tensor([[0, 1], [1, 0]]), edge_type=edge_type)


def test_bad_options_are_named():
    with pytest.raises(InputError, match="'diagonal' or 'matrix'"):
        GraphBiasAttention(5, 3, num_relations=3, relation_form="full")
    with pytest.raises(InputError, match="Pass num_relations"):
        GraphBiasAttention(5, 3, relation_form="matrix")
