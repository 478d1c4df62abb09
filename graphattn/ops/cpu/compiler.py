"""``@kernel``: compile a function of the kernel language for its arguments' types, and run it.

LLVM comes from llvmlite, Numba's binding. A kernel compiles in a fraction of a second, so nothing
is cached on disk.
"""

import os
import struct
import threading
from array import array
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import cache, update_wrapper
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from llvmlite import binding, ir
from torch import Tensor

from graphattn.ops.cpu import threads
from graphattn.ops.cpu.language import BUILDER, F32, F64, I32, I64, Value
from graphattn.ops.cpu.tables import Integers, Table

_CODES = {int: "q", float: "d"}
_DTYPES = {torch.float32: F32, torch.float64: F64, torch.int32: I32, torch.int64: I64}
_HEADER = 2  # The words before the arguments: the next chunk, and the number of chunks.

_compiling = threading.Lock()
_engines: list[Any] = []  # An engine owns its machine code, so it must outlive every call.
_threads: list[threading.Thread] = []  # Kept, as a thread's finalizer could swallow a Ctrl-C.
if hasattr(os, "register_at_fork"):  # LLVM's state must not be copied half changed.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


class kernel:
    """Turns ``def body(t)`` into ``body(kind, num_chunks, num_threads, arguments)``.

    The body runs once per chunk, in any order. It finds each argument on ``t``: a float tensor as
    a ``Table``, an integer tensor as ``Integers``, and a number as a ``Value``. Any other name is
    ``None``, but for ``t.kind`` and its number ``t.chunk``. A tuple only keeps its contents alive.
    Tensors must be contiguous, and one that is written to must overlap no other.

    It is compiled once for each ``kind`` and list of names, and later calls inspect no argument. So
    ``kind`` must tell apart the tensors' dtypes, and the shapes of the tables' rows.
    """

    def __init__(self, body: Callable[[Any], None]) -> None:
        update_wrapper(self, body)
        self.body = body
        self._variants: dict[tuple, _Variant] = {}

    def __call__(
        self, kind: Hashable, num_chunks: int, num_threads: int, arguments: dict[str, Any]
    ) -> None:
        key, value_of = (kind, *arguments), arguments.__getitem__
        variant = self._variants.get(key)
        if variant is None:
            variant = self._variants[key] = _build(self.body, kind, arguments)
        entry, pack, tensors, numbers = variant
        addresses = map(Tensor.data_ptr, map(value_of, tensors))
        words = array("q", pack(0, num_chunks, *addresses, *map(value_of, numbers)))
        threads.run(entry, words, min(num_threads, num_chunks), arguments)


class _Variant(NamedTuple):
    """Machine code, and how to pack the ``tensors`` and ``numbers`` of these names for it."""

    entry: int
    pack: Callable[..., bytes]
    tensors: list[str]
    numbers: list[str]


class _Names(SimpleNamespace):
    def __getattr__(self, name: str) -> None:
        return None


def _build(body: Callable[[Any], None], kind: Hashable, arguments: dict[str, Any]) -> _Variant:
    """On a thread of its own, which gets no Ctrl-C: llvmlite's finalizers would swallow it."""
    tensors = {n: _layout(t) for n, t in arguments.items() if isinstance(t, Tensor)}
    numbers = {
        name: float if isinstance(x, float) else int
        for name, x in arguments.items()
        if not isinstance(x, Tensor | tuple)
    }
    address: Future[int] = Future()

    def work() -> None:
        try:
            module = _write(body, _Names(kind=kind), {**tensors, **numbers})
            with _compiling:
                address.set_result(_compile(module))
        except BaseException as error:
            address.set_exception(error)

    _threads.append(thread := threading.Thread(target=work))
    thread.start()
    codes = "q" * (_HEADER + len(tensors)) + "".join(map(_CODES.__getitem__, numbers.values()))
    return _Variant(address.result(), struct.Struct(codes).pack, list(tensors), list(numbers))


def _layout(tensor: Tensor) -> tuple[torch.dtype, tuple[int, ...] | None]:
    assert tensor.is_contiguous()
    return tensor.dtype, tuple(tensor.shape[1:]) if tensor.is_floating_point() else None


def _write(body: Callable[[Any], None], t: Any, kinds: dict[str, Any]) -> ir.Module:
    module = ir.Module()
    types = [I64, *map(_llvm_type, kinds.values())]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), "body")
    chunk, *parameters = function.args
    t.chunk = Value(chunk)
    for (name, kind), parameter in zip(kinds.items(), parameters, strict=True):
        setattr(t, name, _view(parameter, kind))

    builder = ir.IRBuilder(function.append_basic_block())
    token = BUILDER.set(builder)
    try:
        body(t)
    finally:
        BUILDER.reset(token)
    builder.ret_void()
    function.attributes.add("noinline")
    _write_entry(function)
    return module


def _llvm_type(kind: Any) -> Any:
    return {int: I64, float: F64}.get(kind) or _DTYPES[kind[0]].as_pointer()


def _view(parameter: ir.Argument, kind: Any) -> Value | Integers | Table:
    if kind in (int, float):
        return Value(parameter)
    dtype, row = kind
    parameter.add_attribute("noalias")
    if row is None:
        return Integers(parameter, _DTYPES[dtype])
    return Table(parameter, _DTYPES[dtype], (row[0], row[1] if len(row) > 1 else 1))


def _write_entry(body: ir.Function) -> None:
    """What each thread runs: unpack the arguments, then take chunks until none is left."""
    entry = ir.Function(body.module, ir.FunctionType(ir.VoidType(), [I64.as_pointer()]), "entry")
    start, take, work, done = (entry.append_basic_block() for _ in range(4))
    builder = ir.IRBuilder(start)
    words = [builder.gep(entry.args[0], [I64(i)]) for i in range(_HEADER + len(body.args) - 1)]
    next_chunk, num_chunks = words[:_HEADER]
    arguments = [
        builder.load(builder.bitcast(word, parameter.type.as_pointer()))
        for word, parameter in zip(words[_HEADER:], body.args[1:], strict=True)
    ]
    builder.branch(take)
    builder.position_at_end(take)
    chunk = builder.atomic_rmw("add", next_chunk, I64(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", chunk, builder.load(num_chunks)), work, done)
    builder.position_at_end(work)
    builder.call(body, [chunk, *arguments])
    builder.branch(take)
    builder.position_at_end(done)
    builder.ret_void()


def _compile(source: ir.Module) -> int:
    """The address of the module's entry, optimised for this processor."""
    target, options = _host()
    machine = target.create_target_machine(**options)
    module = binding.parse_assembly(str(source), context=binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address("entry")


@cache
def _host() -> tuple[Any, dict[str, Any]]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # Some systems do not tell; the processor's name then implies them.
        features = ""
    options = {"cpu": binding.get_host_cpu_name(), "features": features, "jit": True}
    return binding.Target.from_triple(binding.get_process_triple()), options
