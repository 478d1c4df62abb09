"""A user's subclass of a PyG layer: the accelerated class goes between it and PyG's."""

import inspect
from functools import cache
from typing import Any

from graphattn.nn.accelerated.base import Accelerated


def pyg_class(accelerated: type) -> type:
    return accelerated.__bases__[-1]


@cache
def combined(own: type, accelerated: type[Accelerated]) -> type[Accelerated]:
    """The class for a layer of the class ``own``. Its ``super()`` reaches ``accelerated``."""
    if own is pyg_class(accelerated):
        return accelerated

    def reduce(self: Any, protocol: int) -> tuple:  # Pickle cannot find this class by its name.
        return _blank, (own, accelerated), self.__getstate__()

    members = {"__module__": own.__module__, "__qualname__": own.__qualname__}
    return type(own.__name__, (own, accelerated), {**members, "__reduce_ex__": reduce})


def _blank(own: Any, accelerated: Any) -> Accelerated:
    return object.__new__(combined(own, accelerated))


def obstacle(layer: Any, accelerated: type[Accelerated]) -> str | None:
    """Why ``layer`` cannot take on that class, if it cannot."""
    base = pyg_class(accelerated)
    if "forward" in layer.__dict__:
        return "its forward() is replaced"
    ancestors = type(layer).__mro__
    for cls in ancestors[: ancestors.index(base)]:
        if "forward" in vars(cls) and not _calls_super(vars(cls)["forward"]):
            return f"{cls.__name__}.forward() does not call super().forward()"
    added = {"biases", "strict", "backend", *dir(accelerated)} - set(dir(base))
    for name in sorted(added):
        if hasattr(layer, name) and not name.startswith("__") and name not in _SET_BY_PYG:
            return f"it has an attribute of its own called {name}"
    return None


_SET_BY_PYG = ("_orig_propagate", "_orig_edge_updater", "collect", "edge_collect")


def _calls_super(forward: Any) -> bool:
    code = getattr(inspect.unwrap(forward), "__code__", None)
    return code is not None and {"super", "forward"} <= set(code.co_names)


def has_own_forward(layer: Any) -> bool:
    """Whether code of the user's runs before the layer sees its arguments."""
    cls: Any = type(layer)
    is_combined = "__reduce_ex__" in vars(cls) and isinstance(layer, Accelerated)
    return is_combined and cls.forward is not cls.__bases__[-1].forward
