"""A bounded, thread-safe store for plans: the sorted forms of graphs."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, Protocol, TypeVar

import xxhash
from torch import Tensor


def digest(tensor: Tensor) -> int:
    """A key for the content of a contiguous CPU tensor."""
    return xxhash.xxh3_128_intdigest(tensor.numpy().data)


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Plan = TypeVar("Plan", bound=_Sized)


class PlanCache(Generic[Plan]):
    """Forgets the least recently used plans, past ``max_plans`` or ``max_bytes``.

    The newest two stay whatever their size: a training step needs both sides of its graph.
    """

    def __init__(self, max_plans: int = 256, max_bytes: int = 256 * 2**20) -> None:
        self.max_plans, self.max_bytes = max_plans, max_bytes
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._bytes = 0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):  # Another thread may hold the lock during a fork.
            os.register_at_fork(after_in_child=self._renew_lock)

    def __len__(self) -> int:
        return len(self._plans)

    def get(self, key: Hashable) -> Plan | None:
        with self._lock:
            plan = self._plans.get(key)
            if plan is not None:
                self._plans.move_to_end(key)
            return plan

    def put(self, key: Hashable, plan: Plan) -> None:
        with self._lock:
            self.discard(key)
            self._plans[key] = plan
            self._bytes += plan.nbytes
            while len(self) > 2 and (len(self) > self.max_plans or self._bytes > self.max_bytes):
                self.discard(next(iter(self._plans)))

    def discard(self, key: Hashable) -> None:
        with self._lock:
            plan = self._plans.pop(key, None)
            if plan is not None:
                self._bytes -= plan.nbytes

    def clear(self) -> None:
        with self._lock:
            self._plans.clear()
            self._bytes = 0

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()
