"""``accelerate`` on whole models: what stays as it was, and what is left alone."""

import io
import pickle
import subprocess
import sys
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn import (
    GAT,
    GCN,
    GATConv,
    GATv2Conv,
    GPSConv,
    HeteroConv,
    TransformerConv,
    to_hetero,
)

from graphattn import InputError, accelerate
from graphattn.nn import fusion_report
from graphattn.ops import last_path
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    assert_same,
    graph,
    hetero_graph,
    joined,
    shaken,
)

LAYERS = [GATConv, GATv2Conv, TransformerConv]


class Mixed(torch.nn.Module):
    def __init__(self, **gat_options):
        super().__init__()
        self.first = GATConv(WIDTH, CHANNELS, HEADS, **gat_options)
        self.second = GATv2Conv(WIDTH, CHANNELS, HEADS, **gat_options)
        self.third = TransformerConv(WIDTH, CHANNELS, HEADS)

    def forward(self, x, edge_index):
        x = self.first(x, edge_index).tanh()
        return self.third(self.second(x, edge_index).tanh(), edge_index)


def check(eager, *args):
    fused = accelerate(deepcopy(shaken(eager)))
    assert set(fusion_report(fused).values()) == {"fused"}
    out = joined(fused(*args))
    assert last_path().backend == "cpu"
    assert_same(out, joined(eager(*args)), fused, eager)


@pytest.mark.parametrize("v2", [False, True])
def test_inside_pygs_gat_model(v2):
    data = graph()
    check(GAT(WIDTH, WIDTH, 3, CHANNELS, heads=HEADS, v2=v2), data.x, data.edge_index)


@pytest.mark.parametrize("cls", LAYERS)
def test_inside_gps_conv(cls):
    data = graph()
    check(GPSConv(WIDTH, cls(WIDTH, CHANNELS, HEADS)), data.x, data.edge_index)


def test_inside_hetero_conv():
    data = hetero_graph()
    convs = [cls(WIDTH, CHANNELS, HEADS) for cls in LAYERS]
    convs[1].add_self_loops = False
    model = HeteroConv(dict(zip(data.edge_types, convs, strict=True)))
    check(model, data.x_dict, data.edge_index_dict)


def test_after_to_hetero():
    data = hetero_graph()
    model = to_hetero(Mixed(add_self_loops=False), data.metadata())
    check(model, data.x_dict, data.edge_index_dict)


def test_before_to_hetero():
    data = hetero_graph()
    eager = shaken(to_hetero(Mixed(add_self_loops=False), data.metadata()))
    fused = to_hetero(accelerate(Mixed(add_self_loops=False)), data.metadata()).double()
    fused.load_state_dict(eager.state_dict())
    assert list(fusion_report(fused).values()) == ["fused"] * 9
    args = data.x_dict, data.edge_index_dict
    assert_same(joined(fused(*args)), joined(eager(*args)), fused, eager)


def test_model_parameters_and_types_stay_the_same_objects():
    model = Mixed()
    before = dict(model.named_parameters())
    assert accelerate(model) is model
    after = dict(model.named_parameters())
    assert list(after) == list(before)
    assert all(after[name] is before[name] for name in before)
    assert all(map(isinstance, model.children(), LAYERS))


def test_earlier_optimizer_follows_the_same_loss_curve():
    data, target = graph(), torch.arange(7)
    start, curves = Mixed().double(), []
    for accelerates in (False, True):
        model = deepcopy(start)
        optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.02), []
        for step in range(12):
            if accelerates and step == 3:
                accelerate(model)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(data.x, data.edge_index), target)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        curves.append(losses)
    assert_close(*curves)
    assert curves[1][-1] < 0.7 * curves[1][3]


@pytest.mark.parametrize("saved_by_fused", [False, True])
def test_checkpoints_load_both_ways(saved_by_fused):
    data, file = graph(), io.BytesIO()
    saver, loader = shaken(Mixed()), Mixed().double()
    accelerate(saver if saved_by_fused else loader)
    torch.save(saver.state_dict(), file)
    file.seek(0)
    loader.load_state_dict(torch.load(file))
    assert_close(loader(data.x, data.edge_index), saver(data.x, data.edge_index))


@pytest.mark.parametrize("copy", [deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_of_a_used_model_is_fused_and_can_still_make_messages(copy):
    data, model = graph(), accelerate(shaken(Mixed()))
    expected = model(data.x, data.edge_index)
    clone = copy(model)
    assert set(fusion_report(clone).values()) == {"fused"}
    assert_same(clone(data.x, data.edge_index), expected, clone, model)
    for conv in clone.children():
        conv.register_message_forward_hook(lambda *_: None)
    assert_close(clone(data.x, data.edge_index), expected)


def test_pickle_loads_in_a_new_process(tmp_path):
    data = graph()
    eager = shaken(GAT(WIDTH, WIDTH, 2, heads=HEADS))
    expected = eager(data.x, data.edge_index)
    torch.save((accelerate(eager), data.x, data.edge_index), tmp_path / "model.pt")
    script = (
        "import sys, torch; model, *args = torch.load(sys.argv[1], weights_only=False);"
        "torch.save(model(*args), sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.pt"], check=True)
    assert_close(torch.load(tmp_path / "model.pt"), expected)


@pytest.mark.filterwarnings("error")
def test_second_call_changes_nothing():
    data, model = graph(), accelerate(shaken(Mixed()), backend="reference")
    expected, types = model(data.x, data.edge_index), [type(m) for m in model.modules()]
    accelerate(model)
    assert [type(m) for m in model.modules()] == types
    assert torch.equal(model(data.x, data.edge_index), expected)
    assert last_path().backend == "reference"


class Doubled(GATConv):
    def message(self, x_j, alpha):
        return 2 * alpha.unsqueeze(-1) * x_j


def patched(method):
    conv = GATConv(WIDTH, CHANNELS, HEADS)
    original = getattr(conv, method)
    setattr(conv, method, lambda *args, **kwargs: 2 * original(*args, **kwargs))
    return conv


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: GATConv(WIDTH, CHANNELS, HEADS, aggr="max"), "aggr='max' is not a sum"),
        (lambda: TransformerConv(WIDTH, CHANNELS, HEADS, aggr="mean"), "is not a sum"),
        (lambda: GATv2Conv(WIDTH, CHANNELS, HEADS, decomposed_layers=2), "decomposed_layers"),
        (lambda: Doubled(WIDTH, CHANNELS, HEADS), "Doubled overrides message"),
        (lambda: patched("forward"), "forward"),
        (lambda: patched("message"), "overrides message"),
        (lambda: patched("propagate"), "overrides propagate"),
        (lambda: patched("edge_updater"), "overrides edge_updater"),
    ],
)
def test_layer_that_computes_something_else_is_left_and_reported(make, reason):
    model = torch.nn.ModuleDict(dict(odd=make(), plain=GATConv(WIDTH, CHANNELS)))
    before = type(model.odd)
    with pytest.warns(UserWarning, match=f"odd: .*{reason}"):
        accelerate(model)
    assert type(model.odd) is before
    report = fusion_report(model)
    assert reason in report["odd"]
    assert report["plain"] == "fused"


def test_report_follows_the_layers_state():
    conv = GATConv(WIDTH, CHANNELS)
    assert "has not been called" in fusion_report(conv)[""]
    with accelerate(conv).register_message_forward_hook(lambda *_: None):
        assert fusion_report(conv) == {"": "a hook watches the messages"}
    assert fusion_report(conv) == {"": "fused"}


def test_model_without_attention_is_reported():
    with pytest.warns(UserWarning, match="changed nothing: GCN has no"):
        accelerate(GCN(WIDTH, WIDTH, 1))


def test_kernel_asked_for_by_name_never_gives_way():
    data = graph()
    conv = accelerate(GATConv(WIDTH, CHANNELS, HEADS).double(), backend="cpu")
    conv.register_message_forward_hook(lambda *_: None)
    with pytest.raises(InputError, match="a hook watches"):
        conv(data.x, data.edge_index)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [(GAT, {}, "not type"), (GATConv(1, 1), dict(backend="gpu"), "backend is 'gpu'")],
)
def test_bad_arguments_are_named(model, options, message):
    with pytest.raises(InputError, match=message):
        accelerate(model, **options)


def test_torchscript_is_refused_with_the_way_out():
    with pytest.raises(InputError, match=r"Use torch\.export"):
        torch.jit.script(accelerate(Mixed()))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
def test_jit_trace_records_pygs_own_operations():
    data, other, eager = graph(), graph(7, 30), shaken(Mixed())
    traced = torch.jit.trace(accelerate(deepcopy(eager)), (data.x, data.edge_index))
    assert "graphattn::" not in str(traced.inlined_graph)
    assert_close(traced(other.x, other.edge_index), eager(other.x, other.edge_index))
