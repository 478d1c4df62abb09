"""A last layer whose probabilities obey an ontology."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from scipy.special import logit
from torch import Tensor, nn

from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.truths import MIN_TRUTH
from graphattn.ops.constants import WithConstants
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import is_eager, refuse_onnx, refuse_onnx_tracer
from graphattn.ops.values import checked_range
from graphattn.symbolic.encoding import ConceptEncoding
from graphattn.symbolic.taxonomy import taxonomy

# These four were chosen on the validation genes of benchmarks/genes.py.
_CHANNELS = 16  # Of a concept's encoding.
_PACE = 3.0  # Scales the bias, and with it the steps that it takes.
_PRIOR = 0.7  # A class starts as likely as its share of its parent's subclasses, to this power.
_EMPHASIS = 0.25  # A class counts in the loss as the number of its subclasses, to this power.
_SURE = 60.0  # Not far beyond this logit, float32 loses the distance of a probability from 1.
_LIKELY = 8.0  # A logit whose probability is 0.9997.
_MAX = 2  # The mode of torch.embedding_bag that also says where each maximum is.


class ConceptHead(ConceptEncoding):
    """A probability for each class of a graph, which obeys its hierarchy::

        logit[c] = gain[c] * <weight[c], x> + <concept[c], W_q x> + bias[c]
        given[c] = exp(logit[c]) / (1 + exp(logit[c]) + sum of exp(logit[d]) over disjoint d)
        q[c]     = given[c] * q[parent of c]
        p[c]     = least q[a] of c and its ancestors a

    >>> kg = KnowledgeGraph.from_triples([("Cat", "subClassOf", "Animal")])
    >>> head, x = ConceptHead(8, kg), torch.randn(3, 8)
    >>> animal, cat = head(x).t()
    >>> bool((cat <= animal).all())
    True
    >>> head.loss(x, head.targets(["Cat", "Animal", []], coarse=True)).backward()

    Of several parents, ``q`` follows the deepest. A product over all of them would take them to be
    independent, and could not reach the probability of parents that come together. Equivalent
    classes, and those of a cycle, add up their logits and have one probability. ``concept`` is
    encoded as in ``ConceptAttention``.

    Args:
        in_channels: The width of ``x``.
        kg: Its classes are the columns. The rows of ``x`` need not be its entities.
        min_truth: A weak type or axiom counts from this probability up.

    Attributes:
        classes: The names of the columns, sorted.
    """

    _node: Tensor
    _size: Tensor
    _prior: Tensor
    gain: Tensor
    _emphasis: Tensor

    def __init__(
        self, in_channels: int, kg: KnowledgeGraph, *, min_truth: float = MIN_TRUTH
    ) -> None:
        super().__init__(kg, _CHANNELS, 1, min_truth)
        self.in_channels, self.classes = check_count("in_channels", in_channels), self.concepts
        with torch.device("cpu"):
            found = taxonomy(kg.likely(min_truth), self.classes)
        node, above, parent, path, ends, sides, rivals = found
        self._above, self._below = _Sets(above), _Sets(above.T.tocsr())
        self._path, self._subtree = _Sets(path), _Sets(path.T.tocsr())
        self._ends, self._sides, self._rivals = _Sets(ends), _Sets(sides), _Sets(rivals)
        self._is_tree = path.nnz == above.nnz
        if above.nnz + sides.nnz == len(self.classes) == above.shape[0]:
            warnings.warn(
                "No class of the graph lies below another, so this is a plain head. If one of its "
                "relations means that, rename it rdfs:subClassOf.",
                stacklevel=2,
            )
        size = np.bincount(above.indices)  # Of each node, with all that are below it.
        self._register_constant("_node", torch.from_numpy(node))
        share = (size / np.where(parent < 0, len(size), size[parent])) ** _PRIOR
        prior = logit(share.clip(max=0.9)) / np.bincount(node)
        self._register_constant("_size", torch.from_numpy(size[node, None]))
        self._register_constant("_prior", torch.from_numpy(prior[node, None]).float())
        self._register_constant("_emphasis", torch.from_numpy(size[:, None] ** _EMPHASIS).float())

        self.lin_query = nn.Linear(self.in_channels, _CHANNELS, bias=False)
        self.weight = nn.Parameter(torch.empty(len(self.classes), self.in_channels))
        # A class with many below it has many examples, so its weights may take larger steps. The
        # gain is saved, or a subclass that is added later would change what they mean.
        self.register_buffer("gain", torch.empty(len(self.classes), 1))
        # Adam moves each number alike. A bias that is the sum of many keeps pace with the weights,
        # which would otherwise be spent on learning how common each class is.
        self.bias = nn.Parameter(torch.empty(len(self.classes), math.ceil(self.in_channels / 8)))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start all parameters afresh. A class then differs from its parents by its prior."""
        reset_children(self)
        self.embedding.weight.normal_(0, 0.1)
        self.weight.zero_()
        self.gain.copy_(1 + self._size.log())
        self.bias.copy_(self._prior / (_PACE * self.bias.size(1)))

    def forward(self, x: Tensor) -> Tensor:
        """``[..., in_channels]`` to ``[..., classes]`` probabilities, in float32 at least."""
        return self._by_class(self._log_probability(x).exp(), x)

    def logits(self, x: Tensor) -> Tensor:
        """The logits of those probabilities, which stay finite where these round to 0 or 1."""
        log_p = self._log_probability(x)
        return self._by_class(log_p - _log_complement(log_p), x)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The labels' negative log-likelihood, per known label.

        Args:
            x: ``[..., in_channels]``.
            y: ``[..., classes]``, each 1, 0, or NaN if it is unknown. A 1 holds for the classes
                above it too, whatever their own labels say.
        """
        given = self._log_given(x)
        ones, zeros, count = self._labels(y, x, given)
        true = self._below.sum(ones).clamp(max=1)
        not_true = 1 - true
        zeros = zeros.clamp(max=1) * not_true
        # A 0 below another 0 says nothing new. Counting it would bias what coarse labels teach.
        news = zeros * (2 - self._path.sum(zeros)).clamp(min=0)
        # A 0 speaks against its class and against the ancestors that are not known to hold.
        unsure = self._path.sum(given * not_true, self._subtree) - true
        likelihood = true * given + news * _log_complement(unsure)
        return -(likelihood.sum(dim=1, keepdim=True) * self._emphasis).sum() / count.clamp(min=1)

    def targets(
        self, labels: Iterable[str | Iterable[str] | None], *, coarse: bool = False
    ) -> Tensor:
        """``y`` for ``loss``: 1 for each row's classes and those above them, and otherwise 0.

        Args:
            labels: For each row, the name of its class, a list of them, or None if it has no label.
            coarse: Whether a row is in the classes below its most specific ones is unknown.
        """
        if isinstance(labels, str):
            raise InputError(f"labels is {labels!r}, but it must be a list with an item per row.")
        rows = list(map(_names_of, labels))
        places = [(self.classes.index(c), n) for n, row in enumerate(rows) for c in row or ()]
        columns, numbers = self._node.new_tensor(places).view(-1, 2).t()
        named = self._emphasis.new_zeros(len(self._emphasis), len(rows))
        named[self._node[columns], numbers] = 1
        y = self._below.sum(named).clamp(max=1)
        if coarse:
            lowest = (self._below.sum(y) == 1).to(y.dtype)
            possible = self._below.sum(self._above.sum(lowest)) > 0
            y[possible & (y == 0)] = torch.nan
        y[:, [n for n, row in enumerate(rows) if row is None]] = torch.nan
        return y[self._node].t().contiguous()

    def _log_probability(self, x: Tensor) -> Tensor:
        # Every class adds its path in one order, so rounding cannot lift it above a parent.
        log_q = self._path.sum(self._log_given(x), self._subtree)
        if self._is_tree:
            return log_q
        refuse_onnx("a class with several parents", "Use torch.export.")
        return self._ends.least(log_q)

    def _log_given(self, x: Tensor) -> Tensor:
        """``[nodes, rows]``: the log-probability of each node, given its deepest parent."""
        if not isinstance(x, Tensor) or not x.is_floating_point() or _width(x) != self.in_channels:
            raise InputError(
                f"x is {_described(x)}, but it must be a floating-point [..., {self.in_channels}] "
                "tensor."
            )
        refuse_onnx_tracer("a ConceptHead")
        rows, (concepts,) = x.reshape(-1, self.in_channels), self._encoded()
        bias = _PACE * self.bias.sum(dim=1, keepdim=True)
        shared = torch.addmm(bias, concepts, self.lin_query(rows).t())
        logits = torch.addcmul(shared, self.gain, self.weight @ rows.t())
        logits = self._by_node(logits.to(sum_dtype(logits.dtype)))
        if len(self._sides):
            sides = self._sides.logsumexp(logits, -torch.inf)
            logits = logits - self._rivals.logsumexp(sides, 0.0)
        # The gradient passes the clamp, so that a sure mistake can still be unlearned.
        return F.logsigmoid(logits.detach().clamp(max=_SURE) + (logits - logits.detach()))

    def _labels(self, y: Any, x: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """How many 1s and 0s each node has in each row, and the number of known labels."""
        shape = [*x.shape[:-1], len(self.classes)]
        if not isinstance(y, Tensor) or list(y.shape) != shape:
            raise InputError(
                f"y is {_described(y)}, but it must be a {shape} tensor, with a column for each of "
                "head.classes. head.targets(names) makes one."
            )
        y = y.detach().to(like.dtype)
        ones, zeros = y.nan_to_num(0.0), 1 - y.nan_to_num(1.0)
        complaint = "but must be 0. A label is 1, 0, or NaN if it is unknown."
        ones = ones + checked_range(ones * zeros, 0, 0, "(y - y * y)", complaint)
        ones, zeros = (t.reshape(-1, shape[-1]).t().contiguous() for t in (ones, zeros))
        return self._by_node(ones), self._by_node(zeros), ones.sum() + zeros.sum()

    def _by_node(self, by_class: Tensor) -> Tensor:
        if len(self._above) == len(self.classes):
            return by_class
        sums = by_class.new_zeros(len(self._above), by_class.size(1))
        return sums.index_add(0, self._node, by_class)

    def _by_class(self, by_node: Tensor, x: Tensor) -> Tensor:
        if len(self._above) < len(self.classes):
            by_node = by_node.index_select(0, self._node)
        return by_node.t().contiguous().view(*x.shape[:-1], len(self.classes))

    def _class_rows(self) -> dict[str, Sequence[str]]:
        return super()._class_rows() | dict.fromkeys(("weight", "gain", "bias"), self.classes)

    def _match_rows(self, state_dict: dict[str, Any], prefix: str, saved: list[str]) -> None:
        """A new class above old ones starts as likely as its parent, so that they stay as likely.

        It does not if it is disjoint from others, which it would crowd out.
        """
        super()._match_rows(state_dict, prefix, saved)
        known, bias = set(saved), state_dict.get(prefix + "bias")
        if bias is not None and bias.shape == self.bias.shape and len(known) < len(self.classes):
            is_old = self._prior.new_tensor([[name in known] for name in self.classes])
            old = self._by_node(is_old)
            has_rivals = self._rivals._starts.diff().unsqueeze(1) > 0
            is_between = ((old == 0) & (self._below.sum(old) > 0) & ~has_rivals)[self._node, 0]
            bias[is_between.to(bias.device)] = _LIKELY / (_PACE * bias.size(1))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, classes={len(self.classes)})"


class _Sets(WithConstants):
    """The rows of a sparse matrix, each a set of rows of ``values``."""

    _members: Tensor
    _starts: Tensor

    def __init__(self, matrix: csr_array) -> None:
        super().__init__()
        self._register_constant("_members", torch.from_numpy(matrix.indices).long())
        self._register_constant("_starts", torch.from_numpy(matrix.indptr).long())

    def __len__(self) -> int:
        return len(self._starts) - 1

    def sum(self, values: Tensor, transposed: "_Sets | None" = None) -> Tensor:
        """Each set's sum. It holds no row per member, and with ``transposed`` sorts nothing."""
        if transposed is not None and is_eager(values):
            return _Sum.apply(values, self, transposed)
        if is_eager(values) and not values.size(1):  # Torch's kernel refuses an empty batch.
            return values.new_zeros(len(self), 0)
        values = values.contiguous()
        return F.embedding_bag(self._members, values, self._starts[:-1], mode="sum")

    def least(self, values: Tensor) -> Tensor:
        """Each set's minimum."""
        if is_eager(values) and not values.size(1):
            return values
        negated = -values.detach().contiguous()
        *_, places = torch.embedding_bag(negated, self._members, self._starts[:-1], mode=_MAX)
        return values.gather(0, places)

    def logsumexp(self, values: Tensor, start: float) -> Tensor:
        """``log(exp(start) + sum of exp(values))`` over each set."""
        owner = torch.repeat_interleave(self._starts.diff(), output_size=len(self._members))
        values = values.index_select(0, self._members)
        most = values.new_full((len(self), values.size(1)), start)
        most = most.scatter_reduce(0, owner[:, None].expand_as(values), values.detach(), "amax")
        return most + (start - most).exp().index_add(0, owner, (values - most[owner]).exp()).log()


class _Sum(torch.autograd.Function):
    """The gradient of a sum over ancestors is a sum over descendants."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, sets: _Sets, transposed: _Sets) -> Tensor:
        ctx.sets = sets, transposed
        return sets.sum(values.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        sets, transposed = ctx.sets
        return transposed.sum(gradient, sets), None, None


def _log_complement(log_p: Tensor) -> Tensor:
    return (-log_p.expm1()).log()


def _names_of(row: Any) -> list[str] | None:
    """A row's classes. pandas writes NaN for a row without a label."""
    if row is None or (isinstance(row, float) and math.isnan(row)):
        return None
    if isinstance(row, Tensor) or not isinstance(row, Iterable):
        raise InputError(f"A name is text, but a label is {row!r}. For n, pass head.classes[n].")
    return [row] if isinstance(row, str) else list(row)


def _width(x: Tensor) -> int | None:
    return x.size(-1) if x.dim() else None


def _described(value: Any) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"{list(value.shape)} {value.dtype}"
