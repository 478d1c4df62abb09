"""Runs a compiled kernel on several threads.

They are torch's own OpenMP threads where possible. Those spin for a while after every torch
operation, so a second pool would have to compete with them for the cores.
"""

import ctypes
import os
import threading
from functools import cache
from typing import Any

import torch

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_home_process = os.getpid()


def run(entry: int, argument: int, num_threads: int) -> None:
    """Call ``entry(argument)`` on up to ``num_threads`` threads, without the GIL, and wait."""
    if num_threads <= 1:
        _Entry(entry)(argument)
    elif os.getpid() == _home_process and (parallel := _openmp()):  # OpenMP hangs after a fork.
        parallel(entry, argument, num_threads, 0)
    else:
        _run_on_new_threads(_Entry(entry), argument, num_threads)


@cache
def _openmp() -> Any:
    """``GOMP_parallel`` from the runtime that torch is linked to, if it has one."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.restype = None
    parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    return parallel


def _run_on_new_threads(entry: Any, argument: int, num_threads: int) -> None:
    others = [threading.Thread(target=entry, args=(argument,)) for _ in range(num_threads - 1)]
    try:
        for thread in others:
            thread.start()
        entry(argument)
    finally:  # Even on Ctrl-C: the tensors must not be freed under a running kernel.
        for thread in others:
            if thread.ident is not None:
                thread.join()
