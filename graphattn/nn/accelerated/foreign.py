"""Tells an attention layer of any class from other modules, by what its code calls."""

import dis
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from torch_geometric.nn import MessagePassing

from graphattn.ops import graph_attention

_READY_MADE = {"scaled_dot_product_attention", "multi_head_attention_forward", "flex_attention"}
_PRODUCTS = {"@", "matmul", "bmm", "baddbmm", "einsum"}
_SUMS_BY_NODE = ("scatter", "segment", "index_add", "update_all", "send_and_recv")
_LIBRARIES = {"torch", "torch_geometric", "graphattn", *sys.stdlib_module_names}
_CURE = "docs/porting.md shows how to call graph_attention in its place"


def state(cls: type) -> str | None:
    """What ``fusion_report`` says of such a layer, or ``None`` if it does not attend.

    An exponential that is summed by node is a softmax over edges, however it is spelt. A plain
    softmax may just give a class's probabilities, unless it meets such a sum or a matrix product.
    """
    functions, names = _calls(cls)
    if graph_attention in functions:
        return "fused"
    has_softmax = any(n.endswith("softmax") and "log" not in n for n in map(str.lower, names))
    sums_by_node = any(name.startswith(_SUMS_BY_NODE) for name in names)
    takes = "takes" if (is_sure := any(map(_is_by_group, functions))) else "seems to take"
    if (
        is_sure
        or (has_softmax and (sums_by_node or "propagate" in names))
        or (sums_by_node and not names.isdisjoint({"exp", "exp_"}))
    ):
        return f"{cls.__name__} {takes} its own softmax over edges; {_CURE}"
    if names & _READY_MADE or (has_softmax and names & _PRODUCTS):
        return (
            f"{cls.__name__} {takes} its own softmax over a matrix; where most is masked, {_CURE}"
        )
    return None


def _is_by_group(function: FunctionType) -> bool:
    """PyG's ``softmax`` and its like, as against torch's."""
    return "softmax" in function.__name__ and _package(function).startswith(("torch_", "dgl"))


def _calls(cls: type) -> tuple[set[FunctionType], set[str]]:
    """The functions and the names that the methods of ``cls`` use, and the helpers beside them."""
    # The layers of torch and our own have their kernels already.
    owners = [c for c in cls.__mro__ if _package(c) not in ("torch", "graphattn", "builtins")]
    owners = [owner for owner in owners if owner is not MessagePassing]
    members = (_unwrapped(member) for owner in owners for member in vars(owner).values())
    waiting = [member for member in members if isinstance(member, FunctionType)]
    functions, names = set(waiting), set()
    while waiting:
        caller = waiting.pop()
        used = set(_names(caller.__code__))
        # A name may be a global, or an attribute of a global module.
        found = [caller.__globals__.get(name) for name in used]
        found += [vars(module).get(n) for module in filter(inspect.ismodule, found) for n in used]
        called = {f for f in map(_unwrapped, found) if isinstance(f, FunctionType)} - functions
        waiting += [f for f in called if _is_helper(f, caller)]
        functions |= called
        names |= used | {f.__name__ for f in called}
    return functions, names


def _is_helper(function: FunctionType, caller: FunctionType) -> bool:
    """Whether it is part of the model. A library's function does more than a layer asks of it."""
    is_installed = "-packages" in function.__code__.co_filename
    package = _package(function)
    return package not in _LIBRARIES and (package == _package(caller) or not is_installed)


def _unwrapped(member: Any) -> Any:
    is_code = isinstance(member, (FunctionType, staticmethod, classmethod))
    return inspect.unwrap(member) if is_code else member


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    yield from (step.argrepr for step in dis.get_instructions(code) if step.opname == "BINARY_OP")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _package(defined: Any) -> str:
    return str(defined.__module__).partition(".")[0]
