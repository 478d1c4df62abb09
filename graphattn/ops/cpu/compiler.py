"""``@kernel``: compile a function of the kernel language for its arguments' types, and run it.

LLVM comes from llvmlite, Numba's binding. A kernel compiles in a fraction of a second, so nothing
is cached on disk.
"""

import os
import struct
import threading
from array import array
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, update_wrapper
from types import SimpleNamespace
from typing import Any

import torch
from llvmlite import binding, ir
from torch import Tensor

from graphattn.ops.cpu import threads
from graphattn.ops.cpu.language import BUILDER, F32, F64, I32, I64, Value
from graphattn.ops.cpu.tables import Integers, Table

Argument = Tensor | int | float | None
_DTYPES = {torch.float32: F32, torch.float64: F64, torch.int32: I32, torch.int64: I64}
_HEADER = 3  # The words before the arguments: next chunk, next worker, number of chunks.

_compiling = threading.Lock()
_engines: list[Any] = []  # An engine owns its machine code, so it must outlive every call.
_threads: list[threading.Thread] = []  # Freeing a thread runs a finalizer too.
if hasattr(os, "register_at_fork"):  # LLVM's state must not be copied half changed.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


class Int32s(int):
    """The address of 32-bit integers, which a kernel sees as it would a tensor of them."""


class Pack:
    """Arguments as native code takes them. On a small graph, packing costs more than a kernel, so
    those that several calls share are packed once."""

    def __init__(self, **arguments: Argument) -> None:
        self.arguments = arguments  # They own the memory that the words point to.
        self.words = words = array("q")
        kinds: list[Any] = []
        for value in arguments.values():
            if value is None:
                kinds.append(None)
            elif isinstance(value, int):
                kinds.append((torch.int32, None) if type(value) is Int32s else int)
                words.append(value)
            elif isinstance(value, float):
                kinds.append(float)
                words.frombytes(struct.pack("d", value))
            else:
                assert value.is_contiguous()
                dtype = value.dtype
                kinds.append((dtype, tuple(value.shape)[1:] if dtype.is_floating_point else None))
                words.append(value.data_ptr())
        self.kinds = (tuple(arguments), tuple(kinds))


class kernel:
    """Turns ``def body(t)`` into ``body(num_chunks, num_threads, *packs, **arguments)``.

    The body runs once per chunk, in any order. It finds each argument on ``t``: a float tensor as
    a ``Table``, an integer tensor as ``Integers``, a number as a ``Value``, and
    ``None`` as itself. ``t.chunk`` and ``t.worker`` say where it is. Tensors must be contiguous,
    and one that is written to must overlap no other. ``keep`` owns what is passed by its address.
    """

    def __init__(self, body: Callable[[Any], None]) -> None:
        update_wrapper(self, body)
        self.body = body
        self._addresses: dict[tuple, int] = {}

    def __call__(
        self,
        num_chunks: int,
        num_threads: int,
        /,
        *packs: Pack,
        keep: object = None,
        **arguments: Argument,
    ) -> None:
        if arguments:
            packs = (*packs, Pack(**arguments))
        words = array("q", (0, 0, num_chunks))
        key: tuple = ()
        for pack in packs:
            words += pack.words
            key += pack.kinds
        address = self._addresses.get(key)
        if address is None:
            kinds = dict(zip(sum(key[::2], ()), sum(key[1::2], ()), strict=True))
            address = self._addresses[key] = _build(self.body, kinds)
        threads.run(
            address, words.buffer_info()[0], min(num_threads, num_chunks), (words, packs, keep)
        )


def _build(body: Callable[[Any], None], kinds: dict[str, Any]) -> int:
    """On a thread of its own, which gets no Ctrl-C: llvmlite's finalizers would swallow it."""
    address: Future[int] = Future()

    def work() -> None:
        try:
            module = _write(body, kinds)
            with _compiling:
                address.set_result(_compile(module))
        except BaseException as error:
            address.set_exception(error)

    _threads.append(thread := threading.Thread(target=work))
    thread.start()
    return address.result()


def _write(body: Callable[[Any], None], kinds: dict[str, Any]) -> ir.Module:
    module = ir.Module()
    present = {name: kind for name, kind in kinds.items() if kind is not None}
    types = [I64, I64, *map(_llvm_type, present.values())]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), "body")
    chunk, worker, *parameters = function.args
    t = SimpleNamespace(**dict.fromkeys(kinds), chunk=Value(chunk), worker=Value(worker))
    for (name, kind), parameter in zip(present.items(), parameters, strict=True):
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
    words = [builder.gep(entry.args[0], [I64(i)]) for i in range(_HEADER + len(body.args) - 2)]
    next_chunk, next_worker, num_chunks = words[:_HEADER]
    worker = builder.atomic_rmw("add", next_worker, I64(1), "monotonic")
    arguments = [
        builder.load(builder.bitcast(word, parameter.type.as_pointer()))
        for word, parameter in zip(words[_HEADER:], body.args[2:], strict=True)
    ]
    builder.branch(take)
    builder.position_at_end(take)
    chunk = builder.atomic_rmw("add", next_chunk, I64(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", chunk, builder.load(num_chunks)), work, done)
    builder.position_at_end(work)
    builder.call(body, [chunk, worker, *arguments])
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
