"""``fusion_report`` knows an attention layer by what its code does."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch.nn import Module, ModuleDict
from torch_geometric.utils import scatter
from torch_geometric.utils import softmax as normalised

from graphattn import accelerate
from graphattn.nn import fusion_report
from graphattn.ops import graph_attention


class UnderAnotherName(Module):
    def forward(self, score, target):
        return normalised(score, target)


class Inherited(UnderAnotherName):
    pass


def shares(score, target):
    weight = score.clamp(-5, 5).exp()
    return weight / scatter(weight, target)[target]


class ByHandInAHelper(Module):
    @torch.no_grad()
    def forward(self, scores, target):
        return [shares(score, target) for score in scores]


class Dense(Module):
    def forward(self, q, k, v):
        return (q @ k.mT).softmax(-1) @ v


class ReadyMade(Module):
    def forward(self, q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, bias)


class Ported(Module):
    def forward(self, q, k, v, edge_index):
        return graph_attention(q, k, v, edge_index)


class Classifier(Module):
    def forward(self, x, batch):
        return F.log_softmax(scatter(x, batch), 1)


class Probabilities(Module):
    def forward(self, x):
        return F.softmax(x, 1)


def test_every_attention_layer_that_is_left_alone_is_named():
    left = dict(
        super_gat=pyg.SuperGATConv(4, 4),
        agnn=pyg.AGNNConv(),
        point=pyg.PointTransformerConv(4, 4),
        heat=pyg.HEATConv(4, 4, 2, 2, 2, 2, 2),
        gate=pyg.models.attentive_fp.GATEConv(4, 4, 2),
        dense_gat=pyg.DenseGATConv(4, 4),
    )
    own = UnderAnotherName, Inherited, ByHandInAHelper, Dense, ReadyMade
    left |= {cls.__name__: cls() for cls in own}
    others = dict(gcn=pyg.GCN(4, 4, 1), sage=pyg.SAGEConv(4, 4), gmm=pyg.GMMConv(4, 4, 2, 2))
    others |= dict(classifier=Classifier(), probabilities=Probabilities())
    fused = dict(gat=pyg.GATConv(4, 4), ported=Ported())
    report = fusion_report(accelerate(ModuleDict(left | others | fused)))
    assert report.keys() == left.keys() | fused.keys()
    assert [report[name] for name in fused] == ["fused", "fused"]
    for name, layer in left.items():
        assert report[name].startswith(type(layer).__name__)
        assert "docs/porting.md" in report[name]


def test_model_with_only_layers_of_its_own_is_pointed_to_the_manual():
    with pytest.warns(UserWarning, match=r"changed nothing.*mine: ByHandInAHelper.*porting\.md"):
        accelerate(ModuleDict(dict(mine=ByHandInAHelper())))
