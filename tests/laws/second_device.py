"""A pytest plugin that moves the laws to a simulated accelerator, with and without float64.

The device computes on the CPU, and refuses operands from there as a GPU would. What a test makes
lands on it, while what the library makes does so only if the library says so. It takes the
reference path, and so tells nothing about Triton. A process cannot get rid of the device again, so
``test_devices.py`` starts one of its own.
"""

import sys
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from graphattn.ops import eager
from tests.laws import layers

_setup_privateuseone_for_python_backend("second")
SECOND, CPU, TESTS = torch.device("second", 0), torch.device("cpu"), str(Path(__file__).parents[1])
COPIES = "aten::copy_", "aten::_to_copy"
INDEXING = "aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_"


class OnSecond(torch.Tensor):
    """A tensor of the device. ``held`` has its values."""

    has_float64 = True
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64 and not cls.has_float64:
            raise TypeError("This device has no float64.")
        layout = held.shape, held.stride(), held.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=SECOND)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return compute(op, *args, **kwargs or {})

    def tolist(self):
        return self.held.tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, self.requires_grad) if hasattr(self, "_is_param") else twin

    def __repr__(self):
        return f"OnSecond({self.held})"


def compute(op, *args, **kwargs):
    name = op._schema.name
    if name == "aten::_has_compatible_shallow_copy_type":
        return False

    def on_cpu(value, may_stray=name in COPIES):
        if isinstance(value, (list, tuple)):
            return [on_cpu(v, name in INDEXING and isinstance(args[0], OnSecond)) for v in value]
        if isinstance(value, OnSecond):
            return value.held
        if isinstance(value, torch.Tensor) and value.dim() and not may_stray:
            raise RuntimeError(f"{op} got tensors on two devices.")
        return CPU if isinstance(value, torch.device) else value

    result = op(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()})
    if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
        return kwargs.get("out", args[0])
    if kwargs.get("device") == CPU:
        return result
    if type(result) is torch.Tensor and not (op.is_view or op._schema.is_mutable):
        return OnSecond(result)
    result = pytree.tree_map_only(torch.Tensor, OnSecond, result)
    return return_and_correct_aliasing(op, args, kwargs, result) if op.is_view else result


FACTORIES = {torch.arange, torch.full, torch.ones, torch.zeros, torch.tensor, torch.as_tensor}
FACTORIES |= {torch.rand, torch.randn, torch.randint, torch.randperm, torch.eye}


class Placing(TorchFunctionMode):
    """Puts a test's new tensors on the device, in the widest float that it has."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnSecond):
            return args[0].held.new_tensor(*args[1:], **kwargs).to(SECOND)
        if function is torch.Tensor.__getitem__:  # torch cannot make a list's tensor there.
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(p) if isinstance(p, list) else p for p in parts)
        if function not in FACTORIES and function is not torch.Tensor.double:
            return function(*args, **kwargs)
        is_tests = sys._getframe(1).f_code.co_filename.startswith(TESTS)
        if function is torch.Tensor.double:
            return args[0].to(widest() if is_tests else torch.float64)
        if is_tests and kwargs.get("dtype") == torch.float64:
            kwargs["dtype"] = widest()
        if kwargs.get("device", SECOND if is_tests else CPU) != SECOND or "out" in kwargs:
            return function(*args, **kwargs)
        return function(*args, **kwargs | dict(device=CPU)).to(SECOND)


def widest():
    return torch.float64 if OnSecond.has_float64 else torch.float32


@pytest.fixture(autouse=True, params=[True, False], ids=["with_float64", "no_float64"])
def _on_the_second_device(request):
    OnSecond.has_float64 = request.param
    with Placing():
        yield


def assert_close(actual, expected, exactly=torch.testing.assert_close, **options):
    """The laws' tolerances are those of float64."""
    tolerance = {} if OnSecond.has_float64 else dict(rtol=1e-3, atol=1e-3)
    both = pytree.tree_map_only(OnSecond, lambda t: t.held, (actual, expected))
    exactly(*both, **tolerance | options)


kernels = torch.library.Library("_", "IMPL")
kernels.fallback(compute, "PrivateUse1")
torch.autograd.set_multithreading_enabled(False)
torch.nn.Module.double = lambda module: module.to(SECOND, widest())
torch.testing.assert_close = sys.modules["tests.pyg.support"].assert_close = assert_close
eager._ORDINARY = *eager._ORDINARY, OnSecond  # A real device's tensors are no subclass.
layers.seeded = lambda examples: pytest.mark.parametrize("seed", [1])
