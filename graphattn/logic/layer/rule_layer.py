"""Rules as a differentiable layer."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.logic.layer.rule_module import RuleModule, at_least_single
from graphattn.logic.rules import MAX_SIZE, Rules


class RuleLayer(RuleModule):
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
        semiring: for fuzzy truths, ``"max-product"`` (the best proof), ``"max-min"`` (its weakest
            link), or ``"noisy-or"``, which adds up proofs as if they were independent. For
            probabilities, ``"exact"``, or ``"top-k"``, which is a lower bound.
        k: how many proofs ``"top-k"`` keeps for each fact; 3 by default.
        relations: the binary predicates that ``relation_truth`` can be asked about.
        soft_triples: let each call give a truth value for each of ``kg.triples``.
        strict: with False, a predicate that the graph lacks is empty, and no error.
        max_size: refuse to ground more facts, or more rules, than this.
        max_rounds: how long ``"top-k"`` may go on finding better proofs round a cycle.
    """

    _pairs: Tensor

    def __init__(
        self,
        rules: Rules | str,
        kg: KnowledgeGraph | None = None,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        semiring: str = "max-product",
        *,
        k: int | None = None,
        relations: Sequence[str] = (),
        soft_triples: bool = False,
        strict: bool = True,
        max_size: int = MAX_SIZE,
        max_rounds: int = 1000,
    ) -> None:
        from graphattn.logic.layer.wiring import RowWiring  # It loads Numba.

        super().__init__(rules, semiring, k, max_rounds)
        if kg is not None:
            check_graph(kg)
        elif relations or soft_triples:
            raise InputError("relations and soft_triples need a graph, but kg is None.")
        self.inputs, self.outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
        self.relations = _names(relations, "relations")
        self.num_entities = None if kg is None else len(kg.entities)
        self._triple_truth = kg.triple_truth.numpy() if kg is not None and soft_triples else None

        wiring = RowWiring(
            *(self.rules, kg, self.inputs, self.outputs, self.relations),
            soft_triples=soft_triples,
            strict=strict,
            max_size=max_size,
        )
        self._compile(wiring, wiring.roots)
        pairs = np.concatenate([np.empty(0, np.int64), *wiring.pairs])
        self.register_buffer("_pairs", torch.from_numpy(pairs), persistent=False)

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
        return violations.sum(dtype=at_least_single(violations.dtype)) / max(rows, 1)

    def _evaluate(self, x: Tensor | None, triple_truth: Tensor | None) -> list[Tensor]:
        """``[..., n]`` truths of the outputs, of the violations, and of each relation's pairs."""
        given = {}
        if x is not None or self.inputs:
            rows = () if self.num_entities is None else (self.num_entities,)
            meaning = f"{'a row for each entity, and ' if rows else ''}a column for each input"
            x = self._checked(x, "x", (*rows, len(self.inputs)), meaning)
            given["x"] = x.flatten(-1 - len(rows))
        if self._triple_truth is None:
            if triple_truth is not None:
                raise InputError(
                    "triple_truth needs a layer that was built with soft_triples=True."
                )
        elif triple_truth is None:
            given["triple_truth"] = torch.as_tensor(
                self._triple_truth, dtype=self._dtype(*given.values()), device=self._learned.device
            )
        else:
            shape, meaning = self._triple_truth.shape, "a value for each of kg.triples"
            given["triple_truth"] = self._checked(triple_truth, "triple_truth", shape, meaning)
        return self._propagate(given)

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
