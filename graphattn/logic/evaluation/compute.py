"""Comparisons, arithmetic and built-ins on a batch: in NumPy where exact, else in Python."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from graphattn.errors import InputError
from graphattn.kg import Literal
from graphattn.logic.binding.clauses import Clause, Subgoal
from graphattn.logic.binding.program import Program
from graphattn.logic.binding.terms import EXACT
from graphattn.logic.engine.kernels import END
from graphattn.logic.evaluation.batch import Batch
from graphattn.logic.evaluation.plan import Compute
from graphattn.logic.language.bodies import filled_in
from graphattn.logic.language.syntax import (
    ANY,
    IDENTITY,
    TERM_ORDER,
    Call,
    Comparison,
    Condition,
    Expression,
    Term,
    Variable,
    located,
)
from graphattn.logic.values import arithmetic
from graphattn.logic.values.builtins import BUILTINS, Constant, text_of
from graphattn.logic.values.reading import (
    Value,
    compare,
    identity,
    is_number,
    kind_of,
    read,
    sort_key,
)
from graphattn.logic.values.time import Moment

_ORDERINGS = {
    "<": np.less,
    "=<": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "=:=": np.equal,
    "=\\=": np.not_equal,
}
_ON_INTEGERS: dict[tuple[str, int], Callable[..., np.ndarray]] = {
    ("+", 2): np.add,
    ("-", 2): np.subtract,
    ("*", 2): np.multiply,
    ("//", 2): lambda a, b: (a - np.fmod(a, b)) / b,
    ("div", 2): np.floor_divide,
    ("mod", 2): np.mod,
    ("rem", 2): np.fmod,
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("-", 1): np.negative,
    ("abs", 1): np.abs,
}
_FEW = 8  # Up to this many rows, Python computes faster than NumPy.

Binding = Mapping[Term, int]
Solutions = Iterable[tuple[int, ...]]


@dataclass
class Calculator:
    """Runs a clause's ``Compute`` steps. It calls ``spend`` for each solution that it makes."""

    program: Program
    clause: Clause
    spend: Callable[..., None]

    def apply(self, step: Compute, batch: Batch) -> Batch:
        part = step.part
        if isinstance(part, Call):
            return self._expand(step, batch, partial(self._call, step, part))
        assert isinstance(part, Comparison)
        if not part.computes:
            return self._relate(step, part, batch)
        is_whole = len(batch) > _FEW and not step.as_names.intersection(step.outputs)
        if is_whole and (result := self._on_integers(step, part, batch)) is not None:
            return result
        return self._expand(step, batch, partial(self._evaluate, step, part))

    def _relate(self, step: Compute, test: Comparison, batch: Batch) -> Batch:
        left, right = self.program.encode(test.terms)
        if step.outputs:  # An `=` inside an aggregate.
            source = right if left in step.outputs else left
            values = batch.values | {step.outputs[0]: batch.column(source)}
            return Batch(values, batch.premises, batch.truth)
        one, other = batch.column(left), batch.column(right)
        is_same = self.program.terms.canonical(one) == self.program.terms.canonical(other)
        if test.operator in IDENTITY:
            return batch.where(is_same == ((test.operator == "=") != test.negated))
        signs = np.where(is_same, 0, self.program.terms.signs(one, other))
        if len(open_ := np.flatnonzero(np.isnan(signs))):
            pairs, group = batch.take(open_).distinct([left, right])
            signs[open_] = np.array([self._sign(test, *pair) for pair in pairs.tolist()])[group]
        return batch.where(_holds(test, signs))

    def _sign(self, test: Comparison, left: int, right: int) -> float:
        terms = self.program.terms
        if test.operator in TERM_ORDER:
            return -1 if sort_key(terms[left]) < sort_key(terms[right]) else 1
        binding = dict(zip(test.terms, (left, right), strict=True))
        return self._order(test, binding, terms.value(left), terms.value(right))

    def _order(self, test: Comparison, binding: Binding, one: Value, other: Value) -> float:
        """-1, 0 or 1. NaN where there is no order, with a warning the first time."""
        if (sign := compare(one, other)) is not None:
            return sign
        if self.program.is_first_warning((test, test.position)):
            cure = " Write numbers like 1234.5, and dates like 2020-01-31."
            cure *= isinstance(one, Literal) or isinstance(other, Literal)
            if any(isinstance(a, Moment) and is_number(b) for a, b in ((one, other), (other, one))):
                cure = " To compare years, write year(D)."
            message = (
                f"`{self._shown(test, binding)}` compares {kind_of(one)} with {kind_of(other)}. "
                f"These two have no order, so neither is less or equal.{cure}"
            )
            warnings.warn(located(test.position, message), stacklevel=2)
        return np.nan

    def _on_integers(self, step: Compute, part: Comparison, batch: Batch) -> Batch | None:
        """None unless all that goes in and comes out is a whole number that a double holds."""
        terms = self.program.terms

        def column(node: Term | Expression) -> np.ndarray:
            if not isinstance(node, Expression):
                return terms.integers(batch.column(*self.program.encode([node])))
            function = _ON_INTEGERS.get((node.function, len(node.arguments)))
            if function is None:
                return np.full(1, np.nan)
            result = function(*map(column, node.arguments))
            return np.where(np.abs(result) < EXACT, result, np.nan)

        with np.errstate(all="ignore"):
            right = column(part.right)
            gap = right if step.outputs or part.left == ANY else column(part.left) - right
        if np.isnan(gap).any() or part.left == ANY:
            return None
        if not step.outputs:
            return batch.where(_holds(part, gap))
        numbers, which = np.unique(right.astype(np.int64), return_inverse=True)
        ids = np.fromiter(map(terms.add, map(Literal.of, numbers.tolist())), np.int32, len(numbers))
        self.spend(len(ids))
        return Batch(batch.values | {step.outputs[0]: ids[which]}, batch.premises, batch.truth)

    def _expand(self, step: Compute, batch: Batch, solve: Callable[[Binding], Solutions]) -> Batch:
        """Each row with each solution. ``solve`` runs once for each distinct binding."""
        bindings, group = batch.distinct(step.inputs)
        solutions: list[tuple[int, ...]] = []
        ends = [0]
        for row in bindings.tolist():
            binding: Binding = dict(zip(step.inputs, row, strict=True))
            try:
                for solution in solve(binding):
                    solutions.append(solution)
                    self.spend(1)
            except InputError:
                raise
            except ValueError as problem:
                raise self.error(step.part, binding, str(problem)) from None
            ends.append(len(solutions))
        bounds = np.array(ends)
        starts, counts = bounds[group], bounds[group + 1] - bounds[group]
        self.spend(int(counts.sum()))
        rows = np.arange(len(batch)).repeat(counts)
        which = np.arange(len(rows)) + (starts - counts.cumsum() + counts).take(rows)
        table = np.array(solutions, np.int32).reshape(len(solutions), len(step.outputs))
        result = batch.take(rows)
        for place, variable in enumerate(step.outputs):
            result.values[variable] = table[which, place]
        return result

    def _evaluate(self, step: Compute, part: Comparison, binding: Binding) -> Solutions:
        def side(node: Term | Expression) -> Constant:
            if isinstance(node, Expression):
                return arithmetic.calculate(partial(self._value, node), binding)
            return self.program.terms[binding[node]] if isinstance(node, Variable) else node

        right = side(part.right)
        if part.operator == "is":
            if isinstance(value := read(right), str | Literal):
                arithmetic.number(value)
            if step.outputs or part.left == ANY:
                result = arithmetic.term_of(value) if isinstance(right, str) else right
                return [tuple(self.term_for(step, output, result) for output in step.outputs)]
            return [()] * ((compare(read(side(part.left)), value) == 0) != part.negated)
        sign = self._order(part, binding, read(side(part.left)), read(right))
        return [()] * bool(_holds(part, sign))

    def _value(self, node: Term | Expression, binding: Binding) -> Any:
        if isinstance(node, Expression):
            arguments = [self._value(argument, binding) for argument in node.arguments]
            return arithmetic.FUNCTIONS[node.function, len(arguments)](*arguments)
        return self.program.terms.value(binding[node]) if isinstance(node, Variable) else read(node)

    def _call(self, step: Compute, call: Call, binding: Binding) -> Solutions:
        terms = self.program.terms
        given = [
            (terms[binding[t]] if t in binding else None) if isinstance(t, Variable) else t
            for t in call.terms
        ]

        if call.predicate == "between" and given[2] is None and not call.negated:
            low, high = (arithmetic.number(read(end or "")) for end in given[:2])
            self.spend(0, high - low - len(terms))  # A range that is too long is refused at once.

        def solutions() -> Iterator[tuple[int, ...]]:
            for solution in BUILTINS[call.signature].solve(*given):
                made: dict[Term, Constant] = {}
                for term, wanted, value in zip(call.terms, given, solution, strict=True):
                    if term != ANY and not _agree(
                        made.setdefault(term, value) if wanted is None else wanted, value
                    ):
                        break
                else:
                    yield tuple(self.term_for(step, v, made[v]) for v in step.outputs)

        return [()] * (next(solutions(), None) is None) if call.negated else solutions()

    def term_for(self, step: Compute, output: Term, value: Constant) -> int:
        entities = self.program.kg.entities
        name = entities.exact(text_of(value)) if output in step.as_names else None
        return self.program.terms.add(value) if name is None else name

    def reduce(self, step: Compute, binding: Binding, values: list[int], counts: list[int]) -> int:
        """An aggregate's result, or END, from the distinct values and how often each occurs."""
        part, terms = step.part, self.program.terms
        assert isinstance(part, Subgoal)
        if not values:
            return terms.add(Literal.of(0)) if part.function in ("count", "sum") else END
        if part.function == "count":
            return terms.add(Literal.of(sum(counts)))
        read_values = list(map(terms.value, values))

        def total(_: None) -> Any:
            parts = map(arithmetic.FUNCTIONS["*", 2], read_values, counts)
            result = reduce(arithmetic.add, parts)
            return arithmetic.divide(result, sum(counts)) if part.function == "mean" else result

        try:
            if part.function in ("min", "max"):
                return values[arithmetic.extreme(1 if part.function == "max" else -1, read_values)]
            return terms.add(arithmetic.calculate(total, None))
        except ValueError as problem:
            odd = [v for v in values if isinstance(terms.value(v), str | Literal)] or values
            example = self.program.show(Comparison(ANY, "=", terms[odd[0]])).partition(" = ")[2]
            raise self.error(part, binding, f"{problem} (one value is {example})") from None

    def error(self, part: Condition, binding: Binding, problem: str) -> InputError:
        program = self.program
        pairs = (Comparison(v, "=", program.terms[term]) for v, term in binding.items())
        where = f" with {', '.join(map(program.show, pairs))}" if binding else ""
        message = (
            f"`{program.show(part)}`{where} cannot be computed: {problem}. It stands in "
            f"`{program.show(self.clause.written)}` Put a condition before it that rules this out."
        )
        return InputError(located(part.position, message))

    def _shown(self, part: Condition, binding: Binding) -> str:
        values: dict[Term, Term] = {v: self.program.terms[term] for v, term in binding.items()}
        return self.program.show(filled_in(part, values))


def _holds(test: Comparison, signs: Any) -> Any:
    operator = "=:=" if test.operator == "is" else test.operator.removeprefix("@")
    return _ORDERINGS[operator](signs, 0) != test.negated


def _agree(one: Constant, other: Constant) -> bool:
    """Whether a built-in's result is the argument that it was given: ``7`` is also ``'7'``."""
    if text_of(one) == text_of(other):
        return True
    return (
        isinstance(one, Literal) and isinstance(other, Literal) and identity(one) == identity(other)
    )
