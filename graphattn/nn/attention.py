"""The layer: PyG's ``TransformerConv`` with biases added before the softmax."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.dense.linear import Linear
from torch_geometric.typing import OptTensor

from graphattn.bias import EdgeBias
from graphattn.bias.inputs import BiasList
from graphattn.errors import (
    InputError,
    check_choice,
    check_count,
    check_divides,
    check_positive,
    check_share,
)
from graphattn.nn.core.adjacency import oriented, with_weights
from graphattn.nn.core.features import size_lazy_maps, source_and_target
from graphattn.nn.core.fusion import departure, watcher
from graphattn.nn.core.layer import DotProductLayer
from graphattn.nn.core.operation import Operation, blank_features
from graphattn.nn.core.projection import swapped
from graphattn.nn.core.samples import Samples, has_samples
from graphattn.nn.core.scores import DIRECT_INPUTS
from graphattn.ops import dispatch
from graphattn.ops.autocast import despite_autocast
from graphattn.ops.contract import repeat_heads, sum_dtype
from graphattn.ops.eager import eager_on_old_torch, traced_forward
from graphattn.ops.reference import blank, edge_softmax, is_masked


class GraphBiasAttention(DotProductLayer):
    """Multi-head attention over a graph's edges ``j -> i``, with what is known about each edge::

        score[e,h] = (<W_q x_i, W_k x_j + W_e e> / sqrt(C) + sum of biases[e,h]) / temperature
        out[i]     = W_skip x_i + sum over e of softmax(score)[e,h] * (W_v x_j + W_e e)

    With ``num_relations``, the relation of each edge multiplies ``W_k x_j`` and ``W_v x_j``.

    >>> from graphattn import RelationBias
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[RelationBias(3)])
    >>> x, edge_index = torch.randn(4, 8), torch.tensor([[0, 1, 2], [3, 3, 0]])
    >>> conv(x, edge_index, edge_type=torch.tensor([0, 2, 1])).shape
    torch.Size([4, 8])

    The positional arguments are ``TransformerConv``'s: with no biases, this layer loads its
    ``state_dict`` and gives its output. ``message`` is the definition. A fused kernel stands
    in for it, unless a hook, an explainer, another ``aggr`` or an override needs the messages.

    Args:
        in_channels: The width of ``x``, a (source, target) pair of widths, or -1 to infer it.
        out_channels: The width ``C`` of each head.
        heads: The number of heads.
        concat: Concatenate the heads, or else average them.
        beta: Mix the skip connection in through a learned gate.
        dropout: The probability that an attention weight is dropped in training.
        edge_dim: The width of ``edge_attr``. Without it, ``edge_attr`` goes to the biases only.
        bias: Whether the linear maps have an additive term.
        root_weight: Whether there is a skip connection.
        biases: The ``graphattn.EdgeBias`` modules to add to the score.
        num_relations: The number of values of ``edge_type``. Each transforms the keys and values
            of its edges, by ``relation_key`` and ``relation_value``. The type -1 does not.
        relation_form: ``"diagonal"``, a vector for each relation and head, or ``"matrix"``.
        content: Whether queries and keys enter the score. Without them the biases alone weigh the
            edges, and ``lin_query`` stays at zero.
        temperature: Divides the whole score, biases included.
        kv_heads: Fewer key and value heads, each shared by a run of query heads.
        strict: Whether an input that nothing uses is an error.
        backend: As for ``graphattn.ops.graph_attention``.
        **kwargs: For ``MessagePassing``, such as ``flow``.
    """

    _is_in_block = False  # Whether a residual passes a node's state on, so that relations need not.
    _slow_forward = traced_forward

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        bias: bool = True,
        root_weight: bool = True,
        *,
        biases: Iterable[EdgeBias] = (),
        num_relations: int | None = None,
        relation_form: str = "diagonal",
        content: bool = True,
        temperature: float = 1.0,
        kv_heads: int | None = None,
        strict: bool = True,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(node_dim=0, **kwargs)
        self.in_channels = in_channels
        self.out_channels = check_count("out_channels", out_channels)
        self.heads = check_count("heads", heads)
        self.kv_heads = self.heads if kv_heads is None else check_count("kv_heads", kv_heads)
        check_divides("kv_heads", self.kv_heads, "heads", self.heads)
        _check_switches(
            concat=concat, beta=beta, bias=bias, root_weight=root_weight, content=content
        )
        check_share("dropout", dropout)
        check_positive("temperature", temperature)
        check_choice("backend", backend, dispatch.BACKENDS)
        self.concat, self.beta, self.root_weight = concat, beta and root_weight, root_weight
        self.dropout, self.edge_dim, self.temperature = dropout, edge_dim, temperature
        self.content, self.strict, self.backend = content, strict, backend
        self._alpha = None

        pair = in_channels if isinstance(in_channels, (tuple, list)) else (in_channels, in_channels)
        source_width, target_width = (check_count("in_channels", n, least=-1) for n in pair)
        kv_width = self.kv_heads * out_channels
        out_width = heads * out_channels if concat else out_channels
        self.lin_key = Linear(source_width, kv_width, bias=bias)
        self.lin_query = (Linear if content else _ZeroMap)(target_width, heads * out_channels, bias)
        self.lin_value = Linear(source_width, kv_width, bias=bias)
        self.lin_edge = None if edge_dim is None else Linear(edge_dim, kv_width, bias=False)
        self.lin_skip = Linear(target_width, out_width, bias=bias)
        self.lin_beta = Linear(3 * out_width, 1, bias=False) if self.beta else None
        self._add_relations(num_relations, relation_form)
        # An unused map stays for the sake of checkpoints, frozen so that DDP accepts it.
        for name, parameter in self.named_parameters():
            if name.startswith("lin_skip"):
                parameter.requires_grad = root_weight
            elif name.startswith(("lin_query", "lin_key", "relation_key")):
                parameter.requires_grad = content
        self._reset_linear_maps()  # Not the biases: they may be trained, and shared.
        self.biases = BiasList(biases, self.heads)
        if not content and (readers := self.biases.readers_of(("query", "key"))):
            raise InputError(
                f"{type(self.biases[readers[0]]).__name__} reads the queries or keys, which "
                "content=False leaves out. Drop one of the two."
            )

    def reset_parameters(self) -> None:
        """Start all parameters afresh, those of the biases too."""
        self._reset_linear_maps()
        self.biases.reset_parameters()

    @eager_on_old_torch
    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor],
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
        *,
        edge_type: Tensor | None = None,
        edge_distance: Tensor | None = None,
        elevation: Tensor | tuple[Tensor, Tensor] | None = None,
        edge_bias: Tensor | None = None,
        edge_keep: Tensor | None = None,
        **inputs: Any,
    ) -> Any:
        """Returns ``out``, or ``(out, (edge_index, weights))`` with ``[E, H]`` weights.

        Args:
            x: ``[N, in_channels]``, or a (source, target) pair. ``[B, N, in_channels]`` is ``B``
                samples on one graph; ``out`` and the weights then begin with ``B`` too.
            edge_index: A ``[2, E]`` tensor, an ``EdgeIndex``, or a sparse ``adj_t``.
            edge_attr: ``[E, edge_dim]``.
            return_attention_weights: Also return the weights, as they are before dropout.
            edge_type: ``[E]``, for ``num_relations`` and ``RelationBias``.
            edge_distance: ``[E]``, for ``DistanceBias``.
            elevation: ``[N]`` or a (source, target) pair, for ``ElevationBias``.
            edge_bias: ``[E, H]``, ``[E, 1]`` or ``[E]``, added to the score as it is.
            edge_keep: ``[E]`` booleans; ``False`` removes the edge.
            **inputs: Whatever else the biases name. Samples share every input but those in
                ``per_sample``, a dictionary of inputs that begin with ``B``.
        """
        inputs.update(edge_type=edge_type, edge_distance=edge_distance, elevation=elevation)
        inputs.update(edge_bias=edge_bias, edge_keep=edge_keep)
        is_batch = has_samples(x) or inputs.get("per_sample") is not None
        run = self._run_samples if is_batch else self._run
        given = x, edge_index, edge_attr, bool(return_attention_weights), inputs
        out, weights = despite_autocast(self, run, *given)
        return (out, with_weights(edge_index, weights)) if return_attention_weights else out

    def message(
        self,
        query_i: Tensor,
        key_j: Tensor,
        value_j: Tensor,
        edge_attr: OptTensor,
        score_bias: OptTensor,
        index: Tensor,
        size_i: int,
    ) -> Tensor:
        """What each edge sends: its value, times its share of the target's attention."""
        masked = is_masked(score_bias)
        if self.lin_edge is not None:
            edge = self.lin_edge(blank_features(edge_attr, masked)).view_as(key_j)
            key_j, value_j = key_j + edge, value_j + edge
        key_j, value_j = repeat_heads(key_j, self.heads), repeat_heads(value_j, self.heads)
        query_i, key_j, value_j = (blank(t, masked) for t in (query_i, key_j, value_j))

        score = (query_i.to(sum_dtype(query_i.dtype)) * key_j).sum(-1) * self._scale
        if score_bias is not None:
            score = score + score_bias
        self._alpha = edge_softmax(score, index, size_i)  # Where AttentionExplainer looks.
        return F.dropout(self._alpha, self.dropout, self.training).unsqueeze(-1) * value_j

    def _run(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None,
        wants_weights: bool,
        inputs: Mapping[str, Any],
        samples: Samples | None = None,
    ) -> tuple[Tensor, Any]:
        op = self._prepare(x, edge_index, edge_attr, samples, **inputs)
        if not self.root_weight:  # It is never called, and DDP rejects an unsized parameter.
            size_lazy_maps([self.lin_skip], source_and_target(x)[1:])
        op = op if samples is None else samples.as_heads(op)
        return self._attend(op, wants_weights, self._need_for_messages())

    def _run_samples(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None,
        wants_weights: bool,
        inputs: dict[str, Any],
    ) -> tuple[Tensor, Any]:
        samples = Samples(x, inputs.pop("per_sample", None), {**inputs, "edge_attr": edge_attr})
        # The samples of one call have the same edges, with the same features and relations.
        own_edges = (
            any(name in samples.inputs for name in DIRECT_INPUTS)
            or (self.lin_edge is not None and "edge_attr" in samples.inputs)
            or (self._has_relations and "edge_type" in samples.inputs)
        )
        outs, weights = [], []
        if own_edges or self._need_for_messages() is not None:
            inputs.pop("shared_terms", None)  # No sample may reuse another's terms.
            for own in samples.each():
                x, features = own.pop("x"), own.pop("edge_attr", edge_attr)
                out, alpha = self._run(x, edge_index, features, wants_weights, inputs | own)
                outs.append(out.unsqueeze(0))
                weights += [alpha.unsqueeze(0)] if wants_weights else []
        else:
            for group in samples.groups(self.heads * self.out_channels):
                rows = group.rows()
                out, alpha = self._run(rows, edge_index, edge_attr, wants_weights, inputs, group)
                outs.append(swapped(group.by_node(out)))
                weights += [swapped(alpha.unflatten(1, (-1, self.heads)))] if wants_weights else []
        out = outs[0] if len(outs) == 1 else torch.cat(outs)
        return out, torch.cat(weights) if wants_weights else None

    def _need_for_messages(self) -> str | None:
        return departure(self, GraphBiasAttention) or watcher(self)

    def _propagate(self, op: Operation) -> Tensor:
        # propagate_type: (query: Tensor, key: Tensor, value: Tensor,
        #                  edge_attr: OptTensor, score_bias: OptTensor)
        return self.propagate(
            oriented(op.checked_index(), self.flow),
            query=op.query,
            key=op.key,
            value=op.value,
            edge_attr=op.edge_attr,
            score_bias=op.bias(),
        )

    def _add_relations(self, count: int | None, form: str) -> None:
        if form not in ("diagonal", "matrix"):
            raise InputError(f"relation_form is {form!r}, not 'diagonal' or 'matrix'.")
        if count is None and form != "diagonal":
            raise InputError(f"relation_form={form!r} needs relations. Pass num_relations too.")
        self.num_relations = None if count is None else check_count("num_relations", count)
        self.relation_form, self._has_relations = form, count is not None
        if self.num_relations is not None:
            channels = (self.out_channels,) * (1 if form == "diagonal" else 2)
            self.relation_key = Parameter(torch.empty(self.num_relations, self.kv_heads, *channels))
            self.relation_value = Parameter(torch.empty_like(self.relation_key))

    def _options_repr(self) -> str:
        relations = f", num_relations={self.num_relations}, relation_form={self.relation_form!r}"
        return relations * self._has_relations + ", content=False" * (not self.content)

    def _reset_linear_maps(self) -> None:
        super().reset_parameters()
        for name in ("key", "query", "value", "edge", "skip", "beta"):
            if (linear := getattr(self, f"lin_{name}")) is not None:
                linear.reset_parameters()
        if self._has_relations:
            _start_relations(self.relation_key, near_identity=True)
            _start_relations(self.relation_value, near_identity=not self._is_in_block)


class _ZeroMap(Linear):
    """The queries' map without ``content``, so that a layer with it loads to the same effect."""

    def reset_parameters(self) -> None:
        if self.in_channels > 0:  # A lazy map comes here again once it has its size.
            for parameter in self.parameters():
                torch.nn.init.zeros_(parameter)


@torch.no_grad()
def _start_relations(table: Tensor, near_identity: bool) -> None:
    """Each relation passes a message on, changed by about half its length, or else scrambles it."""
    kept, noise = (1, 0.5) if near_identity else (0, 1)
    if table.dim() == 3:
        table.normal_(kept, noise)
    else:
        table.normal_(0, noise * table.size(3) ** -0.5).diagonal(0, 2, 3).add_(kept)


def _check_switches(**switches: object) -> None:
    """A list would count as true, and ``bias=`` is one letter from ``biases=``."""
    for name, value in switches.items():
        if isinstance(value, (list, tuple, EdgeBias)):
            raise InputError(f"{name} must be True or False. Pass edge biases as biases=[...].")
