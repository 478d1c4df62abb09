"""Rules as a differentiable layer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError, check_choice, check_count, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.logic.layer.fixpoint import solve
from graphattn.logic.layer.semirings import SEMIRINGS
from graphattn.logic.rules import MAX_SIZE, Rules

# How near to 0 or 1 a learned weight starts, and how far past them an input may round.
_EDGE = 1e-4


class RuleLayer(nn.Module):
    """Truth values in, and out come those that the rules derive from them.

    >>> kg = KnowledgeGraph.from_triples([("bo", "friend", "ann")])
    >>> rules = Rules.parse("t(0.5) :: smokes(X) :- friend(X, Y), smokes(Y).")
    >>> layer = RuleLayer(rules, kg, inputs=["smokes"], outputs=["smokes"])
    >>> layer(torch.tensor([[0.8], [0.1]])).detach()
    tensor([[0.8000],
            [0.4000]])

    An input is one more proof of its class. What the graph states is true whatever the input says.

    Args:
        rules: the rules, or their text.
        kg: row ``n`` is ``kg.entities[n]``. With None, rules over one variable apply to each row.
        inputs, outputs: the classes that the columns stand for.
        semiring: ``"max-product"`` (the best proof), ``"max-min"`` (its weakest link), or
            ``"noisy-or"``, which adds up proofs as if they were independent, even round a cycle.
        relations: the binary predicates that ``relation_truth`` can be asked about.
        soft_triples: let each call give a truth value for each of ``kg.triples``.
        strict: with False, a predicate that the graph lacks is empty, and no error.
        max_size: refuse to ground more facts, or more rules, than this.
        max_rounds: how long ``"noisy-or"`` may go on adding up proofs round a cycle.
    """

    logits: nn.Parameter | None
    _learned: Tensor
    _pairs: Tensor

    def __init__(
        self,
        rules: Rules | str,
        kg: KnowledgeGraph | None = None,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        semiring: str = "max-product",
        *,
        relations: Sequence[str] = (),
        soft_triples: bool = False,
        strict: bool = True,
        max_size: int = MAX_SIZE,
        max_rounds: int = 1000,
    ) -> None:
        from graphattn.logic.layer.grounding import Grounding  # A saved layer runs without Numba.

        super().__init__()
        check_choice("semiring", semiring, list(SEMIRINGS))
        if kg is not None:
            check_graph(kg)
        elif relations or soft_triples:
            raise InputError("relations and soft_triples need a graph, but kg is None.")
        self.rules = rules if isinstance(rules, Rules) else Rules.parse(rules)
        self.inputs, self.outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
        self.relations = _names(relations, "relations")
        self.semiring = semiring
        self.max_rounds = check_count("max_rounds", max_rounds)
        self.num_entities = None if kg is None else len(kg.entities)
        self._num_triples = len(kg.triples) if kg is not None and soft_triples else None

        grounding = Grounding(
            *(self.rules, kg, self.inputs, self.outputs, self.relations),
            soft_triples=soft_triples,
            strict=strict,
            max_size=max_size,
        )
        self.circuit = grounding.circuit
        self._root_sizes = [
            (1 if kg is None else len(kg.entities)) * len(self.outputs),
            grounding.num_violations,
            *map(len, grounding.pairs),
        ]
        pairs = np.concatenate([np.empty(0, np.int64), *grounding.pairs])
        self.register_buffer("_pairs", torch.from_numpy(pairs), persistent=False)

        # Not a buffer, which `.half()` would round for good.
        self._written_weights = np.array([rule.weight for rule in self.rules])
        learned = [number for number, rule in enumerate(self.rules) if rule.learned]
        self.register_buffer("_learned", torch.tensor(learned, dtype=torch.long), persistent=False)
        self.register_parameter(
            "logits", nn.Parameter(torch.empty(len(learned))) if learned else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Put the learned weights back to where the rules start them."""
        if self.logits is not None:
            with torch.no_grad():
                written = self._written_weights[self._learned.tolist()]
                self.logits.copy_(torch.from_numpy(written).logit(_EDGE))

    @property
    def weights(self) -> Tensor:
        """``[len(rules)]``: each rule's weight. A learned one is the sigmoid of its ``logits``."""
        return self._weights(self._dtype()).clone()

    @property
    def num_ground_rules(self) -> int:
        return len(self.circuit.heads)

    def learned_rules(self) -> Rules:
        """The rules with the weights that they have now, all fixed: to print, save or ``infer``."""
        rules = (
            replace(rule, weight=float(f"{weight:.6g}"), learned=False) if rule.learned else rule
            for rule, weight in zip(self.rules, self.weights.tolist(), strict=True)
        )
        return self.rules._with(rules)

    def forward(
        self,
        x: Tensor | None = None,
        *,
        triple_truth: Tensor | None = None,
        return_loss: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """``[..., N, inputs]`` truths to ``[..., N, outputs]``; with no graph, ``N`` is absent.

        ``triple_truth`` is ``[..., T]``, in the order of ``kg.triples``. ``return_loss`` adds
        ``constraint_loss`` as a second result, from the same pass.
        """
        outputs, violations, *_ = self._evaluate(x, triple_truth)
        rows = () if self.num_entities is None else (self.num_entities,)
        y = outputs.reshape(*outputs.shape[:-1], *rows, len(self.outputs))
        return (y, self._loss(violations)) if return_loss else y

    def constraint_loss(
        self, x: Tensor | None = None, *, triple_truth: Tensor | None = None
    ) -> Tensor:
        """The summed truth of all violations of the constraints, divided by the number of rows."""
        return self._loss(self._evaluate(x, triple_truth)[1])

    def relation_truth(
        self,
        relation: str,
        pairs: Tensor,
        x: Tensor | None = None,
        *,
        triple_truth: Tensor | None = None,
    ) -> Tensor:
        """``[..., E]``: the truth of ``relation(pairs[0], pairs[1])`` for ``[2, E]`` entity ids."""
        number, size = self._relation_number(relation), self.num_entities or 0
        pairs = torch.as_tensor(pairs, device=self._pairs.device)
        if pairs.dim() != 2 or len(pairs) != 2 or pairs.is_floating_point():
            raise InputError(f"pairs must be [2, E] ids, but is {list(pairs.shape)} {pairs.dtype}.")
        if (outside := (pairs < 0) | (pairs >= size)).any():
            raise InputError(f"pairs holds {pairs[outside][0]}, but the graph has {size} entities.")
        known = self._pairs.split(self._root_sizes[2:])[number]
        wanted = pairs[0].long() * size + pairs[1]
        # One more place, with no pair and no truth, takes those that cannot hold.
        truths = nn.functional.pad(self._evaluate(x, triple_truth)[2 + number], (0, 1))
        places = torch.searchsorted(known, wanted)
        found = nn.functional.pad(known, (0, 1), value=-1)[places] == wanted
        return truths.index_select(-1, torch.where(found, places, len(known)))

    def relation_pairs(self, relation: str) -> Tensor:
        """``[2, P]``: the pairs of entities for which ``relation`` can be true at all, sorted."""
        known = self._pairs.split(self._root_sizes[2:])[self._relation_number(relation)]
        size = self.num_entities or 1
        return torch.stack([known // size, known % size])

    def _relation_number(self, relation: str) -> int:
        if relation not in self.relations:
            advice = did_you_mean(relation, self.relations)
            raise InputError(
                f"{relation!r} is not among this layer's relations."
                + (advice or f" Build it with relations={[*self.relations, relation]}.")
            )
        return self.relations.index(relation)

    def _loss(self, violations: Tensor) -> Tensor:
        rows = violations.shape[:-1].numel() * (self.num_entities or 1)
        return violations.sum(dtype=_at_least_single(violations.dtype)) / max(rows, 1)

    def _dtype(self, *given: Tensor) -> torch.dtype:
        floats = [tensor.dtype for tensor in given if tensor.is_floating_point()]
        fallback = torch.get_default_dtype() if self.logits is None else self.logits.dtype
        return reduce(torch.promote_types, floats or [fallback])

    def _weights(self, dtype: torch.dtype) -> Tensor:
        weights = torch.as_tensor(self._written_weights, dtype=dtype, device=self._learned.device)
        if self.logits is None:
            return weights
        return weights.index_copy(0, self._learned, self.logits.to(dtype).sigmoid())

    def _evaluate(self, x: Tensor | None, triple_truth: Tensor | None) -> list[Tensor]:
        """``[..., n]`` truths of the outputs, of the violations, and of each relation's pairs."""
        given = self._given(x, triple_truth)
        dtype = self._dtype(*given)
        weights = self._weights(_at_least_single(dtype))
        columns = [weights.new_tensor([1, 0]), weights, *(t.to(weights.dtype) for t in given)]
        try:
            batch = torch.broadcast_shapes(*(column.shape[:-1] for column in columns))
        except RuntimeError:
            shapes = " and ".join(str(list(tensor.shape[:-1])) for tensor in given)
            raise InputError(f"x and triple_truth have unlike batch shapes: {shapes}.") from None
        # Nodes first, so that a gather copies whole rows of the batch.
        leaves = torch.cat(
            [c.expand(*batch, -1).reshape(batch.numel(), c.size(-1)).T for c in columns]
        ).clamp(0, 1)
        values = solve(leaves.squeeze(1), self.circuit, self.semiring, self.max_rounds)
        roots = values.index_select(0, self.circuit.roots).movedim(0, -1)
        roots = roots.reshape(*batch, roots.size(-1)).to(dtype)
        # Not `split`, whose results a caller could not change in place.
        return [roots[..., a:b] for a, b in pairwise(accumulate(self._root_sizes, initial=0))]

    def _given(self, x: Tensor | None, triple_truth: Tensor | None) -> list[Tensor]:
        """The inputs and the triples' truths, checked, each as ``[..., leaves]``."""
        given, device = [], self._learned.device
        if x is not None or self.inputs:
            rows = () if self.num_entities is None else (self.num_entities,)
            meaning = f"{'a row for each entity, and ' if rows else ''}a column for each input"
            x = _checked(x, "x", (*rows, len(self.inputs)), meaning, device)
            given.append(x.flatten(-1 - len(rows)))
        if self._num_triples is None:
            if triple_truth is not None:
                raise InputError(
                    "triple_truth needs a layer that was built with soft_triples=True."
                )
        elif triple_truth is None:
            given.append(torch.ones(self._num_triples, dtype=torch.bool, device=device))
        else:
            meaning = "a value for each of kg.triples"
            given.append(
                _checked(triple_truth, "triple_truth", (self._num_triples,), meaning, device)
            )
        return given

    def extra_repr(self) -> str:
        return (
            f"rules={len(self.rules)}, inputs={len(self.inputs)}, outputs={len(self.outputs)}, "
            f"semiring={self.semiring!r}"
        )


def _names(names: Sequence[str], what: str) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    # A set's order changes from run to run, and with it the meaning of each column.
    if isinstance(names, set | frozenset) or not isinstance(names, Iterable):
        raise InputError(f"{what} must be a list of names, but is {names!r}.")
    return tuple(names)


def _at_least_single(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _checked(
    truths: Tensor | None, name: str, shape: tuple[int, ...], meaning: str, device: torch.device
) -> Tensor:
    if not isinstance(truths, Tensor) or truths.shape[-len(shape) :] != shape:
        found = list(truths.shape) if isinstance(truths, Tensor) else type(truths).__name__
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{name} must be a [..., {wanted}] tensor ({meaning}), but is {found}.")
    if truths.device != device:
        raise InputError(f"{name} is on {truths.device}, but the layer is on {device}. Use .to().")
    if not (valid := (truths >= -_EDGE) & (truths <= 1 + _EDGE)).all():
        place = (~valid).nonzero()[0].tolist()
        raise InputError(
            f"{name}{place} is {truths[tuple(place)].item():g}, but a truth value is between 0 and "
            "1. Pass logits through torch.sigmoid first."
        )
    return truths
