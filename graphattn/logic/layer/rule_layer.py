"""Rules as a differentiable layer."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.logic.layer.excerpts import Excerpts
from graphattn.logic.layer.rule_module import RuleModule, mean_loss
from graphattn.logic.probability.ground_program import FALSE, starts
from graphattn.logic.rules import MAX_SIZE, Rules
from graphattn.ops.eager import is_eager, refuse_onnx
from graphattn.ops.values import checked_range

# What an excerpt costs for each of its ground rules, and to begin with, in rules that are run.
_EXCERPT_COST, _EXCERPT_START = 32, 50_000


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

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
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
        ground = self._compile(wiring)
        # The last key is above all others, so that a search for a pair always ends at one.
        pairs = [np.append(keys, np.iinfo(np.int64).max) for keys in wiring.pairs]
        self._num_pairs = list(map(len, pairs))
        joined = torch.cat([torch.arange(0, device="cpu"), *map(torch.from_numpy, pairs)])
        self.register_buffer("_pairs", joined, persistent=False)
        if kg is not None:
            first, size = wiring.grounder.first_input, len(kg.entities)
            leaves = range(first, first + size * len(self.inputs))
            program = ground, wiring.evidence, wiring.roots, wiring.witnesses
            self._excerpts = Excerpts(*program, leaves, wiring.subjects(), size)

    def forward(
        self,
        x: Tensor | None = None,
        *,
        triple_truth: Tensor | None = None,
        return_loss: bool = False,
        n_id: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """``[..., N, inputs]`` truths to ``[..., N, outputs]``; with no graph, ``N`` is absent.

        ``triple_truth`` is ``[..., T]``, in the order of ``kg.triples``. ``return_loss`` adds
        ``constraint_loss`` as a second result, from the same pass.

        With ``n_id``, the rows are those of a sampled batch: row ``n`` is entity ``n_id[n]``. No
        input bears on the classes of an entity outside it. An entity with several rows has the
        greatest of their inputs.
        """
        if n_id is None or self.num_entities is None:
            given = self._given(x, triple_truth, self.num_entities)
            outputs, violations, *_ = self._propagate(given, self._columns(given), self.solver)
            rows = () if self.num_entities is None else (self.num_entities,)
            y = outputs.reshape(*outputs.shape[:-1], *rows, len(self.outputs))
            return (y, mean_loss(violations, *rows)) if return_loss else y
        y, loss = self._on_batch(x, triple_truth, n_id, return_loss)
        return (y, loss) if return_loss else y

    def constraint_loss(
        self,
        x: Tensor | None = None,
        *,
        triple_truth: Tensor | None = None,
        n_id: Tensor | None = None,
    ) -> Tensor:
        """The summed truth of all violations of the constraints, divided by the number of rows.

        With ``n_id``, they are the violations whose entities are all in the batch.
        """
        return self.forward(x, triple_truth=triple_truth, return_loss=True, n_id=n_id)[1]

    def relation_truth(
        self,
        relation: str,
        pairs: Tensor,
        x: Tensor | None = None,
        *,
        triple_truth: Tensor | None = None,
        n_id: Tensor | None = None,
    ) -> Tensor:
        """``[..., E]``: the truth of ``relation(pairs[0], pairs[1])`` for ``[2, E]`` entity ids.

        With ``n_id``, ``pairs`` holds rows of the batch, as its ``edge_index`` does.
        """
        number, size = self._relation_number(relation), self.num_entities or 0
        refuse_onnx("the search for a relation's pairs", "Use torch.export.")
        pairs = torch.as_tensor(pairs, device=self._pairs.device)
        if pairs.dim() != 2 or pairs.size(0) != 2 or pairs.is_floating_point():
            raise InputError(f"pairs must be [2, E] ids, but is {list(pairs.shape)} {pairs.dtype}.")
        if n_id is not None:
            return self._pairs_of_batch(number, pairs, x, triple_truth, n_id)
        places = self._places(number, _ids(pairs, "pairs", size, f"the graph has {size} entities"))
        given = self._given(x, triple_truth, size)
        # A few pairs of a large graph need little of its program, and get the same truths from it.
        most = (self._excerpts.size - _EXCERPT_START) / _EXCERPT_COST if is_eager(places) else 0
        if most > 0 and most > len(places):
            for truths in self._solve([self._pair_nodes(number, places)], given, None, most):
                return truths
        truths = self._propagate(given, self._columns(given), self.solver)[2 + number]
        return nn.functional.pad(truths, (0, 1)).index_select(-1, places)

    def relation_pairs(self, relation: str) -> Tensor:
        """``[2, P]``: the pairs of entities for which ``relation`` can be true at all, sorted."""
        known = self._pairs.split(self._num_pairs)[self._relation_number(relation)][:-1]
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

    def _places(self, relation: int, pairs: Tensor) -> Tensor:
        """Where the pairs of entities are among those that can hold. The others come after all."""
        known = self._pairs.split(self._num_pairs)[relation]
        wanted = pairs[0] * (self.num_entities or 0) + pairs[1]
        places = torch.searchsorted(known, wanted)
        return torch.where(known[places] == wanted, places, self._num_pairs[relation] - 1)

    def _pair_nodes(self, relation: int, places: Tensor) -> np.ndarray:
        known, wanted = self._excerpts.roots[2 + relation], places.cpu().numpy()
        nodes = np.full(len(wanted), FALSE)
        nodes[wanted < len(known)] = known[wanted[wanted < len(known)]]
        return nodes

    def _given(
        self, x: Tensor | None, triple_truth: Tensor | None, num_rows: int | None, of: str = ""
    ) -> dict[str, Tensor]:
        """The checked truths of a call, each ``[..., leaves]``."""
        given = {}
        if x is not None or self.inputs:
            rows = () if num_rows is None else (num_rows,)
            meaning = f"a row for each {of or 'entity, unless n_id names a batch'}, and " * len(
                rows
            )
            x = self._checked(
                x, "x", (*rows, len(self.inputs)), f"{meaning}a column for each input"
            )
            given["x"] = x.flatten(-1 - len(rows))
        if triple_truth is not None:
            if self._triple_truth is None:
                raise InputError(
                    "triple_truth needs a layer that was built with soft_triples=True."
                )
            shape, meaning = self._triple_truth.shape, "a value for each of kg.triples"
            given["triple_truth"] = self._checked(triple_truth, "triple_truth", shape, meaning)
        return given

    def _columns(self, given: dict[str, Tensor]) -> list[Tensor]:
        columns = super()._columns(given)
        if self._triple_truth is not None and "triple_truth" not in given:
            columns.insert(-1, torch.from_numpy(self._triple_truth))
        return columns

    @torch.compiler.disable
    def _on_batch(
        self, x: Tensor | None, triple_truth: Tensor | None, n_id: Tensor, wants_loss: bool
    ) -> tuple[Tensor, Tensor]:
        given, entities, rows = self._batch(x, triple_truth, n_id)
        outputs = self._excerpts.roots[0].reshape(self._excerpts.num_entities, len(self.outputs))
        roots = outputs[entities[rows.cpu().numpy()]].ravel()
        violations = self._excerpts.violations(entities) if wants_loss else np.arange(0)
        y, broken = self._solve([roots, violations], given, entities)
        y = y.reshape(*y.shape[:-1], len(rows), len(self.outputs))
        return y, mean_loss(broken, len(entities))

    @torch.compiler.disable
    def _pairs_of_batch(
        self, number: int, pairs: Tensor, x: Tensor | None, triples: Tensor | None, n_id: Tensor
    ) -> Tensor:
        given, entities, rows = self._batch(x, triples, n_id)
        pairs = _ids(pairs, "pairs", len(rows), f"n_id has {len(rows)} entities")
        places = self._places(number, torch.from_numpy(entities).to(rows.device)[rows[pairs]])
        return self._solve([self._pair_nodes(number, places)], given, entities)[0]

    def _batch(
        self, x: Tensor | None, triple_truth: Tensor | None, n_id: Tensor
    ) -> tuple[dict[str, Tensor], np.ndarray, Tensor]:
        """The truths for a batch's distinct entities, those in order, and each row's place."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            raise InputError("n_id chooses the ground rules in each call. Export without it.")
        n_id, size = torch.as_tensor(n_id, device=self._pairs.device), self._excerpts.num_entities
        if n_id.dim() != 1 or n_id.is_floating_point() or n_id.dtype == torch.bool:
            raise InputError(f"n_id must be [n] ids, but is {list(n_id.shape)} {n_id.dtype}.")
        n_id = _ids(n_id, "n_id", size, f"the graph has {size} entities")
        entities, rows = n_id.unique(return_inverse=True)
        given = self._given(x, triple_truth, len(rows), "entity of n_id")
        if x is not None:
            x = x.to(self._dtype(*given.values()))
            merged = x.new_full((*x.shape[:-2], len(entities), x.size(-1)), -1)
            given["x"] = merged.scatter_reduce(-2, rows[:, None].expand_as(x), x, "amax").flatten(
                -2
            )
        return given, entities.cpu().numpy(), rows

    def _solve(
        self,
        roots: list[np.ndarray],
        given: dict[str, Tensor],
        entities: np.ndarray | None,
        most: float = np.inf,
    ) -> list[Tensor]:
        """The truths of these nodes, or nothing if that takes more than ``most`` ground rules."""
        if (excerpt := self._excerpts.of(roots, entities, most)) is None:
            return []
        ground, roots, evidence, leaves = excerpt
        if entities is not None:  # The rows outside the batch are not among the columns.
            inputs, width = self._excerpts.inputs, max(len(self.inputs), 1)
            start, stop = leaves.searchsorted([inputs.start, inputs.stop])
            entity, column = np.divmod(leaves[start:stop] - inputs.start, width)
            leaves[start:stop] = inputs.start + entities.searchsorted(entity) * width + column
            leaves[stop:] -= len(inputs) - len(entities) * len(self.inputs)
        columns = self._columns(given)
        bounds = starts(np.array([column.size(-1) for column in columns]))
        chosen = np.split(leaves, leaves.searchsorted(bounds[1:-1]))
        columns = [
            column.index_select(-1, torch.from_numpy(own - first).to(column.device))
            for column, own, first in zip(columns, chosen, bounds, strict=False)
        ]
        solver = self._solver(ground, roots, evidence, len(leaves)).to(self._pairs.device)
        return self._propagate(given, columns, solver)

    def extra_repr(self) -> str:
        return (
            f"rules={len(self.rules)}, inputs={len(self.inputs)}, outputs={len(self.outputs)}, "
            f"semiring={self.semiring!r}"
        )


def _ids(ids: Tensor, name: str, size: int, limit: str) -> Tensor:
    """As int64, once they are known to lie below ``size``."""
    if not is_eager(ids):
        return checked_range(ids.long(), 0, size - 1, name, f"but {limit}.")
    if (outside := (ids < 0) | (ids >= size)).any():
        raise InputError(f"{name} holds {ids[outside][0]}, but {limit}.")
    return ids.long()


def _names(names: Sequence[str], what: str) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    # A set's order changes from run to run, and with it the meaning of each column.
    if isinstance(names, set | frozenset) or not isinstance(names, Iterable):
        raise InputError(f"{what} must be a list of names, but is {names!r}.")
    return tuple(names)
