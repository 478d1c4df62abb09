"""Stores for what is known about a tensor, such as a plan: the sorted form of a graph.

They need no lock, as each step is one atomic dict call. What they do when a tensor is freed is a
call of C code alone: Python would discard a Ctrl-C that arrived in a callback written in Python.
"""

import weakref
from collections.abc import Hashable
from functools import partial
from operator import itemgetter
from typing import Any, Generic, Protocol, TypeVar

import xxhash
from torch import Tensor


def digest(tensor: Tensor) -> int:
    """A key for the content of a contiguous CPU tensor."""
    return xxhash.xxh3_128_intdigest(tensor.numpy().data)


class Attached:
    """A value for each tensor or storage, which goes when its owner does."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[Any, weakref.ref]] = {}

    def __len__(self) -> int:
        return len(self._values)

    def __setitem__(self, owner: object, value: Any) -> None:
        self._values[id(owner)] = value, weakref.ref(owner, partial(self._values.pop, id(owner)))

    def get(self, owner: object, default: Any = None) -> Any:
        return self._values.get(id(owner), (default,))[0]

    def setdefault(self, owner: object, default: Any) -> Any:
        self[owner] = value = self.get(owner, default)
        return value


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Plan = TypeVar("Plan", bound=_Sized)


class PlanCache(Generic[Plan]):
    """Forgets the least recently used plans, past ``max_plans`` or ``max_bytes``.

    The newest two stay whatever their size: a training step needs both sides of its graph.
    """

    def __init__(self, max_plans: int = 64, max_bytes: int = 64 * 2**20) -> None:
        self.max_plans, self.max_bytes = max_plans, max_bytes
        self._plans: dict[Hashable, tuple[int, Plan]] = {}  # With their sizes, oldest first.

    def __len__(self) -> int:
        return len(self._plans)

    def get(self, key: Hashable) -> Plan | None:
        entry = self._plans.pop(key, None)
        if entry is None:
            return None
        self._plans[key] = entry
        return entry[1]

    def put(self, key: Hashable, plan: Plan) -> None:
        self._plans.pop(key, None)
        self._plans[key] = plan.nbytes, plan
        held = self._plans.copy()
        count, size = len(held), sum(map(itemgetter(0), held.values()))
        for oldest, (nbytes, _) in held.items():
            if count <= 2 or (count <= self.max_plans and size <= self.max_bytes):
                break
            self._plans.pop(oldest, None)
            count, size = count - 1, size - nbytes

    def discard_with(self, owner: object, key: Hashable) -> weakref.ref:
        """A reference to ``owner``. While it is kept, the death of ``owner`` discards the plan."""
        return weakref.ref(owner, partial(self._plans.pop, key))

    def clear(self) -> None:
        self._plans.clear()
