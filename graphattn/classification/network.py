"""Relational attention over the two hops around an entity, and then over the graph's classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn.bias import RelationBias
from graphattn.classification.paths import PathGraph, Sample, Walks, fingerprint, steps_by_kind
from graphattn.classification.views import View, joined
from graphattn.kg import KnowledgeGraph
from graphattn.nn import GraphBiasAttention
from graphattn.symbolic import ConceptAttention
from graphattn.symbolic.hierarchy import concepts_of

_WIDTH, _HEADS = 16, 2
_NEAR_EDGES, _FAR_EDGES = 32, 8  # Of one node and relation, at the first and the second hop.
_MAX_TOKENS = 20_000
_DROPOUT, _EDGE_DROPOUT = 0.2, 0.3
_MUTED = -20.0  # A dropped edge's bias. It is finite, so that an entity's only edge still counts.
_RATE, _RELATION_RATE, _EMBEDDING_DECAY, _LABEL_SMOOTHING = 0.02, 0.1, 0.01, 0.1


class Hop(NamedTuple):
    edge_index: Tensor
    edge_type: Tensor
    edge_bias: Tensor


class Neighbourhood(NamedTuple):
    """What the network reads about ``size`` entities.

    ``far`` leads from tokens to their neighbours, whose own tokens are ``neighbours``, and ``near``
    from those to the entities. ``edges`` has the id in the graph of each edge of ``near``.
    """

    size: int
    neighbours: Tensor
    far: Hop
    near: Hop
    edges: np.ndarray


def shared_nodes(views: dict[View, Walks]) -> np.ndarray:
    """The nodes that get an embedding, sorted: those within two hops of several entities.

    One that lies near a single entity could only help to learn its label by heart.
    """
    walks = joined(
        [views[View(kind, depth)] for kind in ("entities", "values") for depth in (1, 2)]
    )
    walks = walks._replace(path=np.zeros_like(walks.path)).merged()
    nodes, counts = np.unique(walks.node, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_TOKENS]
    return np.sort(nodes[commonest[counts[commonest] > 1]])


def neighbourhood(graph: PathGraph, entities: np.ndarray, embedded: np.ndarray) -> Neighbourhood:
    """A node's token is its place in ``embedded`` plus one, or else 0."""

    def token(nodes: np.ndarray) -> np.ndarray:
        return (np.searchsorted(embedded, nodes) + 1) * np.isin(nodes, embedded)

    near = graph.typed.sample(entities, _NEAR_EDGES)
    nodes, source = np.unique(near.node, return_inverse=True)
    far = graph.typed.sample(nodes[nodes < graph.num_entities], _FAR_EDGES)
    own, sent = token(nodes), token(far.node)
    # Neighbours that look alike, as a molecule's atoms often do, are computed once.
    looks = fingerprint(np.zeros_like(own), own)
    mixed = fingerprint(far.step + 1, sent)
    np.add.at(looks, far.row, fingerprint(mixed, far.step))
    _, first, alike = np.unique(looks, return_index=True, return_inverse=True)
    kept = first[alike[far.row]] == far.row
    return Neighbourhood(
        len(entities),
        torch.from_numpy(own[first]),
        _hop(sent[kept], alike[far.row[kept]], Sample(*(column[kept] for column in far))),
        _hop(alike[source], near.row, near),
        near.edge,
    )


def _hop(source: np.ndarray, target: np.ndarray, sample: Sample) -> Hop:
    """Each relation starts with an equal share, as in R-GCN, so that a rare one is heard.

    A weak statement's share is multiplied by its probability.
    """
    share = torch.from_numpy(sample.share).to(torch.get_default_dtype())
    return Hop(
        torch.from_numpy(np.stack([source, target])), torch.from_numpy(sample.step), share.log()
    )


class Network(nn.Module):
    """Encoder, two layers of relational attention, concept attention, and a logit per label::

    h[neighbour] = elu(GraphBiasAttention(embeddings of its own neighbours))
    h[entity]    = elu(GraphBiasAttention(h of its neighbours))
    logits       = W_out (h + ConceptAttention(h))
    """

    def __init__(
        self,
        kg: KnowledgeGraph,
        num_tokens: int,
        num_labels: int,
        *,
        relations: int = True,
        steps: int = 30,
    ) -> None:
        super().__init__()
        self._steps, num_steps = steps, max(sum(map(len, steps_by_kind(kg).values())), 1)
        self.embedding = nn.Parameter(0.3 * torch.randn(num_tokens + 1, _WIDTH))
        options: dict[str, Any] = dict(heads=_HEADS, num_relations=num_steps if relations else None)
        self.convs = nn.ModuleList(
            GraphBiasAttention(
                _WIDTH, _WIDTH // _HEADS, biases=[RelationBias(num_steps)], **options
            )
            for _ in range(2)
        )
        for name, parameter in self.convs.named_parameters():
            if name.endswith("relation_value"):  # Relations differ from the first step on.
                nn.init.normal_(parameter)
        self.concept_attention = ConceptAttention(_WIDTH, kg, _HEADS) if concepts_of(kg) else None
        self.lin_out = nn.Linear(_WIDTH, num_labels)

    def forward(self, around: Neighbourhood) -> Tensor:
        # Whole tokens drop out, so that no label rests on one of them.
        x = self.embedding * self._dropped(self.embedding.new_ones(len(self.embedding), 1))
        h = F.elu(self.convs[0]((x, x[around.neighbours]), **around.far._asdict()))
        near = around.near
        if self.training:
            dropped = torch.rand(len(near.edge_bias)) < _EDGE_DROPOUT
            near = near._replace(edge_bias=near.edge_bias + _MUTED * dropped)
        # An entity has no features of its own: a new one would have none either.
        h = F.elu(self.convs[1]((h, h.new_zeros(around.size, _WIDTH)), **near._asdict()))
        if self.concept_attention is not None:
            h = h + self.concept_attention(h)
        return self.lin_out(self._dropped(h))

    def fit(self, batches: Sequence[Neighbourhood], classes: Sequence[Tensor]) -> None:
        """Learn each batch's classes. An entity of class -1 is held out."""
        others = dict(self.named_parameters())
        by_relation = [others.pop(n) for n in list(others) if "relation_" in n or ".biases." in n]
        groups: list[dict[str, Any]] = [
            dict(params=[others.pop("embedding")], weight_decay=_EMBEDDING_DECAY),
            dict(params=by_relation, lr=_RELATION_RATE),
            dict(params=list(others.values())),
        ]
        optimizer = torch.optim.Adam(groups, _RATE, fused=True)
        for step in range(self._steps * (len(batches) + 1) // 2):
            around, y = batches[step % len(batches)], classes[step % len(batches)]
            optimizer.zero_grad()
            known = y >= 0
            F.cross_entropy(
                self(around)[known], y[known], label_smoothing=_LABEL_SMOOTHING
            ).backward()
            optimizer.step()
        self.eval().zero_grad()

    def _dropped(self, h: Tensor) -> Tensor:
        return F.dropout(h, _DROPOUT, self.training)


def influence(networks: Sequence[Network], around: Neighbourhood, labels: np.ndarray) -> np.ndarray:
    """For each edge into an entity: how its label's logit grows with the edge's score."""
    with torch.enable_grad():
        scores = around.near.edge_bias.requires_grad_()
        logits = torch.stack([network(around) for network in networks]).mean(dim=0)
        own = logits[np.arange(len(labels)), labels] - logits.mean(dim=1)
        return torch.autograd.grad(own.sum(), scores)[0].numpy()
