"""Rules as a function between tensors of probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.language.syntax import Atom
from graphattn.logic.layer.rule_module import EDGE, RuleModule, mean_loss
from graphattn.logic.rules import MAX_SIZE, Rules, graph_or_empty
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import is_eager
from graphattn.ops.values import checked_range


class RuleFunction(RuleModule):
    """The probabilities of some facts, from those of others. It is differentiable.

    >>> add = RuleFunction(
    ...     "total(S) :- a(X), b(Y), S is X + Y.",
    ...     inputs={"a": range(2), "b": range(2)},
    ...     outputs={"total": range(3)},
    ...     exclusive=["a", "b"],
    ... )
    >>> add(a=torch.tensor([0.5, 0.5]), b=torch.tensor([0.2, 0.8]))["total"]
    tensor([0.1000, 0.5000, 0.4000])

    Args:
        rules: the rules, or their text.
        inputs, outputs: for each predicate its facts, column by column: a value for one argument,
            a tuple for more, and ``()`` for none.
        exclusive: the inputs of which at most one fact holds, so that a row adds up to 1 or less.
            All other facts are independent.
        kg: a graph whose statements the rules can read.
        semiring: ``"exact"``, or ``"top-k"`` for a lower bound, or one of ``RuleLayer``'s fuzzy
            ones, which know nothing of ``exclusive``.
        k: how many proofs ``"top-k"`` keeps for each fact; 3 by default.
        strict, max_size, max_rounds: as for ``RuleLayer``.
    """

    def __init__(
        self,
        rules: Rules | str,
        inputs: Mapping[str, Iterable[Any]],
        outputs: Mapping[str, Iterable[Any]],
        *,
        exclusive: Sequence[str] = (),
        kg: KnowledgeGraph | None = None,
        semiring: str = "exact",
        k: int | None = None,
        strict: bool = True,
        max_size: int = MAX_SIZE,
        max_rounds: int = 1000,
    ) -> None:
        from graphattn.logic.layer.wiring import FactWiring  # It loads Numba.

        super().__init__(rules, semiring, k, max_rounds)
        kg = graph_or_empty(kg)
        self.inputs, self.outputs = _listed(inputs, "inputs"), _listed(outputs, "outputs")
        self.exclusive = (exclusive,) if isinstance(exclusive, str) else tuple(exclusive)
        for name in self.exclusive:
            if name not in self.inputs:
                advice = did_you_mean(str(name), list(self.inputs))
                raise InputError(f"exclusive names {name!r}, which is not an input.{advice}")
        given, wanted = (
            {name: [_atom(name, fact) for fact in facts] for name, facts in each.items()}
            for each in (self.inputs, self.outputs)
        )
        wiring = FactWiring(
            self.rules, kg, given, wanted, self.exclusive, strict=strict, max_size=max_size
        )
        self._compile(wiring)

    def forward(self, /, **inputs: Tensor) -> dict[str, Tensor]:
        """``[..., facts]`` for each input, to ``[..., facts]`` for each output."""
        return dict(zip(self.outputs, self._evaluate(inputs), strict=False))

    def constraint_loss(self, /, **inputs: Tensor) -> Tensor:
        """The expected number of violations of the constraints, as a mean over the batch."""
        return mean_loss(self._evaluate(inputs)[-1])

    def _evaluate(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        if inputs.keys() != self.inputs.keys():
            raise InputError(f"The inputs are {list(self.inputs)}, but got {list(inputs)}.")
        given = {
            name: self._checked(inputs[name], name, (len(facts),), "a column for each fact")
            for name, facts in self.inputs.items()
        }
        for name in self.exclusive:
            truths = given[name].detach()
            slack = max(EDGE, torch.finfo(self._dtype(truths)).eps)
            totals = truths.sum(dim=-1, keepdim=True, dtype=sum_dtype(truths.dtype))
            cure = "Pass it through softmax first. If it holds several choices, give each an input."
            if not is_eager(totals):  # The check is traced only if its result is used.
                checked = checked_range(
                    totals, -1, 1 + slack, f"The sum of {name}", f"not 1. {cure}"
                )
                given[name] = given[name] + (checked - totals).to(truths.dtype)
            elif (totals > 1 + slack).any():
                raise InputError(
                    f"{name} is exclusive, but a row of it adds up to {totals.max():g}. {cure}"
                )
        return self._propagate(given, self._columns(given), self.solver)

    def extra_repr(self) -> str:
        inputs, outputs = (
            {name: len(facts) for name, facts in each.items()}
            for each in (self.inputs, self.outputs)
        )
        return f"rules={len(self.rules)}, {inputs=}, {outputs=}, semiring={self.semiring!r}"


def _listed(predicates: Mapping[str, Iterable[Any]], what: str) -> dict[str, tuple[Any, ...]]:
    if not isinstance(predicates, Mapping):
        raise InputError(
            f"{what} must list each predicate's facts, as in {{'digit': range(10)}}, but is "
            f"{predicates!r:.60}."
        )
    listed = {}
    for name, facts in predicates.items():
        # A set's order changes from run to run, and with it the meaning of each column.
        if isinstance(facts, str | set | frozenset) or not isinstance(facts, Iterable):
            raise InputError(f"{what}[{name!r}] must be a list of facts, but is {facts!r:.60}.")
        listed[name] = tuple(facts.tolist() if hasattr(facts, "tolist") else facts)
        if len({len(_atom(name, fact).terms) for fact in listed[name]}) != 1:
            raise InputError(
                f"{what}[{name!r}] must list one fact or more, all with the same number of "
                "arguments. A fact with no arguments is ()."
            )
    return listed


def _atom(name: str, fact: Any) -> Atom:
    is_several = isinstance(fact, tuple | list) and not isinstance(fact, Literal)
    values = fact if is_several else (fact,)
    for value in values:
        if not isinstance(value, str | Literal | Real):
            raise InputError(f"An argument of {name} is a name or a number, but got {value!r:.60}.")
    return Atom(name, tuple(v if isinstance(v, str | Literal) else Literal.of(v) for v in values))
